"""What labels say of the records' chances of being right, and the threshold that follows.

A record whose chance is s is taken to be right with probability (1 − a)·sᵇ. So b says how far the
chances understate the risk, and a is an error that no threshold can avoid, as when the answers
change. The belief about both is a posterior on a grid.
"""

import math

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.scoring.policy import logit

_STEP = 0.2
_EDGES = np.arange(8, -5, -_STEP)
"""Log-odds of the chance, from the surest down. The first and the last bin are open."""
BINS = len(_EDGES) - 1
_FLOORS = np.append(0, np.geomspace(0.002, 0.9, 19))
_POWERS = np.exp(np.arange(-3, 2.3, 0.1))
_FLOOR, _POWER = (grid.ravel() for grid in np.meshgrid(_FLOORS, _POWERS))
_LOG_RIGHT = np.log1p(-_FLOOR)[:, None] - _POWER[:, None] * np.log1p(
    np.exp(_STEP / 2 - _EDGES[:-1])
)
_RISKS = -np.expm1(_LOG_RIGHT)
_LOG_WRONG = np.log(_RISKS)

# The chance, at each label, that all has changed. It sets how soon a sudden change is believed.
_CHANGE_CHANCE = 1e-3
_STEP_LABELS = 25
# The threshold is the lowest that keeps the budget with this probability.
_SAFETY = 0.85
# The riskiest of what that would accept hold many of its errors, so this share more is held back.
_MARGIN = 0.05


def prior(power: float, spread: float, surprise: float) -> Floats:
    """Most likely a is 0 and b lies about `power`. With chance `surprise`, anything goes."""
    usual = (_FLOOR == 0) * np.exp(-((np.log(_POWER / power) / spread) ** 2) / 2)
    belief: Floats = (1 - surprise) * usual / usual.sum() + surprise / len(usual)
    return belief


def updated(
    belief: Floats, start: Floats, chances: Floats, wrong: Bools, memory_labels: float
) -> Floats:
    """After these labels. Older ones fade, towards the prior `start`."""
    bins, log_start = _bins(chances), np.log(start)
    for first in range(0, len(bins), _STEP_LABELS):
        own, errors = bins[first : first + _STEP_LABELS], wrong[first : first + _STEP_LABELS]
        change, kept = _CHANGE_CHANCE * len(own), math.exp(-len(own) / memory_labels)
        logs = kept * np.log((1 - change) * belief + change * start) + (1 - kept) * log_start
        logs += _LOG_WRONG[:, own[errors]].sum(axis=1) + _LOG_RIGHT[:, own[~errors]].sum(axis=1)
        belief = np.exp(logs - logs.max())
        belief /= belief.sum()
    return belief


def chance_histogram(chances: Floats, weights: Floats | None = None) -> Floats:
    return np.bincount(_bins(chances), weights, BINS).astype(np.float64)


def threshold_for(belief: Floats, traffic: Floats, max_error: float) -> tuple[float, float, float]:
    """The threshold, the share of `traffic`'s histogram above it, and the error expected there."""
    excesses = traffic * (_RISKS - max_error)
    totals = excesses.cumsum(axis=1)
    # Risks rise from bin to bin, so a total that has passed 0 stays above it.
    whole = np.count_nonzero(totals <= 0, axis=1)
    next_bin = np.arange(len(whole)), np.minimum(whole, BINS - 1)
    part = 1 - totals[next_bin] / np.maximum(excesses[next_bin], 1e-300)
    reaches = np.where(whole < BINS, whole + np.clip(part, 0, 1), BINS)
    order = np.argsort(reaches)
    reach = float(reaches[order[belief[order].cumsum().searchsorted(1 - _SAFETY)]])
    counts = np.append(0, traffic.cumsum())
    count, total = float(np.interp(reach, np.arange(BINS + 1), counts)), float(counts[-1])
    if count == 0:
        return (math.inf if total else 0.0), float(total == 0), 0.0
    if count < total:
        count -= min(_MARGIN * count, total - count)
        last = int(counts.searchsorted(count)) - 1
        reach = last + (count - counts[last]) / traffic[last]
    accepted = traffic * np.clip(reach - np.arange(BINS), 0, 1)
    share, error = count / total, float(belief @ _RISKS @ accepted) / count
    threshold = 1 / (1 + math.exp(reach * _STEP - _EDGES[0])) if count < total else 0.0
    return threshold, share, error


def _bins(chances: Floats) -> Ints:
    bins: Ints = np.clip((_EDGES[0] - logit(chances)) // _STEP, 0, BINS - 1).astype(np.int64)
    return bins
