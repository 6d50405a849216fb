"""The `ood` drift test: Bernoulli CUSUMs (Page, 1954) on how often p-values are small."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from cautious_monitor.arrays import Floats
from cautious_monitor.config import DriftSettings

_LEVELS = (0.005, 0.02, 0.05, 0.2, 0.5)
_ADDED_OOD_SHARES = (0.1, 0.4)
_QUANTILE_CONFIDENCE = 0.999


@dataclass(frozen=True)
class Step:
    statistics: Floats
    """(c,) The CUSUMs after the batch, to pass to the next step."""
    alarm_at: int | None
    """The first record at which one crossed the threshold."""
    drained: bool
    """Whether every CUSUM has fallen well below its head start: traffic looks clean again."""


class OodTest:
    """One CUSUM for each pair of a p-value level and an added share of OoD."""

    def __init__(self, reference_rows: int, settings: DriftSettings) -> None:
        levels, added = (grid.ravel() for grid in np.meshgrid(_LEVELS, _ADDED_OOD_SHARES))
        # The reference only estimates each quantile, so take the worst rate it leaves plausible.
        rank = np.clip(np.ceil(levels * (reference_rows + 1)), 1, reference_rows)
        clean = betaincinv(rank, reference_rows + 1 - rank, _QUANTILE_CONFIDENCE)
        null = clean + settings.ood_tolerance * (1 - clean)
        self._levels = levels[:, None]
        self._hit = np.log1p(added * (1 - null) / null)[:, None]
        self._miss = np.log1p(-added)[:, None]
        self.threshold = math.log(settings.run_length * len(levels))

    def start(self) -> Floats:
        return np.zeros(len(self._levels))

    def step(self, statistics: Floats, p_values: Floats) -> Step:
        walks = np.where(p_values <= self._levels, self._hit, self._miss).cumsum(axis=1)
        paths = walks - np.minimum(np.minimum.accumulate(walks, axis=1), -statistics[:, None])
        crossed = np.flatnonzero(paths.max(axis=0) > self.threshold)
        ends = paths[:, -1]
        if len(crossed):
            # Restart from halfway: lasting drift soon alarms again, and clean traffic drains it.
            ends = np.minimum(ends, self.threshold / 2)
        return Step(
            statistics=ends,
            alarm_at=int(crossed[0]) if len(crossed) else None,
            drained=bool(ends.max() < self.threshold / 8),
        )
