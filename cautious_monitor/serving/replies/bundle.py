"""The serving bundle's summary, as the status gives it."""

from typing import Any, Literal

from cautious_monitor.serving.replies.base import Reply


class CyclesSummary(Reply):
    """What the reference's cycles add to each drift test's tolerance."""

    timestamps: bool
    """Whether timestamps gave the order. If not, the rows' own order did."""
    block_rows: int | None
    """If neighbours are near-copies, how many were left out together. Otherwise null."""
    rows: int
    """The figures below are for a stretch of so many reference rows. A longer one gets less."""
    shift: float
    """Added to `drift.shift_tolerance`."""
    class_mix: float
    """Added to `drift.class_mix_tolerance`."""
    confidence: float
    """Added to `drift.confidence_tolerance`."""
    ood: float
    """The `ood` test's leeway, as a share of the records that may be highly unusual."""
    calibration: float
    """Added to `drift.calibration_tolerance`."""
    accuracy: float
    """Added to `drift.accuracy_tolerance`."""


class ReferenceSummary(Reply):
    """What was measured on the reference when the bundle was fitted."""

    rows: int
    """The in-distribution records that were fitted."""
    distinct_rows: int
    """The same, with copies counted once."""
    ood_rows: int
    """The records that were marked as out of distribution."""
    unlabelled_rows: int
    """The records that were left out for having no label."""
    accuracy: float | None
    """The model's accuracy. This and the next three are null for a drift-only bundle."""
    ece_before: float | None
    """The expected calibration error of the model's own confidence."""
    ece_after: float | None
    """The expected calibration error once calibrated, on held-out records."""
    ecaue: float | None
    """The expected cautiousness error, on held-out records."""
    flagged_fraction: float
    """The share of held-out records with an OoD probability above 0."""
    auroc: float | None
    """How well the OoD score tells the marked records from the rest. Null if not measured."""
    warnings: list[str]
    """What may be wrong with the reference, and what to do about it."""
    automated: float | None
    """The share that is accepted at the bundle's own error budget. Null if it has none."""
    sorted_by: str | None
    """What the rows are sorted by, if their order is neither chance nor time."""
    cycles: CyclesSummary | None
    """Null unless the rows are in time order, and their stretches differ."""


class ColumnsSummary(Reply):
    """How the columns of the reference were read, and so how those of later files are."""

    map: dict[str, list[str]]
    """The columns of each field that was mapped. None at all for a field that is not read."""
    features: list[str]
    """The columns that make up `features`."""


class BundleSummary(Reply):
    """A bundle's settings and reference figures: the same as `Bundle.summary` in Python."""

    name: str
    """The model's name."""
    version: str
    """A hash of everything in the bundle but its name."""
    alpha: float
    """The share of in-distribution records that it is meant to flag."""
    discriminator: str
    """The method that scores how far out of distribution a record is."""
    calibrator: str
    """The method that calibrates the model's confidence: `none` for a drift-only bundle."""
    ignorance: float | Literal["chance"]
    """The cautious confidence of a surely OoD record. `chance` is one over the class count."""
    max_error: float | None
    """The error budget that it was fitted with. The status's `budget` has the one in force."""
    drift_only: bool
    """Whether it has had no labels, so that the confidence is the model's own."""
    threshold: float | None
    """A record with no `prediction` is the second class from this probability up. Null if it is
    the top class."""
    labels_are: Literal["names", "indices"] | None
    """What a label that is a number stands for, if classes are named by numbers. With null, an
    integer is an index, and text is a name if it can be."""
    predictions_are: Literal["names", "indices"] | None
    """The same for a record's `prediction`. A result's is always an index."""
    unlabelled: list[str]
    """Labels that stand for no label, beside the usual ways to write a gap."""
    dimension: int | None
    """The length of an embedding, or a table's number of columns."""
    class_count: int | None
    """The number of classes. Null if it is not fixed."""
    scores_from: str
    """Where class scores come from: the `record`, the `backbone` or a fitted `head`."""
    features: list[str] | None
    """The columns that it reads, without those that `fit` left out. Null unless it has a table."""
    backbone: dict[str, Any] | None
    """The `spec` of the backbone, if any, and other details that depend on its kind."""
    columns: ColumnsSummary | None
    """Null if it was fitted without `--map`, and not on a table."""
    reference: ReferenceSummary
    """What was measured on the reference."""
