"""What a bundle says about a batch of records."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cautious_monitor.arrays import Bools, Columnar, Floats, Ints
from cautious_monitor.scoring.decisions import ACTIONS, Decisions


def cautious_confidence(f: Floats, g: Floats, ignorance: Floats | float) -> Floats:
    """h = f(1 − g) + g/2, with `ignorance` in place of the half."""
    return f * (1 - g) + g * ignorance


@dataclass(frozen=True)
class Scores(Columnar):
    """One entry per record in every field. Its interface is the fields and `len`."""

    id: NDArray[Any]
    """The record's id; from `Bundle.score`, its row number."""
    prediction: Ints
    """The index of the class that was decided on."""
    confidence: Floats
    """f: the calibrated probability that the prediction is right, for an in-distribution input."""
    ood_probability: Floats
    """g: the probability that the input is out of distribution."""
    cautious_confidence: Floats
    """h: f, pulled towards `ignorance` by g."""
    p_value: Floats
    """The p-value behind g."""
    ood_score: Floats
    """The discriminator's raw score; higher is more out of distribution."""
    bundle_version: NDArray[np.object_]
    empirical_p_value: Floats
    """The score's rank among the reference's held-out scores. Equals `p_value` except for `x2`."""
    conditional_p_value: Floats
    """Its rank among reference rows of like confidence and class."""
    ignorance: Floats
    """The confidence of knowing nothing: ½, or one over the number of classes."""
    # Those of `Decisions` lie here flat, since a caller may take every field for an array.
    stratum: NDArray[np.uint8]
    max_error: Floats
    chance_right: Floats
    unfamiliar: Bools
    audit: Bools
    audit_chance: Floats

    @property
    def calibrated(self) -> bool:
        return not isinstance(self, UncalibratedScores)

    @property
    def decisions(self) -> Decisions:
        return Decisions(*(getattr(self, field.name) for field in fields(Decisions)))

    @property
    def action(self) -> NDArray[np.object_]:
        """`accept` or `review`, or None without an error budget."""
        return ACTIONS[self.stratum]


def with_columns(scores: Scores, **columns: NDArray[Any]) -> Scores:
    """As `dataclasses.replace`, which is slow enough to matter for a single record."""
    changed = object.__new__(type(scores))
    vars(changed).update(vars(scores), **columns)
    return changed


class UncalibratedScores(Scores):
    """A drift-only bundle's, in which f is the model's own confidence."""


@dataclass(frozen=True)
class TableScores(Scores):
    """What `Bundle.score` gives for a table."""

    strange_columns: NDArray[np.object_]
    """For each row, a list of dicts with a column's `name` and the `reason`."""

    @staticmethod
    def of(scores: Scores, strange_columns: NDArray[np.object_]) -> "TableScores":
        kind = TableScores if scores.calibrated else _UncalibratedTableScores
        return kind(**vars(scores), strange_columns=strange_columns)


class _UncalibratedTableScores(TableScores, UncalibratedScores):
    pass
