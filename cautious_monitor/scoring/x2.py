"""The paper's X2-α: one Gaussian for the model's mistakes, one for its successes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from cautious_monitor.arrays import Bools, Floats
from cautious_monitor.scoring.folds import Folds
from cautious_monitor.scoring.inferences import Inferences
from cautious_monitor.scoring.p_values import NullDistribution, Verdicts

_JITTER = 1e-6
_MIN_GROUP_ROWS = 2


@dataclass(frozen=True)
class Gaussian:
    mean: Floats
    whitening: Floats
    """W with WWᵀ = Σ⁻¹, so that |(z − μ)W|² is the paper's c = |L⁻¹(z − μ)|²."""
    half_log_determinant: float
    """The paper's Σ log Lᵢᵢ."""

    @classmethod
    def fit(cls, embeddings: Floats) -> Self:
        mean = embeddings.mean(axis=0, dtype=np.float64)
        centred = embeddings - mean
        # Unlike Cholesky's, this factoring survives a covariance that rounding left indefinite.
        variances, axes = np.linalg.eigh(centred.T @ centred / (len(centred) - 1))
        variances = np.maximum(variances, 0) + _JITTER
        return cls(mean, axes / np.sqrt(variances), float(np.log(variances).sum() / 2))

    def squared_distances(self, embeddings: Floats) -> Floats:
        whitened = (embeddings - self.mean) @ self.whitening
        distances: Floats = np.einsum("ij,ij->i", whitened, whitened)
        return distances


@dataclass(frozen=True)
class X2:
    """The score is c under the likelier Gaussian, and p its upper tail under χ² with d degrees."""

    gaussians: tuple[Gaussian, ...]
    null: NullDistribution
    """For the drift test alone, which needs p-values that hold on real embeddings."""

    @classmethod
    def fit(
        cls, embeddings: Floats, correct: Bools, folds: Folds, advance: Callable[[], None]
    ) -> tuple[Self, Verdicts]:
        def score_fold(kept: Bools, held_out: Bools) -> Floats:
            scores = _scores(_fit_groups(embeddings, correct, kept), embeddings[held_out])
            advance()
            return scores

        scores = folds.out_of_fold(score_fold)
        gaussians = _fit_groups(embeddings, correct, np.ones(len(correct), bool))
        fitted = cls(gaussians, NullDistribution.fit(scores[folds.distinct]))
        return fitted, fitted._verdicts(scores)

    def judge(self, inferences: Inferences) -> Verdicts:
        return self._verdicts(_scores(self.gaussians, inferences.embeddings))

    def _verdicts(self, scores: Floats) -> Verdicts:
        from scipy.special import chdtrc

        dimension = len(self.gaussians[0].mean)
        return Verdicts(scores, chdtrc(dimension, scores), self.null.p_value(scores))


def _fit_groups(embeddings: Floats, correct: Bools, rows: Bools) -> tuple[Gaussian, ...]:
    groups = (rows & ~correct, rows & correct)
    return tuple(Gaussian.fit(embeddings[g]) for g in groups if g.sum() >= _MIN_GROUP_ROWS)


def _scores(gaussians: tuple[Gaussian, ...], embeddings: Floats) -> Floats:
    distances = np.column_stack([gaussian.squared_distances(embeddings) for gaussian in gaussians])
    log_likelihoods = -distances / 2 - [gaussian.half_log_determinant for gaussian in gaussians]
    return distances[np.arange(len(distances)), log_likelihoods.argmax(axis=1)]
