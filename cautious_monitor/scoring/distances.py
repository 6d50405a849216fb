"""How far a unit-length embedding is from the reference. Higher is more out of distribution.

Each `fit` also measures the reference's own rows, each as if it and its copies had been left out.
Five folds would not do: a fit on four fifths puts rows further away than the full fit puts fresh
ones, and with more dimensions than rows only a tenth of α would then be flagged.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from cautious_monitor.arrays import Floats, Ints

MAX_BANK_ROWS = 4096
NEIGHBOUR = 5
_MIN_VARIANCE = 1e-9
# Bounds the tables of distances, whatever the size of the batch.
_CHUNK_ROWS = 1024
_BLOCK_COLUMNS = 64
_FEW_ROWS = 8


@dataclass(frozen=True)
class Mahalanobis:
    """Two signals, under one Ledoit-Wolf covariance that the classes share.

    The first is the distance to the nearest class mean. The second, the margin, is its square less
    that of the distance to the centre of the means. This cancels the many directions in which
    classes do not differ, and shows up an input that is ordinary in those but belongs to no class.
    """

    whitening: Floats
    """(d, d), lower triangular, which nearly halves the product."""
    means: Floats
    """(classes, d), whitened."""
    centred_means: Floats
    """(classes, d) The whitened means, less their centre."""
    offsets: Floats
    """(classes,) With `centred_means`, one product then ranks the means by their closeness to a row."""

    @classmethod
    def fit(cls, units: Floats, classes: Ints, first_copies: Ints) -> tuple[Self, Floats]:
        """`first_copies` gives each row the index of the first row that is identical to it."""
        _, classes, counts = np.unique(
            classes[first_copies], return_inverse=True, return_counts=True
        )
        members = np.split(np.argsort(classes, kind="stable"), np.cumsum(counts)[:-1])
        means = np.array([units[rows].mean(axis=0, dtype=np.float64) for rows in members])
        sample, shrinkage = _ledoit_wolf(units, means, classes)
        variances, axes = np.linalg.eigh(sample)

        def whitening_with(sample_weight: float) -> Floats:
            shrunk = sample_weight * variances + shrinkage * variances.mean()
            whitening: Floats = axes / np.sqrt(np.maximum(shrunk, _MIN_VARIANCE))
            return whitening

        copies = np.bincount(first_copies)[first_copies]
        rows_left = len(units) - len(units) / np.count_nonzero(np.bincount(first_copies))
        weight = (1 - shrinkage) / rows_left
        left_out = _LeftOut(whitening_with(weight * len(units)), means, counts, weight)
        signals = [left_out.signals(units[c], classes[c], copies[c]) for c in _chunks(len(units))]
        return cls._of(whitening_with(1 - shrinkage), means), np.concatenate(signals)

    @classmethod
    def _of(cls, whitening: Floats, means: Floats) -> Self:
        # Any rotation of a whitening gives the same distances.
        whitening = np.asarray(np.linalg.qr(whitening.T, mode="r")).T
        means = means @ whitening
        centre = means.mean(axis=0)
        centred_means = means - centre
        offsets = centred_means @ centre + _dots(centred_means, centred_means) / 2
        return cls(
            *(a.astype(np.float32, order="C") for a in (whitening, means, centred_means, offsets))
        )

    def signals(self, units: Floats) -> Floats:
        """(n, 2)"""
        signals = np.empty((len(units), 2))
        for rows in _chunks(len(units)):
            whitened = _times_lower_triangle(units[rows], self.whitening)
            closeness = whitened @ self.centred_means.T - self.offsets
            whitened -= self.means[closeness.argmax(axis=1)]
            signals[rows, 0] = np.sqrt(_dots(whitened, whitened))
            signals[rows, 1] = -2 * closeness.max(axis=1)
        return signals


class _LeftOut:
    """Mahalanobis's signals for a reference row without that row, and without fitting again.

    Taking it out moves its class's mean, and takes a multiple of rrᵀ off the covariance, r being
    its residual. By Sherman and Morrison's formula, a whitened |v|² then grows by γ(v·r)².
    """

    def __init__(self, whitening: Floats, means: Floats, counts: Ints, row_weight: float) -> None:
        self._whitening = whitening
        self._centre = means.mean(axis=0)
        self._means = (means - self._centre) @ whitening
        self._mean_squares = _dots(self._means, self._means)
        self._counts = counts
        self._row_weight = row_weight

    def signals(self, units: Floats, classes: Ints, copies: Ints) -> Floats:
        x = (units - self._centre) @ self._whitening
        r = x - self._means[classes]
        rr, xr = _dots(r, r), _dots(x, r)
        counts, class_count = self._counts[classes], len(self._counts)
        alone = counts == copies  # its class goes with it
        stretch = counts / np.maximum(counts - copies, 1)
        taken = self._row_weight * copies * stretch
        gamma = taken / np.maximum(1 - taken * rr, 1e-9)

        squares = _dots(x, x)[:, None] - 2 * x @ self._means.T + self._mean_squares
        squares += gamma[:, None] * np.square(xr[:, None] - r @ self._means.T)
        own = stretch**2 * (rr + gamma * rr**2)
        squares[np.arange(len(x)), classes] = np.where(alone, np.inf, own)
        nearest = np.maximum(squares.min(axis=1), 0)

        centre_shift = np.where(
            alone[:, None], x / max(class_count - 1, 1), r * ((stretch - 1) / class_count)[:, None]
        )
        v = x + centre_shift
        return np.column_stack([np.sqrt(nearest), nearest - _dots(v, v) - gamma * _dots(v, r) ** 2])


@dataclass(frozen=True)
class Neighbours:
    """One signal: the cosine distance to the fifth nearest reference row, from a bounded bank."""

    bank: Floats
    rank: int

    @classmethod
    def fit(cls, units: Floats, first_copies: Ints) -> tuple[Self, Floats]:
        """`first_copies` gives each row the index of the first row that is identical to it."""
        banked = np.random.default_rng(0).permutation(len(units))[:MAX_BANK_ROWS]
        others = len(banked) - int(np.bincount(first_copies[banked]).max())
        # In a sample, a nearer rank reaches as far. The fifth could be another class's.
        rank = math.ceil(NEIGHBOUR * len(banked) / len(units))
        fitted = cls(units[banked], max(min(rank, others), 1))
        signals = np.empty((len(units), 1))
        for rows in _chunks(len(units)):
            similarities = units[rows] @ fitted.bank.T
            similarities[first_copies[rows, None] == first_copies[banked]] = -1
            signals[rows, 0] = fitted._distances(similarities)
        return fitted, signals

    def signals(self, units: Floats) -> Floats:
        """(n, 1)"""
        signals = np.empty((len(units), 1))
        for rows in _chunks(len(units)):
            signals[rows, 0] = self._distances(units[rows] @ self.bank.T)
        return signals

    def _distances(self, similarities: Floats) -> Floats:
        rows = np.arange(len(similarities))
        # A few passes of argmax take a fraction of the time of one partition.
        for _ in range(self.rank - 1):
            similarities[rows, similarities.argmax(axis=1)] = -np.inf
        distances: Floats = 1 - similarities.max(axis=1)
        return distances


def _ledoit_wolf(units: Floats, means: Floats, classes: Ints) -> tuple[Floats, float]:
    """The rows' covariance about their class means, and how far to shrink it to a sphere.

    The same estimate as scikit-learn's, in half the arithmetic and without a copy of the rows.
    """
    count, dimension = units.shape
    sample, fourth_moment = np.zeros((dimension, dimension)), 0.0
    for rows in _chunks(count):
        residuals = units[rows] - means[classes[rows]]
        sample += residuals.T @ residuals / count
        fourth_moment += np.square(_dots(residuals, residuals)).sum() / count
    noise = (fourth_moment - np.square(sample).sum()) / count
    gap = np.square(sample - np.eye(dimension) * np.trace(sample) / dimension).sum()
    return sample, float(np.clip(noise / gap, 0, 1)) if gap > 0 else 0.0


def _times_lower_triangle(rows: Floats, triangle: Floats) -> Floats:
    """rows @ triangle, by blocks of columns that leave out the zeros above them."""
    if len(rows) < _FEW_ROWS:
        return rows @ triangle
    product = np.empty_like(rows)
    for start in range(0, len(triangle), _BLOCK_COLUMNS):
        block = slice(start, start + _BLOCK_COLUMNS)
        np.matmul(rows[:, start:], triangle[start:, block], out=product[:, block])
    return product


def _chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK_ROWS) for start in range(0, count, _CHUNK_ROWS))


def _dots(left: Floats, right: Floats) -> Floats:
    dots: Floats = np.vecdot(left, right)
    return dots
