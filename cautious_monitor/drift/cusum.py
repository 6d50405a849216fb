"""The maths of the `ood` test: Bernoulli CUSUMs (Page, 1954) on how often p-values are small."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.config import DriftSettings

_LEVELS = np.array([0.005, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5])
# The small shares are for OoD close to the reference, of which only a part gets a low p-value.
_ADDED_OOD_SHARES = (0.02, 0.06, 0.2, 0.6)
# The chance that a quantile of the reference is further out than the test allows for.
_QUANTILE_RISK_RANGE = (0.001, 0.1)
# For p-values up to each level, and above all: about how much likelier near OoD is to lie there.
# The far tail is the other CUSUMs', and counts for less so that the tolerated share does.
_SLIGHT_SCORES = np.array([3, 3.5, 3.5, 2.4, 1.6, 0.9, 0.5, 0.15])
_SLIGHT_LEVEL, _LEAST_SLIGHT_ALLOWANCE = 0.2, 0.03

Design = tuple[float, float, float]
"""A level, the clean share of p-values below it, and the added share of OoD to look for."""


@dataclass(frozen=True)
class Step:
    statistics: Floats
    """(c,) The CUSUMs at the alarm, or else after the batch, to pass to the next step."""
    alarm_at: int | None
    """The first record at which one crossed the threshold."""


class Cusums:
    """One CUSUM for each pair of a p-value level and an added share of OoD.

    One more pools all levels, for a drift too slight to show at any one of them.
    """

    def __init__(self, reference_rows: int, settings: DriftSettings, group: int = 1) -> None:
        """So many records count as one."""
        from scipy.special import (  # here, so that the server and scorers start without
            betaincinv,
            ndtri,
        )

        levels, added = (grid.ravel() for grid in np.meshgrid(_LEVELS, _ADDED_OOD_SHARES))
        # The reference only estimates each quantile, so take the worst rate it leaves plausible.
        # The rarer a false alarm must be, the less is left to chance.
        risk = np.clip(settings.run_length ** (-1 / 3), *_QUANTILE_RISK_RANGE)
        rank = np.clip(np.ceil(levels * (reference_rows + 1)), 1, reference_rows)
        clean = betaincinv(rank, reference_rows + 1 - rank, 1 - risk)
        null = clean + settings.ood_tolerance * (1 - clean)
        hit, miss = np.log1p(added * (1 - null) / null), np.log1p(-added)

        # What each CUSUM adds: a row for p-values up to each level, and one for those above all.
        increments = np.where(np.append(_LEVELS, 1)[:, None] <= levels, hit, miss)
        reference_error = -ndtri(risk) / math.sqrt(reference_rows)
        slight, slight_fall = _slight(reference_error, settings.ood_tolerance)
        falls = np.append(-(null * hit + (1 - null) * miss), slight_fall)

        # The CUSUMs share the false alarms equally, and are scaled to share one threshold.
        self.threshold = math.log(settings.run_length * len(levels))
        scale = self.threshold / _thresholds(settings.run_length * len(falls), falls)
        self._increments = scale / group * np.column_stack([increments, slight])
        self._designs = np.column_stack([levels, null, added])
        self._slight_allowance = float(null[levels == _SLIGHT_LEVEL][0]) - _SLIGHT_LEVEL

    def slight_design(self, strictness: float) -> Design:
        """For a drift within the other CUSUMs' allowance. It keeps 1 / `strictness` of that."""
        clean = _SLIGHT_LEVEL + self._slight_allowance / strictness
        return _SLIGHT_LEVEL, clean, _ADDED_OOD_SHARES[1]

    def design(self, column: int) -> Design:
        if column == len(self._designs):
            return self.slight_design(2)
        level, null, added = self._designs[column].tolist()
        return level, null, added

    def start(self, stored: Sequence[float] = ()) -> Floats:
        """A CUSUM that `stored` lacks starts at 0."""
        return np.append(stored, np.zeros(self._increments.shape[1] - len(stored)))

    def step(self, statistics: Floats, p_values: Floats, too_early: int = 0) -> Step:
        """The first `too_early` records count, but cannot raise the alarm."""
        paths = self._increments.take(_LEVELS.searchsorted(p_values), axis=0)
        paths.cumsum(axis=0, out=paths)
        lowest = np.minimum.accumulate(paths, axis=0)
        paths -= np.minimum(lowest, -statistics, out=lowest)
        crossed = (paths[too_early:] > self.threshold).ravel().nonzero()[0]
        alarm_at = too_early + int(crossed[0]) // len(statistics) if len(crossed) else None
        return Step(paths[-1 if alarm_at is None else alarm_at].copy(), alarm_at)


def _slight(reference_error: float, tolerance: float) -> tuple[Floats, float]:
    """The pooled CUSUM's increments, and how far it falls for a record that is clean at worst.

    It rises once the mean score, in standard deviations, passes the reference's error and the
    tolerance. These add as squares.
    """
    shares = np.diff([0, *_LEVELS, 1])
    scores = _SLIGHT_SCORES - shares @ _SLIGHT_SCORES
    scores /= math.sqrt(shares @ scores**2)
    allowance = max(math.hypot(reference_error, tolerance * scores.max()), _LEAST_SLIGHT_ALLOWANCE)
    shift = 1.2 * allowance  # the likelihood ratio of means at 0.4 and 1.6 times the allowance
    return shift * (scores - allowance), shift**2 / 2


def _thresholds(run_length: float, falls: Floats) -> Floats:
    """Solves Wald's (eʰ − h − 1) / fall = run length, for CUSUMs that fall so much a clean record.

    The formula ignores the overshoot past h, which only makes the true run length longer.
    """
    thresholds = np.full(len(falls), math.log(run_length))
    for _ in range(20):
        thresholds = np.log(run_length * np.maximum(falls, 0) + thresholds + 1)
    return thresholds
