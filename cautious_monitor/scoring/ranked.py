"""The discriminator behind `mahalanobis`, `knn` and `fused`: a sum of signals, and its rank."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.scoring.collapse import VERY_FEW, collapsed_to
from cautious_monitor.scoring.directions import Sphere
from cautious_monitor.scoring.evidence import added_up, centres_and_spreads
from cautious_monitor.scoring.folds import Folds
from cautious_monitor.scoring.inferences import Inferences
from cautious_monitor.scoring.p_values import NullDistribution, OodScores
from cautious_monitor.scoring.rare_classes import Allowances
from cautious_monitor.scoring.signals.protocol import Role, Signal, SignalReference

# Signals of the class scores get a null distribution of their own, from the rows that have scores.
# With fewer rows than this share, it would be worse than the one without them.
_MIN_SCORED_SHARE = 0.9

_Measured = list[tuple[Signal, Floats]]
"""Signals, each with its (n, columns) values."""


@dataclass(frozen=True)
class Fusion:
    """Standardises columns of signal values, adds them up, and gives the sum's p-value."""

    centres: Floats
    spreads: Floats
    null: NullDistribution
    allowances: Allowances | None = None
    """None if no class has one."""
    weights: Floats | None = None
    """Of the columns, each floored first. None for a plain sum, as in release 1.0's bundles."""

    @classmethod
    def fit(
        cls,
        values: Floats,
        min_spreads: list[float],
        weights: Floats | None,
        rows: Bools,
        reference: SignalReference,
    ) -> tuple[Self, Floats]:
        """Fits on `rows` of the (n, columns) held-out values. A lone column keeps its own units.

        Also gives each of the n rows the allowance that it gets when its fold is left out.
        """
        centres, spreads = centres_and_spreads(values[rows], min_spreads)
        if values.shape[1] == 1:
            centres, spreads, weights = np.zeros(1), np.ones(1), None
        scores = added_up((values - centres) / spreads, weights)
        decided = reference.inferences.predictions

        def allow_fold(kept: Bools, held_out: Bools) -> Floats:
            return Allowances.fit(scores[rows & kept], decided[rows & kept]).of(decided[held_out])

        allowances = Allowances.fit(scores[rows], decided[rows])
        if reference.classes is None or len(allowances.classes) == 0:
            null = NullDistribution.fit(scores[rows])
            return cls(centres, spreads, null, None, weights), np.zeros(len(rows))
        allowed = reference.folds.out_of_fold(allow_fold)
        null = NullDistribution.fit((scores - allowed)[rows])
        return cls(centres, spreads, null, allowances, weights), allowed

    def rank(
        self, values: Floats, penalties: Floats, decided: Ints, allowed: Floats | None
    ) -> tuple[Floats, Floats]:
        """Scores and their p-values. `allowed` stands in for the decided classes' allowances."""
        scores = added_up((values - self.centres) / self.spreads, self.weights) + penalties
        if self.allowances is not None:
            scores -= self.allowances.of(decided) if allowed is None else allowed
        return scores, self.null.p_value(scores)


@dataclass(frozen=True)
class Ranked:
    """A record's p-value is its score's rank among the reference's held-out scores."""

    sphere: Sphere
    signals: tuple[Signal, ...]
    embedding_fusion: Fusion
    """Of the embedding signals alone."""
    full_fusion: Fusion | None
    """Of those and the signals of the class scores, for the records that have class scores."""

    @classmethod
    def fit(
        cls,
        signal_types: Sequence[type[Signal]],
        inferences: Inferences,
        classes: Ints | None,
        folds: Folds,
    ) -> tuple[Self, OodScores]:
        """The discriminator, and the held-out scores of the reference's rows."""
        sphere = Sphere.fit(inferences.embeddings)
        units = sphere.project(inferences.embeddings)
        reference = SignalReference(inferences, sphere, units, classes, folds)
        in_null = folds.in_null
        scored = in_null & (inferences.class_counts > 1)
        if scored.sum() < _MIN_SCORED_SHARE * in_null.sum():
            signal_types = [each for each in signal_types if each.role != "class_scores"]
        held_out = [found for each in signal_types if (found := each.fit(reference)) is not None]
        if folds.by_time:
            held_out = [(s, _without_neighbours(s, values, reference)) for s, values in held_out]

        embedding, class_scores, _ = _by_role(held_out)
        left = collapsed_to(inferences.embeddings[in_null], inferences.predictions[in_null])
        # With so little left the margin is noise at best, and can rank OoD below familiar inputs.
        supported = left is None or left >= VERY_FEW
        embedding_fusion, allowed = _fit_fusion(embedding, in_null, reference, supported)
        full_fusion = None
        if class_scores:
            full_fusion, with_scores = _fit_fusion(
                embedding + class_scores, scored, reference, supported
            )
            allowed = np.where(inferences.class_counts > 1, with_scores, allowed)
        signals = tuple(signal for signal, _ in held_out)
        fitted = cls(sphere, signals, embedding_fusion, full_fusion)
        # An input that repeats in the reference will repeat in traffic, where it is not left out.
        copies, measured = ~folds.distinct & folds.measured, []
        repeated = units[copies], inferences.take(copies)
        for signal, values in held_out:
            values = values.copy()
            values[copies] = signal.measure(*repeated)
            measured.append((signal, values))
        return fitted, fitted.combine(measured, inferences, allowed)

    def score(self, inferences: Inferences) -> OodScores:
        units = self.sphere.project(inferences.embeddings)
        measured = [(signal, signal.measure(units, inferences)) for signal in self.signals]
        return self.combine(measured, inferences)

    def combine(
        self, measured: _Measured, inferences: Inferences, allowed: Floats | None = None
    ) -> OodScores:
        embedding, class_scores, penalty_signals = _by_role(measured)
        penalties = np.zeros(len(inferences))
        for _, values in penalty_signals:
            penalties += values[:, 0]

        def rank(fusion: Fusion, signals: _Measured) -> tuple[Floats, Floats]:
            return fusion.rank(_columns(signals), penalties, inferences.predictions, allowed)

        if self.full_fusion is None:
            scores, p_values = rank(self.embedding_fusion, embedding)
        else:
            scores, p_values = full = rank(self.full_fusion, embedding + class_scores)
            if (unscored := inferences.class_counts <= 1).any():
                scores, p_values = np.where(unscored, rank(self.embedding_fusion, embedding), full)
        return OodScores(scores, p_values, p_values)


def _without_neighbours(signal: Signal, left_out: Floats, reference: SignalReference) -> Floats:
    """A distance with each row's whole fold left out, since its neighbours in time give it away."""
    if signal.role != "embedding":
        return left_out
    inferences, units, classes = reference.inferences, reference.units, reference.classes

    def measure_fold(kept: Bools, held_out: Bools) -> Floats:
        own = None if classes is None else classes[kept]
        folds = replace(reference.folds.of(kept), measured=np.zeros(kept.sum(), bool))
        rest = SignalReference(inferences.take(kept), reference.sphere, units[kept], own, folds)
        values, wanted = left_out[held_out], held_out & reference.folds.measured
        if (found := signal.fit(rest)) is not None:
            values[wanted[held_out]] = found[0].measure(units[wanted], inferences.take(wanted))
        return values

    return reference.folds.out_of_fold(measure_fold)


def _by_role(measured: _Measured) -> tuple[_Measured, _Measured, _Measured]:
    """The embedding signals, those of the class scores, and the penalties."""
    groups: dict[Role, _Measured] = {"embedding": [], "class_scores": [], "penalty": []}
    for each in measured:
        groups[each[0].role].append(each)
    embedding, class_scores, penalties = groups.values()
    if len(embedding) == 1:  # a signal that stands alone is used without its supporting columns
        [(signal, values)] = embedding
        embedding = [(signal, values[:, :1])]
    return embedding, class_scores, penalties


def _columns(measured: _Measured) -> Floats:
    if len(measured) == 1:
        return measured[0][1]
    return np.concatenate([values for _, values in measured], axis=1)


def _fit_fusion(
    held_out: _Measured, rows: Bools, reference: SignalReference, supported: bool
) -> tuple[Fusion, Floats]:
    min_spreads = [signal.min_spread for signal, values in held_out for _ in range(values.shape[1])]
    proper = np.concatenate([np.arange(values.shape[1]) == 0 for _, values in held_out])
    weights = (proper | supported).astype(np.float64)
    return Fusion.fit(_columns(held_out), min_spreads, weights, rows, reference)
