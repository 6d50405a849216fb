"""The Mahalanobis distance to the nearest class, as a signal.

The reference's own rows are measured by leaving out one at a time. Five folds would not do: a fit
on four fifths puts rows further away than the full fit puts fresh ones, and with more dimensions
than rows only a tenth of α would then be flagged.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from cautious_monitor.arrays import Floats, Ints
from cautious_monitor.scoring.inferences import Inferences
from cautious_monitor.scoring.signals.chunks import chunks
from cautious_monitor.scoring.signals.protocol import MIN_DISTANCE_SPREAD, Role, SignalReference

_MIN_VARIANCE = 1e-9
_BLOCK_COLUMNS = 64
_FEW_ROWS = 8


@dataclass(frozen=True)
class Mahalanobis:
    """Two columns, under one Ledoit-Wolf covariance that the classes share.

    The first is the distance to the nearest class mean. The second, the margin, is that distance
    squared, minus the squared distance to the centre of the means. The subtraction cancels the many
    directions in which classes do not differ, and so exposes an input that is ordinary in those
    directions but belongs to no class.
    """

    role: ClassVar[Role] = "embedding"
    min_spread: ClassVar[float] = MIN_DISTANCE_SPREAD

    whitening: Floats
    """(d, d), lower triangular, which nearly halves the cost of multiplying by it."""
    means: Floats
    """(classes, d), whitened."""
    centred_means: Floats
    """(classes, d) The whitened means, minus their centre."""
    offsets: Floats
    """(classes,) Such that x·centred_mean − offset is −½ of whitened x's margin to that class."""

    @classmethod
    def fit(cls, reference: SignalReference) -> tuple[Self, Floats]:
        units, first_copies = reference.units, reference.folds.first_copies
        classes = np.zeros(len(units), np.int64) if reference.classes is None else reference.classes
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
        left_out = _LeaveOneOut(whitening_with(weight * len(units)), means, counts, weight)
        held_out = [left_out.measure(units[c], classes[c], copies[c]) for c in chunks(len(units))]
        return cls._of(whitening_with(1 - shrinkage), means), np.concatenate(held_out)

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

    def measure(self, units: Floats, inferences: Inferences) -> Floats:
        values = np.empty((len(units), 2))
        for rows in chunks(len(units)):
            whitened = _times_lower_triangle(units[rows], self.whitening)
            closeness = whitened @ self.centred_means.T - self.offsets
            whitened -= self.means[closeness.argmax(axis=1)]
            values[rows, 0] = np.sqrt(_dots(whitened, whitened))
            values[rows, 1] = -2 * closeness.max(axis=1)
        return values


class _LeaveOneOut:
    """Measures a reference row as a fit without that row would, but without fitting again.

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

    def measure(self, units: Floats, classes: Ints, copies: Ints) -> Floats:
        x = (units - self._centre) @ self._whitening
        r = x - self._means[classes]
        rr, xr = _dots(r, r), _dots(x, r)
        counts, class_count = self._counts[classes], len(self._counts)
        alone = counts == copies  # leaving it out removes its whole class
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


def _ledoit_wolf(units: Floats, means: Floats, classes: Ints) -> tuple[Floats, float]:
    """The rows' covariance about their class means, and how far to shrink it to a scaled identity.

    The same estimate as scikit-learn's, in half the arithmetic and without a copy of the rows.
    """
    count, dimension = units.shape
    sample, fourth_moment = np.zeros((dimension, dimension)), 0.0
    for rows in chunks(count):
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


def _dots(left: Floats, right: Floats) -> Floats:
    dots: Floats = np.vecdot(left, right)
    return dots
