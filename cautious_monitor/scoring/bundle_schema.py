"""The bundle's stored format: every kind of part, and the names that its fields are stored under.

The stored names and their order are the format, and never change. To rename a class or an
attribute, change only the class or the `attribute` here.

A new kind, or a new `optional` field, needs no new format version: older bundles do not hold it,
and so keep their version hash. Any other change needs a step in `bundle_migrations`.
"""

from dataclasses import dataclass

from cautious_monitor.records import Expected, Truth
from cautious_monitor.records.classes import ClassReading
from cautious_monitor.records.column_map import ColumnMap
from cautious_monitor.records.features.encoder import Categorical, Encoder, Numeric
from cautious_monitor.scoring.by_confidence import ByConfidence
from cautious_monitor.scoring.calibrators import (
    Histogram,
    Isotonic,
    Temperature,
    Uncalibrated,
    WithOverruled,
)
from cautious_monitor.scoring.class_directions import ClassDirections
from cautious_monitor.scoring.class_effects import ClassEffects
from cautious_monitor.scoring.conditional import ConditionalRanks, Curve
from cautious_monitor.scoring.confusion import Confusion
from cautious_monitor.scoring.cycles import Cycles, Strays
from cautious_monitor.scoring.directions import Sphere
from cautious_monitor.scoring.head import LinearHead
from cautious_monitor.scoring.inferences import Inferences
from cautious_monitor.scoring.kept_reference import KeptReference
from cautious_monitor.scoring.label_mass import WithLabelMass
from cautious_monitor.scoring.p_values import NullDistribution
from cautious_monitor.scoring.profile import ReferenceProfile
from cautious_monitor.scoring.ranked import Fusion
from cautious_monitor.scoring.rare_classes import Allowances
from cautious_monitor.scoring.risk_curve import RiskCurve
from cautious_monitor.scoring.settings import FitSettings
from cautious_monitor.scoring.signals.entropy import Entropy
from cautious_monitor.scoring.signals.lengths import LengthRange
from cautious_monitor.scoring.signals.mahalanobis import Mahalanobis
from cautious_monitor.scoring.signals.neighbours import Neighbours
from cautious_monitor.scoring.spline import Spline
from cautious_monitor.scoring.stored_ranked import StoredRanked
from cautious_monitor.scoring.table.bins import Bins
from cautious_monitor.scoring.table.one_hot import OneHot
from cautious_monitor.scoring.table.profile import ColumnStrays, TableProfile
from cautious_monitor.scoring.table.score import TableScore
from cautious_monitor.scoring.table.surprise import TableModel
from cautious_monitor.scoring.whitening import LowRankWhitening
from cautious_monitor.scoring.x2 import X2, Gaussian, Gaussians


@dataclass(frozen=True)
class Field:
    name: str
    """The key in the manifest."""
    attribute: str
    optional: bool = False
    """Left out of the manifest when it is None, and None when the manifest lacks it."""


@dataclass(frozen=True)
class Kind:
    cls: type
    fields: tuple[Field, ...]


def _fields(*listed: str | Field) -> tuple[Field, ...]:
    """A plain name is a required field whose attribute is called the same."""
    return tuple(Field(each, each) if isinstance(each, str) else each for each in listed)


def _kind(cls: type, *listed: str | Field) -> Kind:
    return Kind(cls, _fields(*listed))


def _optional(name: str) -> Field:
    return Field(name, name, optional=True)


# The name is stored beside these, outside the version hash.
BUNDLE_FIELDS = _fields(
    "settings",
    "expected",
    "backbone",
    "figures",
    "usual_class_count",
    "head",
    "calibrator",
    "discriminator",
    "profile",
    "reference",
    _optional("risk_curve"),
    _optional("confusion"),
    _optional("conditional"),
    _optional("columns"),
)

KINDS: dict[str, Kind] = {
    "settings": _kind(
        FitSettings, "alpha", "discriminator", "calibrator", "ignorance", _optional("max_error")
    ),
    "expected": _kind(
        Expected,
        _optional("dimension"),
        _optional("class_count"),
        "class_names",
        _optional("raw_input"),
        "scores_from",
        _optional("threshold"),
        _optional("embeds_all"),
        _optional("partial_scores"),
        _optional("reading"),
        _optional("encoder"),
    ),
    "class_reading": _kind(
        ClassReading, _optional("labels"), _optional("predictions"), "unlabelled"
    ),
    "column_map": _kind(ColumnMap, "fields", "features"),
    "linear_head": _kind(
        LinearHead, "sphere", "centre", "weights", "biases", _optional("threshold")
    ),
    "sphere": _kind(Sphere, _optional("centre"), _optional("spread")),
    # The reference
    "profile": _kind(
        ReferenceProfile,
        "rows",
        "alpha",
        "adaptable",
        "ecaue",
        "cell_mass",
        "cell_accuracy",
        "mean_direction",
        "class_mix",
        "main_variance_share",
        _optional("class_effects"),
        _optional("by_confidence"),
        _optional("class_directions"),
        _optional("cycles"),
        _optional("labels"),
        _optional("table"),
    ),
    "cycles": _kind(Cycles, "lengths", "strays", _optional("block_rows"), _optional("row_seconds")),
    "strays": _kind(
        Strays,
        *("movement", "class_mix", "confidence", "surprise", "ecaue"),
        *("errors", "errors_at_same_mix", "misses", "mistakes", "class_shares"),
    ),
    "by_confidence": _kind(ByConfidence, "edges", "shares", "means", "lowest"),
    "class_directions": _kind(ClassDirections, "classes", "offsets", "errors"),
    "class_effects": _kind(
        ClassEffects, "accuracy", "confidence", "accuracy_effects", "confidence_effects"
    ),
    "kept_reference": _kind(KeptReference, "inferences", "truth", "multiple_choice"),
    "inferences": _kind(
        Inferences,
        "embeddings",
        "probabilities",
        "class_counts",
        "predictions",
        "raw_confidences",
        "entropies",
        _optional("highest"),
        _optional("log_masses"),
    ),
    "truth": _kind(Truth, "labels", "said_correct", "said_ood"),
    "risk_curve": _kind(RiskCurve, "thresholds", "accepted", "errors", "expected_errors"),
    "confusion": _kind(Confusion, "labels", "predictions", "counts"),
    # Tables
    "encoder": _kind(Encoder, "columns", "given"),
    "numeric": _kind(Numeric, "name", "knots"),
    "categorical": _kind(Categorical, "name", "common"),
    "bins": _kind(Bins, "edges", "bins", "is_numeric", "ranges"),
    "one_hot": _kind(OneHot, "bins", "places"),
    "table_model": _kind(TableModel, "bins", "parents", "given_parent", "alone"),
    "table_score": _kind(TableScore, "model", "usual", "centres", "spreads", "null"),
    "table_profile": _kind(
        TableProfile,
        *("encoder", "model", "shares", "rows", "sample", "medians", "sizes"),
        *map(_optional, ("strays", "group_rows")),
    ),
    "column_strays": _kind(ColumnStrays, "columns", "rises", "distances", "commonest"),
    # Calibrators
    "spline": _kind(Spline, "lows", "highs", "origins", "classes", "coefficients", "margin"),
    "with_overruled": _kind(WithOverruled, "top", "overruled"),
    "histogram": _kind(Histogram, "edges", "accuracies"),
    "isotonic": _kind(Isotonic, "raw", "calibrated"),
    "temperature": _kind(Temperature, "temperature", "fallback"),
    "uncalibrated": _kind(Uncalibrated),
    # Discriminators
    "ranked": _kind(
        StoredRanked,
        "sphere",
        "mahalanobis",
        "neighbours",
        Field("without_entropy", "embedding_fusion"),
        Field("with_entropy", "full_fusion"),
        "lengths",
        _optional("signals"),
    ),
    "fusion": _kind(
        Fusion, "centres", "spreads", "null", _optional("allowances"), _optional("weights")
    ),
    "allowances": _kind(Allowances, "classes", "amounts"),
    "null_distribution": _kind(NullDistribution, "scores", "p_values", "tail_scale"),
    "conditional_ranks": _kind(
        ConditionalRanks,
        "by_confidence",
        "by_entropy",
        "classes",
        "offsets",
        "spread",
        "null",
        "least_confidence",
    ),
    "with_label_mass": _kind(WithLabelMass, "discriminator", "usual", "spread", "null"),
    "curve": _kind(Curve, "knots", "values"),
    "x2": _kind(X2, "gaussians", "null"),
    "gaussians": _kind(Gaussians, "groups"),
    "gaussian": _kind(Gaussian, "mean", "whitening", "half_log_determinant"),
    # Signals
    "mahalanobis": _kind(
        Mahalanobis, "whitening", "means", Field("pulls", "centred_means"), "offsets"
    ),
    "low_rank_whitening": _kind(LowRankWhitening, "axes", "cuts", "scale"),
    "neighbours": _kind(Neighbours, "bank", "rank"),
    "entropy": _kind(Entropy),
    "length_range": _kind(LengthRange, "shortest", "longest"),
}
