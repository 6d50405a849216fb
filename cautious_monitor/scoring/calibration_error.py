"""ECE and ECauE: binned gaps between confidence and what really happened."""

import numpy as np
from numpy.typing import ArrayLike

from cautious_monitor.arrays import Floats, Ints
from cautious_monitor.errors import InputError
from cautious_monitor.scoring.scores import cautious_confidence

BINS = 10
CELLS = BINS * BINS


def bin_index(values: Floats, bins: int = BINS) -> Ints:
    """Equal bins on 0..1, each closed on the left and the last on both sides."""
    return np.minimum((values * bins).astype(np.int64), bins - 1)


def cell_index(f: Floats, g: Floats, bins: int = BINS) -> Ints:
    """The cell's index in the flattened (f, g) grid: rows are bins of f, columns bins of g."""
    return bin_index(f, bins) * bins + bin_index(g, bins)


def ece(confidence: ArrayLike, correct: ArrayLike, bins: int = BINS) -> float:
    """Expected calibration error: the mean of |accuracy − confidence| over bins, by bin size."""
    f, y = _checked(bins, confidence=confidence, correct=correct)
    return _binned_gap(bin_index(f, bins), y - f)


def ecaue(
    f: ArrayLike,
    g: ArrayLike,
    correct: ArrayLike,
    ood: ArrayLike,
    bins: int = BINS,
    *,
    ignorance: ArrayLike = 0.5,
) -> float:
    """Expected cautiousness error: Σ_cells |Σ_records (t − h)| / n on the joint grid of (f, g).

    The target t is `correct` for an in-distribution record and `ignorance` for an OoD one.
    """
    if np.ndim(ignorance) == 0:
        ignorance = np.full(_numbers("f", f).shape, ignorance)
    f, g, y, is_ood, levels = _checked(
        bins, f=f, g=g, correct=correct, ood=ood, ignorance=ignorance
    )
    targets = np.where(is_ood > 0, levels, y)
    return _binned_gap(cell_index(f, g, bins), targets - cautious_confidence(f, g, levels))


def _binned_gap(indices: Ints, gaps: Floats) -> float:
    return float(np.abs(np.bincount(indices, gaps)).sum() / len(gaps))


def _checked(bins: int, **columns: ArrayLike) -> list[Floats]:
    if not isinstance(bins, int | np.integer) or bins < 1:
        raise InputError(f"bins: is {bins!r}, expected a whole number of at least 1")
    arrays = {name: _numbers(name, column) for name, column in columns.items()}
    shapes = {array.shape for array in arrays.values()}
    if len(shapes) > 1 or any(len(shape) != 1 or shape == (0,) for shape in shapes):
        found = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"expected non-empty lists of one length, got shapes {found}")
    for name, array in arrays.items():
        if not ((array >= 0) & (array <= 1)).all():
            raise InputError(f"{name}: holds NaN or a value outside 0 to 1")
    return list(arrays.values())


def _numbers(name: str, column: ArrayLike) -> Floats:
    try:
        return np.asarray(column, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: expected numbers: {error}") from None
