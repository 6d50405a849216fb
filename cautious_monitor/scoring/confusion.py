"""How often each true class got each answer: a sparse confusion matrix."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cautious_monitor.arrays import Bools, Columnar, Floats, Ints
from cautious_monitor.records import Truth
from cautious_monitor.records.names import NO_CLASS, UNKNOWN_CLASS


@dataclass(frozen=True)
class Confusion(Columnar):
    labels: Ints
    """As `true_classes` gives them, so an answer is right if it equals its label."""
    predictions: Ints
    counts: Floats
    """Fractional where labels were weighted to a fair sample."""

    @classmethod
    def of_pairs(cls, labels: Ints, predictions: Ints, weights: Floats | None = None) -> Self:
        pairs, places = np.unique(np.array([labels, predictions], int), axis=1, return_inverse=True)
        counts = np.bincount(places.ravel(), weights, pairs.shape[1]).astype(np.float64)
        return cls(pairs[0], pairs[1], counts).take(counts > 0)

    @classmethod
    def of(
        cls, truth: Truth, predictions: Ints, class_count: int | None, weights: Floats | None = None
    ) -> Self:
        """Of the rows that are judged and in distribution."""
        correct, counted = truth.correct(predictions), truth.judged & ~truth.ood
        labels = true_classes(truth.labels, predictions, correct, truth.ood, class_count)
        return cls.of_pairs(labels, predictions, counted * (1.0 if weights is None else weights))

    @classmethod
    def empty(cls) -> Self:
        return cls.unpack(np.zeros(0))

    @property
    def total(self) -> float:
        return float(self.counts.sum())

    def pack(self) -> Floats:
        return np.concatenate([self.labels, self.predictions, self.counts], dtype=np.float64)

    @classmethod
    def unpack(cls, packed: Floats) -> Self:
        labels, predictions, counts = packed.reshape(3, -1)
        return cls(labels.astype(int), predictions.astype(int), counts)


def true_classes(
    labels: Ints, predictions: Ints, correct: Bools, ood: Bools, class_count: int | None
) -> Ints:
    """UNKNOWN_CLASS for an OoD record, and NO_CLASS for a wrong answer with no other class given.

    `correct` alone gives the class if it is true, or if there are only two.
    """
    unsaid = 1 - predictions if class_count == 2 else NO_CLASS
    instead = np.where((labels >= 0) & (labels != predictions), labels, unsaid)
    return np.where(ood, UNKNOWN_CLASS, np.where(correct, predictions, instead))
