"""Discriminators: from an embedding to an OoD score and its p-value.

Each has `judge(inferences) -> Verdicts`, and comes from `fit_discriminator`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.scoring.directions import Sphere
from cautious_monitor.scoring.distances import Distance, Mahalanobis, Neighbours
from cautious_monitor.scoring.folds import Folds
from cautious_monitor.scoring.inferences import Inferences
from cautious_monitor.scoring.p_values import NullDistribution, Verdicts
from cautious_monitor.scoring.settings import DiscriminatorName
from cautious_monitor.scoring.x2 import X2

# Bounds the table of similarities to the bank, whatever the size of the batch.
_CHUNK_ROWS = 1024
_MIN_DISTANCE_SPREAD = 1e-5
# A model that is always sure must not make the slightest doubt outweigh the embedding.
_MIN_ENTROPY_SPREAD = 0.05
# Entropy has a null of its own, which needs nearly all of the reference to be as good.
_MIN_SCORED_SHARE = 0.9


@dataclass(frozen=True)
class Fusion:
    """The sum of some signals, each standardised, and that sum's null distribution."""

    centres: Floats
    spreads: Floats
    null: NullDistribution

    @classmethod
    def fit(cls, signals: Floats, min_spreads: list[float]) -> Self:
        """`signals` is (n, signals), out of fold. A lone signal keeps its own units."""
        centres, spreads = signals.mean(axis=0), np.maximum(signals.std(axis=0), min_spreads)
        if signals.shape[1] == 1:
            centres, spreads = np.zeros(1), np.ones(1)
        scores = ((signals - centres) / spreads).sum(axis=1)
        return cls(centres, spreads, NullDistribution.fit(scores))

    def rank(self, signals: Floats) -> tuple[Floats, Floats]:
        """Scores and their p-values."""
        scores = ((signals - self.centres) / self.spreads).sum(axis=1)
        return scores, self.null.p_value(scores)


@dataclass(frozen=True)
class Ranked:
    """`mahalanobis`, `knn` and `fused`: p is a score's rank among the reference's, out of fold."""

    sphere: Sphere
    distances: tuple[Distance, ...]
    without_entropy: Fusion
    with_entropy: Fusion | None
    """For the records that have class scores, if the discriminator uses them."""

    @classmethod
    def fit(
        cls,
        name: DiscriminatorName,
        inferences: Inferences,
        classes: Ints | None,
        folds: Folds,
        advance: Callable[[], None],
    ) -> tuple[Self, Verdicts]:
        sphere = Sphere.fit(inferences.embeddings)
        units = sphere.project(inferences.embeddings)
        groups = np.zeros(len(units), np.int64) if classes is None else classes

        def measure_fold(kept: Bools, held_out: Bools) -> Floats:
            signals = _measure(_fit_distances(name, units[kept], groups[kept]), units[held_out])
            advance()
            return signals

        signals = folds.out_of_fold(measure_fold)
        floors = [_MIN_DISTANCE_SPREAD] * signals.shape[1]
        # Copies are no further evidence of how fresh rows score, so each embedding counts once.
        without_entropy, with_entropy = Fusion.fit(signals[folds.distinct], floors), None
        scored = folds.distinct & (inferences.class_counts > 1)
        mostly_scored = scored.sum() >= _MIN_SCORED_SHARE * folds.distinct.sum()
        if name == "fused" and classes is not None and mostly_scored:
            with_entropy = Fusion.fit(
                np.column_stack([signals, inferences.entropies])[scored],
                [*floors, _MIN_ENTROPY_SPREAD],
            )
        fitted = cls(sphere, _fit_distances(name, units, groups), without_entropy, with_entropy)
        return fitted, fitted._verdicts(signals, inferences)

    def judge(self, inferences: Inferences) -> Verdicts:
        units = self.sphere.project(inferences.embeddings)
        return self._verdicts(_measure(self.distances, units), inferences)

    def _verdicts(self, signals: Floats, inferences: Inferences) -> Verdicts:
        scores, p_values = np.empty((2, len(signals)))
        rest = np.ones(len(signals), bool)
        if self.with_entropy is not None:
            rest = inferences.class_counts <= 1
            widened = np.column_stack([signals, inferences.entropies])
            scores, p_values = self.with_entropy.rank(widened)
        if rest.any():
            scores[rest], p_values[rest] = self.without_entropy.rank(signals[rest])
        return Verdicts(scores, p_values, p_values)


Discriminator = Ranked | X2


def fit_discriminator(
    name: DiscriminatorName,
    inferences: Inferences,
    correct: Bools,
    labels: Ints,
    folds: Folds,
    *,
    fixed_classes: bool = True,
    advance: Callable[[], None] = lambda: None,
) -> tuple[Discriminator, Verdicts]:
    """The discriminator fitted on every row, and what it says of each row out of fold.

    `labels` is negative where the true class is not known. `fixed_classes` is false where class 2
    of one record has nothing to do with class 2 of the next, as in multiple choice. `advance` is
    called after each fold.
    """
    if name == "x2":
        return X2.fit(inferences.embeddings, correct, folds, advance)
    classes = inferences.predictions
    if name == "fused":
        classes = np.where(labels >= 0, labels, classes)
    return Ranked.fit(name, inferences, classes if fixed_classes else None, folds, advance)


def _fit_distances(name: DiscriminatorName, units: Floats, classes: Ints) -> tuple[Distance, ...]:
    if name == "knn":
        return (Neighbours.fit(units),)
    if name == "mahalanobis":
        return (Mahalanobis.fit(units, classes),)
    return Mahalanobis.fit(units, classes, with_margin=True), Neighbours.fit(units)


def _measure(distances: tuple[Distance, ...], units: Floats) -> Floats:
    """(n, signals)"""
    chunks = np.split(units, range(_CHUNK_ROWS, len(units), _CHUNK_ROWS))
    signals = [
        np.column_stack([signal for distance in distances for signal in distance.signals(chunk)])
        for chunk in chunks
    ]
    return np.concatenate(signals, dtype=np.float64)
