"""How far a unit-length embedding is from the reference. Higher is more out of distribution."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cautious_monitor.arrays import Floats, Ints

MAX_BANK_ROWS = 4096
NEIGHBOUR = 5
_MIN_VARIANCE = 1e-9
_CHUNK_ROWS = 8192


@dataclass(frozen=True)
class Mahalanobis:
    """The distance to the nearest class mean, under one shared Ledoit-Wolf covariance."""

    centre: Floats
    whitening: Floats
    """(d, d)"""
    means: Floats
    """(classes, d), centred and whitened."""
    with_margin: bool
    """Adds a second signal: the squared distance, less that to the centre of the class means.

    This cancels the many directions in which classes do not differ, and shows up an input that is
    ordinary in all of those but belongs to no class.
    """

    @classmethod
    def fit(cls, units: Floats, classes: Ints, *, with_margin: bool = False) -> Self:
        _, classes, counts = np.unique(classes, return_inverse=True, return_counts=True)
        members = np.split(np.argsort(classes, kind="stable"), np.cumsum(counts)[:-1])
        means = np.array([units[rows].mean(axis=0, dtype=np.float64) for rows in members])
        variances, axes = np.linalg.eigh(shared_covariance(units, means, classes))
        whitening = axes / np.sqrt(np.maximum(variances, _MIN_VARIANCE))
        centre = means.mean(axis=0)
        return cls(
            centre.astype(np.float32),
            whitening.astype(np.float32, order="C"),
            ((means - centre) @ whitening).astype(np.float32),
            with_margin,
        )

    def signals(self, units: Floats) -> list[Floats]:
        whitened = (units - self.centre) @ self.whitening
        closeness = whitened @ self.means.T - _squared_lengths(self.means) / 2
        whitened -= self.means[closeness.argmax(axis=1)]
        distances = np.sqrt(_squared_lengths(whitened))
        return [distances, -2 * closeness.max(axis=1)] if self.with_margin else [distances]


@dataclass(frozen=True)
class Neighbours:
    """The cosine distance to the fifth nearest row of a bank of bounded size."""

    bank: Floats

    @classmethod
    def fit(cls, units: Floats) -> Self:
        if len(units) <= MAX_BANK_ROWS:
            return cls(units)
        return cls(units[np.random.default_rng(0).permutation(len(units))[:MAX_BANK_ROWS]])

    def signals(self, units: Floats) -> list[Floats]:
        similarities = units @ self.bank.T
        rows = np.arange(len(units))
        # A few passes of argmax take a fraction of the time of one partition.
        for _ in range(min(NEIGHBOUR, len(self.bank)) - 1):
            similarities[rows, similarities.argmax(axis=1)] = -np.inf
        return [1 - similarities.max(axis=1)]


Distance = Mahalanobis | Neighbours


def shared_covariance(units: Floats, means: Floats, classes: Ints) -> Floats:
    """Ledoit and Wolf's shrunk covariance of the rows about their class means.

    The same estimate as scikit-learn's, in half the arithmetic and without a copy of the rows.
    """
    count, dimension = units.shape
    sample, fourth_moment = np.zeros((dimension, dimension)), 0.0
    for start in range(0, count, _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        residuals = units[rows] - means[classes[rows]]
        sample += residuals.T @ residuals / count
        fourth_moment += np.square(_squared_lengths(residuals)).sum() / count
    target = np.eye(dimension) * np.trace(sample) / dimension
    noise = (fourth_moment - np.square(sample).sum()) / count
    gap = np.square(sample - target).sum()
    shrinkage = np.clip(noise / gap, 0, 1) if gap > 0 else 0
    covariance: Floats = (1 - shrinkage) * sample + shrinkage * target
    return covariance


def _squared_lengths(rows: Floats) -> Floats:
    lengths: Floats = np.einsum("ij,ij->i", rows, rows)
    return lengths
