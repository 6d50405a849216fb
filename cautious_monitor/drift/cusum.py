"""The maths of the `ood` test: Bernoulli CUSUMs (Page, 1954) on how often p-values are small."""

import math
from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.config import DriftSettings

_LEVELS = np.array([0.005, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5])
# The small shares are for OoD close to the reference, of which only a part gets a low p-value.
_ADDED_OOD_SHARES = (0.02, 0.06, 0.2, 0.6)
# The chance that a quantile of the reference is further out than the test allows for.
_QUANTILE_RISK_RANGE = (0.001, 0.1)


@dataclass(frozen=True)
class Step:
    statistics: Floats
    """(c,) The CUSUMs at the alarm, or else after the batch, to pass to the next step."""
    alarm_at: int | None
    """The first record at which one crossed the threshold."""


class Cusums:
    """One CUSUM for each pair of a p-value level and an added share of OoD."""

    def __init__(self, reference_rows: int, settings: DriftSettings) -> None:
        from scipy.special import betaincinv  # here, so that the server and scorers start without

        levels, added = (grid.ravel() for grid in np.meshgrid(_LEVELS, _ADDED_OOD_SHARES))
        # The reference only estimates each quantile, so take the worst rate it leaves plausible.
        # The rarer a false alarm must be, the less is left to chance.
        risk = np.clip(settings.run_length ** (-1 / 3), *_QUANTILE_RISK_RANGE)
        rank = np.clip(np.ceil(levels * (reference_rows + 1)), 1, reference_rows)
        clean = betaincinv(rank, reference_rows + 1 - rank, 1 - risk)
        null = clean + settings.ood_tolerance * (1 - clean)
        hit, miss = np.log1p(added * (1 - null) / null), np.log1p(-added)

        # The CUSUMs share the false alarms equally, and are scaled to share one threshold.
        run_length = settings.run_length * len(levels)
        self.threshold = math.log(run_length)
        scale = self.threshold / _thresholds(run_length, -(null * hit + (1 - null) * miss))
        # What each CUSUM adds: a row for p-values up to each level, and one for those above all.
        self._increments = scale * np.where(np.append(_LEVELS, 1)[:, None] <= levels, hit, miss)
        self._designs = np.column_stack([levels, null, added])

    def design(self, column: int) -> tuple[float, float, float]:
        """One CUSUM's level, the clean share of p-values below it, and its added share of OoD."""
        level, null, added = self._designs[column].tolist()
        return level, null, added

    def start(self) -> Floats:
        return np.zeros(self._increments.shape[1])

    def step(self, statistics: Floats, p_values: Floats, too_early: int = 0) -> Step:
        """The first `too_early` records count, but cannot raise the alarm."""
        paths = self._increments[_LEVELS.searchsorted(p_values)]
        paths.cumsum(axis=0, out=paths)
        lowest = np.minimum.accumulate(paths, axis=0)
        paths -= np.minimum(lowest, -statistics, out=lowest)
        crossed = np.flatnonzero(paths[too_early:] > self.threshold) // len(statistics)
        alarm_at = too_early + int(crossed[0]) if len(crossed) else None
        return Step(paths[-1 if alarm_at is None else alarm_at].copy(), alarm_at)


def _thresholds(run_length: float, falls: Floats) -> Floats:
    """Solves Wald's (eʰ − h − 1) / fall = run length, for CUSUMs that fall so much a clean record.

    The formula ignores the overshoot past h, which only makes the true run length longer.
    """
    thresholds = np.full(len(falls), math.log(run_length))
    for _ in range(20):
        thresholds = np.log(run_length * np.maximum(falls, 0) + thresholds + 1)
    return thresholds
