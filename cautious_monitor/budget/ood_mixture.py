"""The share of OoD records at each p-value, from a histogram of the traffic's p-values.

The normal score of a clean record's p-value is standard normal. That of an OoD record is taken to
be normal too, further out. Unlike the adaptive g, this allows for OoD records that look ordinary,
and those are the ones that would be accepted.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.scoring.policy import P_VALUE_LOGITS, logit

_EDGES = (P_VALUE_LOGITS[1:] + P_VALUE_LOGITS[:-1]) / 2
_SHARES = 1 / (1 + np.exp(-np.linspace(-4, 4, 33)))
_MEANS = np.arange(1, 4.1, 0.125)
_SPREADS = np.array([0.55, 0.7, 0.85, 1.0])


@dataclass(frozen=True)
class _Mixtures:
    """A row for each share, mean and spread, and a column for each bin of p-values."""

    log_densities: Floats
    ood_shares: Floats


def p_value_histogram(p_values: Floats) -> Floats:
    bins = _EDGES.searchsorted(logit(p_values))
    return np.bincount(bins, minlength=len(P_VALUE_LOGITS)).astype(np.float64)


def ood_shares(histogram: Floats, reference_rows: int) -> Floats:
    """The posterior mean over all mixtures, at each of P_VALUE_LOGITS."""
    mixtures = _mixtures()
    # However many records come, the reference's own sampling error stays.
    weight = reference_rows / (reference_rows + histogram.sum())
    log_likelihoods = mixtures.log_densities @ (weight * histogram)
    posterior = np.exp(log_likelihoods - log_likelihoods.max())
    shares: Floats = posterior @ mixtures.ood_shares / posterior.sum()
    return np.maximum.accumulate(shares[::-1])[::-1]


@cache
def _mixtures() -> _Mixtures:
    from scipy.special import expit, ndtr, ndtri  # slow to import, and only needed under drift

    grids = np.meshgrid(_SHARES, _MEANS, _SPREADS)
    share, mean, spread = (grid.reshape(-1, 1) for grid in grids)
    p_values = np.concatenate([[0], expit(_EDGES), [1]])
    ood = share * np.diff(ndtr((ndtri(p_values) + mean) / spread))
    densities = ood + (1 - share) * np.diff(p_values)
    return _Mixtures(np.log(densities), ood / densities)
