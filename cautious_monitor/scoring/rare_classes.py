"""Takes off a record's OoD score what its decided class scores more for being rare.

A model is seldom sure of a rare class, and the reference has few neighbours for it. Common classes
get no allowance, even where they score high: those are the classes in which OoD tends to land.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cautious_monitor.arrays import Floats, Ints, places_in

# A class's scores are made to meet those of all rows at this quantile.
_QUANTILE = 0.95
_MIN_ROWS = 5
# By its rows, over those of the average class: all of the allowance, down to none of it.
_RARE_TO_COMMON = (1 / 3, 2 / 3)
# Tukey's fence, in interquartile ranges. One wild reference row must not blind a small class.
_FENCE = 1.5


@dataclass(frozen=True)
class Allowances:
    classes: Ints
    """Ascending."""
    amounts: Floats
    """(classes + 1,) The last is 0, for any other class."""

    @classmethod
    def fit(cls, scores: Floats, decided: Ints) -> Self:
        """`scores` are held out."""
        classes, counts = np.unique(decided, return_counts=True)
        weights = np.interp(counts * len(counts) / max(len(scores), 1), _RARE_TO_COMMON, (1, 0))
        amounts = np.zeros(len(classes))
        if len(rare := np.flatnonzero((weights > 0) & (counts >= _MIN_ROWS))):
            members = np.split(scores[decided.argsort()], counts.cumsum()[:-1])
            least_range = float(np.ptp(np.quantile(scores, [0.25, 0.75])))
            highs = np.array([_high_score(members[index], least_range) for index in rare])
            amounts[rare] = weights[rare] * (highs - np.quantile(scores, _QUANTILE))
        return cls(classes[amounts > 0], np.append(amounts[amounts > 0], 0))

    def of(self, decided: Ints) -> Floats:
        return self.amounts[places_in(self.classes, decided)]


def _high_score(scores: Floats, least_range: float) -> float:
    # With Weibull's positions a fresh score exceeds it as often as the quantile says.
    high = np.quantile(scores, _QUANTILE, method="weibull")
    lower, upper = np.quantile(scores, [0.25, 0.75])
    return float(min(high, upper + _FENCE * max(upper - lower, least_range)))
