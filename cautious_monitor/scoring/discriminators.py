"""Discriminators: from an embedding to an OoD score and its p-value.

Each has `judge(inferences) -> OodScores`, and comes from `fit_discriminator`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.scoring.directions import Sphere
from cautious_monitor.scoring.distances import Mahalanobis, Neighbours
from cautious_monitor.scoring.folds import Folds
from cautious_monitor.scoring.inferences import Inferences
from cautious_monitor.scoring.lengths import LengthRange
from cautious_monitor.scoring.p_values import NullDistribution, OodScores
from cautious_monitor.scoring.settings import DiscriminatorName
from cautious_monitor.scoring.x2 import X2

# Scoring in float32 leaves rounding errors that must not pass for a signal.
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
        """`signals` is (n, signals), held out. A lone signal keeps its own units."""
        centres, spreads = signals.mean(axis=0), np.maximum(signals.std(axis=0), min_spreads)
        if signals.shape[1] == 1:
            centres, spreads = np.zeros(1), np.ones(1)
        scores = ((signals - centres) / spreads).sum(axis=1)
        return cls(centres, spreads, NullDistribution.fit(scores))

    def rank(self, signals: Floats, penalties: Floats) -> tuple[Floats, Floats]:
        """Scores and their p-values."""
        scores = ((signals - self.centres) / self.spreads).sum(axis=1) + penalties
        return scores, self.null.p_value(scores)


@dataclass(frozen=True)
class Ranked:
    """`mahalanobis`, `knn` and `fused`: p is a score's rank among the reference's, held out."""

    sphere: Sphere
    mahalanobis: Mahalanobis | None
    neighbours: Neighbours | None
    without_entropy: Fusion
    with_entropy: Fusion | None
    """For the records that have class scores, if the discriminator uses them."""
    lengths: LengthRange | None
    """For `fused`, unless the sphere keeps the length."""

    @classmethod
    def fit(
        cls, name: DiscriminatorName, inferences: Inferences, classes: Ints | None, folds: Folds
    ) -> tuple[Self, OodScores]:
        sphere = Sphere.fit(inferences.embeddings)
        units, in_null = sphere.project(inferences.embeddings), folds.in_null
        mahalanobis = neighbours = by_class = by_neighbour = None
        if name != "knn":
            groups = np.zeros(len(units), np.int64) if classes is None else classes
            mahalanobis, by_class = Mahalanobis.fit(units, groups, folds.first_copies)
        if name != "mahalanobis":
            neighbours, by_neighbour = Neighbours.fit(units, folds.first_copies)
        signals = _joined(by_class, by_neighbour)

        floors = [_MIN_DISTANCE_SPREAD] * signals.shape[1]
        without_entropy, with_entropy = Fusion.fit(signals[in_null], floors), None
        scored = in_null & (inferences.class_counts > 1)
        mostly_scored = scored.sum() >= _MIN_SCORED_SHARE * in_null.sum()
        comparable = classes is not None and not _mostly_unlearnt(classes, inferences, folds)
        if name == "fused" and mostly_scored and comparable:
            widened = np.column_stack([signals, inferences.entropies])
            with_entropy = Fusion.fit(widened[scored], [*floors, _MIN_ENTROPY_SPREAD])
        guarded = name == "fused" and sphere.centre is None
        lengths = LengthRange.fit(inferences.embeddings) if guarded else None
        fitted = cls(sphere, mahalanobis, neighbours, without_entropy, with_entropy, lengths)
        # An input that repeats in the reference will repeat in traffic, and be recognised.
        signals[~folds.distinct] = fitted._signals(units[~folds.distinct])
        return fitted, fitted._with_p_values(signals, inferences)

    def score(self, inferences: Inferences) -> OodScores:
        return self._with_p_values(
            self._signals(self.sphere.project(inferences.embeddings)), inferences
        )

    def _signals(self, units: Floats) -> Floats:
        return _joined(
            None if self.mahalanobis is None else self.mahalanobis.signals(units),
            None if self.neighbours is None else self.neighbours.signals(units),
        )

    def _with_p_values(self, signals: Floats, inferences: Inferences) -> OodScores:
        lengths = self.lengths
        penalties = lengths.penalty(inferences.embeddings) if lengths else np.zeros(len(signals))
        if self.with_entropy is None:
            scores, p_values = self.without_entropy.rank(signals, penalties)
        else:
            widened = np.column_stack([signals, inferences.entropies])
            scores, p_values = self.with_entropy.rank(widened, penalties)
            if (bare := inferences.class_counts <= 1).any():
                scores[bare], p_values[bare] = self.without_entropy.rank(
                    signals[bare], penalties[bare]
                )
        return OodScores(scores, p_values, p_values)


Discriminator = Ranked | X2


def fit_discriminator(
    name: DiscriminatorName,
    inferences: Inferences,
    correct: Bools,
    labels: Ints,
    folds: Folds,
    *,
    fixed_classes: bool = True,
) -> tuple[Discriminator, OodScores]:
    """The discriminator fitted on every row, and what it says of each row when held out.

    `labels` is negative where the true class is not known. `fixed_classes` is false where class 2
    of one record has nothing to do with class 2 of the next, as in multiple choice.
    """
    if name == "x2":
        return X2.fit(inferences.embeddings, correct, folds)
    classes = inferences.predictions
    if name == "fused":
        classes = np.where(labels >= 0, labels, classes)
    return Ranked.fit(name, inferences, classes if fixed_classes else None, folds)


def _mostly_unlearnt(classes: Ints, inferences: Inferences, folds: Folds) -> bool:
    """Whether most rows are alone in their class, and the model gets none of those right.

    A linear head scores so when each row is held out. Those heads know a fifth fewer classes than
    the final one, whose entropies would all look high beside theirs.
    """
    classes, predictions = classes[folds.distinct], inferences.predictions[folds.distinct]
    _, class_of, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    alone = sizes[class_of] == 1
    return bool(alone.mean() > 0.5 and not (predictions == classes)[alone].any())


def _joined(by_class: Floats | None, by_neighbour: Floats | None) -> Floats:
    """(n, signals). The margin belongs to `fused` alone."""
    if by_neighbour is None:
        assert by_class is not None
        return by_class[:, :1]
    return by_neighbour if by_class is None else np.column_stack([by_class, by_neighbour])
