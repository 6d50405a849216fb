"""How far each column may stray by chance and within its tolerance, for each of REACHES."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cautious_monitor.arrays import Floats, Ints
from cautious_monitor.config import DriftSettings
from cautious_monitor.drift.features.minorities import Minorities
from cautious_monitor.scoring.cycles import MARGIN
from cautious_monitor.scoring.table.bins import BINS, Bin
from cautious_monitor.scoring.table.profile import (
    BLOCK_RECORDS,
    MISMATCHED,
    REACHES,
    ColumnStrays,
    distances,
)

RECORDS = BLOCK_RECORDS * REACHES
# How many times its usual share a bin may have, whatever the count.
_GROWTH = np.full(BINS + 1, 3.0)
_GROWTH[[Bin.MISSING, Bin.TEXT, Bin.NEW, Bin.LOW, Bin.HIGH, MISMATCHED]] = 1.1, 1.1, 1.5, 2, 2, 2
# A column is stuck once this share is left of the values other than its commonest.
_LEFT_WHEN_STUCK = 0.1
# So many records may be of one customer or household, and share a rare value.
_GROUP_RECORDS = 20
_REFERENCE_Z = 3
_MINORITY_TOLERANCES = 2
# The log-likelihood ratio of ordinary noise, under which an alarm ends.
_ORDINARY = 4
_BISECTIONS = 24


@dataclass(frozen=True)
class Limits:
    """Each is for (reaches, columns), and `ceilings` for each bin too."""

    usual: Floats
    """(columns, BINS + 1)"""
    ceilings: Floats
    distances: Floats
    least_others: Floats
    """The share that must lie outside the commonest bin, or negative if none need."""
    minorities: Minorities
    rarity: Floats
    """(reaches, 1) The log-likelihood ratio that one column's evidence must pass."""
    tolerance: float

    @classmethod
    def of(
        cls, usual: Floats, rows: Floats, groups: Floats, settings: DriftSettings, *, lower: bool
    ) -> Self:
        """For each column, the usual shares were counted in `rows`, of which `groups` count as one.

        All columns and bins divide one false-alarm budget. The `lower` limits allow only for
        ordinary noise.
        """
        records, rows = RECORDS[:, None] / groups, rows / groups
        sampling = 1 / records + 1 / rows
        rarity = np.log(np.maximum(settings.run_length * len(usual) / RECORDS[:, None], np.e))
        rarity = np.full_like(rarity, _ORDINARY) if lower else rarity
        tolerance = settings.bad_value_tolerance

        allowed = np.maximum(usual, 1 / rows[:, None])
        allowed += (_GROWTH - 1) * allowed * (1 - allowed) + tolerance / 4
        divergence = ((rarity + np.log(BINS)) * sampling)[..., None]
        ceilings = _as_far_as(np.minimum(allowed, 1 - 1e-9), divergence, 1.0)

        by_chance = np.sqrt(usual * (1 - usual) / (2 * np.pi))[:, :BINS].sum(axis=1)
        noise = np.sqrt(sampling) * (by_chance + np.sqrt(rarity / 2))  # McDiarmid's bound

        others = 1 - usual[:, :BINS].max(axis=1)
        surely = np.maximum(others - _REFERENCE_Z * np.sqrt(others * (1 - others) / rows), 1e-12)
        least = np.minimum(_as_far_as(surely, rarity / records, 0.0), _LEFT_WHEN_STUCK * others)
        least_rise = np.maximum(tolerance, _GROUP_RECORDS / RECORDS[:, None])
        return cls(
            usual,
            np.maximum(ceilings, usual + least_rise[..., None]),
            np.hypot(settings.column_tolerance, noise),
            np.where((least > 0) & (others > tolerance), least, -1),
            Minorities.of(usual, rows, groups),
            rarity,
            settings.column_tolerance,
        )

    def widened(self, strays: ColumnStrays, lengths: Ints, parents: Ints) -> Self:
        """`lengths` picks, for each reach, the stretches of the reference that it is like."""
        ceilings, moved, least = map(np.copy, (self.ceilings, self.distances, self.least_others))
        columns = strays.columns
        ceilings[:, columns] += MARGIN * strays.rises[lengths]
        # Its pairs change with the seasons too, and the next season's are not in the reference.
        ceilings[:, columns, MISMATCHED] = ceilings[:, np.isin(parents, columns), MISMATCHED] = (
            np.inf
        )
        moved[:, columns] += MARGIN * strays.distances[lengths]
        seen = (1 - strays.commonest[lengths]) / MARGIN**2
        least[:, columns] = np.where(seen > 0, np.minimum(least[:, columns], seen), -1)
        steady = self.minorities.take(~np.isin(self.minorities.columns, columns))
        return replace(
            self, ceilings=ceilings, distances=moved, least_others=least, minorities=steady
        )

    def nearness(self, shares: Floats) -> tuple[Floats, Floats]:
        """Of each column's own values, and of how they go with its parent's. Over 1 is an alarm."""
        rises = (shares - self.usual) * self._inverse_room
        columns = np.arange(len(self.usual))
        usual = self.usual[columns, self._commonest]
        crowding = (shares[:, columns, self._commonest] - usual) / (1 - usual - self.least_others)
        own = np.maximum(distances(shares, self.usual) / self.distances, crowding)
        if len(some := self.minorities.columns):
            tolerance = _MINORITY_TOLERANCES * self.tolerance
            among = self.minorities.nearness(shares, RECORDS[:, None], self.rarity, tolerance)
            own[:, some] = np.maximum(own[:, some], among)
        return np.maximum(own, rises[..., :BINS].max(axis=-1)), rises[..., MISMATCHED]

    @cached_property
    def _inverse_room(self) -> Floats:
        return 1 / np.maximum(self.ceilings - self.usual, 1e-9)

    @cached_property
    def _commonest(self) -> Ints:
        commonest: Ints = self.usual[:, :BINS].argmax(axis=1)
        return commonest


def _as_far_as(shares: Floats, divergence: Floats, end: float) -> Floats:
    """The share towards `end` with this Kullback-Leibler divergence, as Chernoff's bound needs."""
    near, far = np.broadcast_arrays(shares, np.full_like(divergence, end))
    for _ in range(_BISECTIONS):
        middle = (near + far) / 2
        found = middle * np.log(middle / shares)
        found += (1 - middle) * np.log(np.maximum(1 - middle, 1e-300) / (1 - shares))
        near, far = np.where(found < divergence, (middle, far), (near, middle))
    return far
