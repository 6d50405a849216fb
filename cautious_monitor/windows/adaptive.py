"""A g that knows how much of the traffic is OoD."""

import numpy as np
from scipy.optimize import isotonic_regression

from cautious_monitor.scoring.scores import Scores
from cautious_monitor.windows.sums import P_VALUE_EDGES, TrafficSums, p_value_bin


def adapt(scores: Scores, traffic: TrafficSums) -> Scores:
    """g = max(g, 1 − π₀ / density(p)), with the density of p-values taken from `traffic`.

    In-distribution p-values are uniform, so whatever rises above the flat part π₀ is OoD.
    """
    widths = np.diff(P_VALUE_EDGES)
    density = isotonic_regression(traffic.p_values / widths, weights=widths, increasing=False).x
    id_share = np.divide(density[-1], density, out=np.ones_like(density), where=density > 0)
    local_g = 1 - id_share[p_value_bin(scores.empirical_p_value)]
    return scores.with_ood_probability(np.maximum(scores.ood_probability, local_g))
