"""What the other columns should do, if a column has changed because the traffic has."""

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.scoring.table.bins import BINS, Bin
from cautious_monitor.scoring.table.profile import TableProfile, distances

# The reference can be reweighted to a column's new make-up only if it has rows of most of that.
_MIN_ROWS, _MIN_COVERED = 10, 0.8
_UNEXPLAINED = 0.6
_TELLING_MOVE = 0.1


def weights_for(table: TableProfile, column: int, shares: Floats) -> Floats | None:
    """For each row of the reference's sample, so that the column gets these shares."""
    binned = table.sample[:, column]
    counts = np.bincount(binned, minlength=BINS)
    covered = np.where(counts < _MIN_ROWS, 0, shares[:BINS])
    if covered.sum() < _MIN_COVERED:
        return None
    weights: Floats = (covered / covered.sum() / np.maximum(counts, 1))[binned]
    return weights


def explains(
    table: TableProfile, weights: Floats, column: int, shares: Floats, usual: Floats, records: int
) -> bool:
    """Whether the reweighted reference shows most of this column's change."""
    expected = _expected(table, weights, column)
    sampling = 1 / records + weights @ weights
    noise = np.sqrt(sampling * expected * np.abs(1 - expected) / (2 * np.pi)).sum()
    left, moved = distances(shares, expected), distances(shares, usual)
    return bool(left - noise < _UNEXPLAINED * (moved - noise) and left < moved)


def others_followed(table: TableProfile, column: int, shares: Floats, usual: Floats) -> bool:
    """Whether the columns that depend on it have moved to match. After a fault they stay.

    `shares` and `usual` are those of all columns.
    """
    parents = table.model.parents
    linked = sorted({*np.flatnonzero(parents == column).tolist(), int(parents[column])} - {column})
    if not linked or (weights := weights_for(table, column, shares[column])) is None:
        return False
    expected = np.array([_expected(table, weights, other) for other in linked])
    moves = distances(expected, usual[linked])
    telling = moves > _TELLING_MOVE
    if shares[column, Bin.MISSING] - usual[column, Bin.MISSING] > _TELLING_MOVE / 2:
        # Columns that go missing together may have lost their one source.
        telling &= (expected - usual[linked])[:, Bin.MISSING] < moves / 4
    implied, seen = ((each - usual[linked])[telling, :BINS] for each in (expected, shares[linked]))
    return bool(np.vdot(seen, implied) > np.vdot(implied, implied) / 2)


def _expected(table: TableProfile, weights: Floats, column: int) -> Floats:
    return np.bincount(table.sample[:, column], weights, BINS + 1).astype(np.float64)
