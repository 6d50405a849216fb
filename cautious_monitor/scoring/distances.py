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

    @classmethod
    def fit(cls, units: Floats, classes: Ints) -> Self:
        _, classes, counts = np.unique(classes, return_inverse=True, return_counts=True)
        members = np.split(np.argsort(classes, kind="stable"), np.cumsum(counts)[:-1])
        means = np.array([units[rows].mean(axis=0, dtype=np.float64) for rows in members])
        variances, axes = np.linalg.eigh(shared_covariance(units, means, classes))
        whitening = axes / np.sqrt(np.maximum(variances, _MIN_VARIANCE))
        centre = counts @ means / len(units)
        arrays = (centre, whitening, (means - centre) @ whitening)
        return cls(*(np.ascontiguousarray(array, np.float32) for array in arrays))

    def distances(self, units: Floats) -> Floats:
        whitened = (units - self.centre) @ self.whitening
        closeness = whitened @ self.means.T - _squared_lengths(self.means) / 2
        whitened -= self.means[closeness.argmax(axis=1)]
        return np.sqrt(_squared_lengths(whitened))


@dataclass(frozen=True)
class Neighbours:
    """The cosine distance to the fifth nearest row of a bank of bounded size."""

    bank: Floats

    @classmethod
    def fit(cls, units: Floats) -> Self:
        if len(units) <= MAX_BANK_ROWS:
            return cls(units)
        return cls(units[np.random.default_rng(0).permutation(len(units))[:MAX_BANK_ROWS]])

    def distances(self, units: Floats) -> Floats:
        similarities = units @ self.bank.T
        rows = np.arange(len(units))
        # A few passes of argmax take a fraction of the time of one partition.
        for _ in range(min(NEIGHBOUR, len(self.bank)) - 1):
            similarities[rows, similarities.argmax(axis=1)] = -np.inf
        distances: Floats = 1 - similarities.max(axis=1)
        return distances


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
