"""The share of OoD records at each p-value, from a histogram of the traffic's p-values.

The normal score of a clean record's p-value is standard normal. That of an OoD record is taken to
be normal too, further out. Unlike the adaptive g, this allows for OoD records that look ordinary,
and those are the ones that would be accepted.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from cautious_monitor.arrays import Bools, Floats
from cautious_monitor.scoring.policy import P_VALUE_LOGITS, logit

_EDGES = (P_VALUE_LOGITS[1:] + P_VALUE_LOGITS[:-1]) / 2
_SHARES = 1 / (1 + np.exp(-np.linspace(-4, 4, 33)))
_MEANS = np.arange(1, 4.1, 0.125)
_SPREADS = np.array([0.55, 0.7, 0.85, 1.0])
_ODD_P_VALUE = 0.05
# Most models doubt their OoD records, so few are among those that get accepted. For one that is as
# sure of them as of any other, the odds of OoD are raised by this many times their own size.
_ODDS_IF_CONFIDENT = 5


@dataclass(frozen=True)
class _Mixtures:
    """A row for each share, mean and spread, and a column for each bin of p-values."""

    log_densities: Floats
    ood_shares: Floats


def p_value_sums(p_values: Floats, confident: Bools) -> Floats:
    """How many are odd, how many of those are `confident`, and then the histogram.

    Half of the reference should count as confident.
    """
    odd = p_values < _ODD_P_VALUE
    histogram = np.bincount(_EDGES.searchsorted(logit(p_values)), minlength=len(P_VALUE_LOGITS))
    return np.append([odd.sum(), (odd & confident).sum()], histogram).astype(np.float64)


def ood_shares(sums: Floats, reference_rows: int) -> Floats:
    """The posterior mean over all mixtures, at each of P_VALUE_LOGITS."""
    mixtures, odd, confident, histogram = _mixtures(), sums[0], sums[1], sums[2:]
    # However many records come, the reference's own sampling error stays.
    weight = reference_rows / (reference_rows + histogram.sum())
    log_likelihoods = mixtures.log_densities @ (weight * histogram)
    posterior = np.exp(log_likelihoods - log_likelihoods.max())
    shares = posterior @ mixtures.ood_shares / posterior.sum()
    factor = 1 + _ODDS_IF_CONFIDENT * min(2 * confident / (odd + 1), 1) ** 2
    raised = factor * shares / (1 + (factor - 1) * shares)
    return np.maximum.accumulate(raised[::-1])[::-1]


@cache
def _mixtures() -> _Mixtures:
    from scipy.special import expit, ndtr, ndtri  # slow to import, and only needed under drift

    grids = np.meshgrid(_SHARES, _MEANS, _SPREADS)
    share, mean, spread = (grid.reshape(-1, 1) for grid in grids)
    p_values = np.concatenate([[0], expit(_EDGES), [1]])
    ood = share * np.diff(ndtr((ndtri(p_values) + mean) / spread))
    densities = ood + (1 - share) * np.diff(p_values)
    return _Mixtures(np.log(densities), ood / densities)
