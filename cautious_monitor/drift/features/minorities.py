"""Limits for columns that are mostly one value, such as 0, where little can move in all."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cautious_monitor.arrays import Bools, Columnar, Floats, Ints
from cautious_monitor.scoring.table.bins import BINS, Bin

_MAJORITY = 0.5


@dataclass(frozen=True)
class Minorities(Columnar):
    """A Kolmogorov-Smirnov test on each such column's other values."""

    columns: Ints
    others: Bools
    """(columns, own bins)"""
    usual: Floats
    """The same shape: the cumulative share among those."""
    rows: Floats
    """How many reference rows had one, with a group's as one."""
    groups: Floats

    @classmethod
    def of(cls, usual: Floats, rows: Floats, groups: Floats) -> Self:
        own = usual[:, Bin.FIRST : BINS]
        columns = np.flatnonzero(usual[:, :BINS].max(axis=1) > _MAJORITY)
        others = own[columns] <= _MAJORITY
        cumulative = (own[columns] * others).cumsum(axis=1)
        totals = np.maximum(cumulative[:, -1], 1e-9)
        usual = cumulative / totals[:, None]
        return cls(columns, others, usual, rows[columns] * totals, groups[columns])

    def nearness(self, shares: Floats, records: Ints, rarity: Floats, tolerance: float) -> Floats:
        """(reaches, these columns) `records` and `rarity` have a row for each reach."""
        cumulative = (shares[:, self.columns, Bin.FIRST : BINS] * self.others).cumsum(axis=-1)
        totals = np.maximum(cumulative[..., -1], 1e-9)
        gaps = np.abs(cumulative / totals[..., None] - self.usual).max(axis=-1)
        noise = np.sqrt(rarity / 2 * (self.groups / (records * totals) + 1 / self.rows))
        nearness: Floats = gaps / np.hypot(tolerance, noise)
        return nearness
