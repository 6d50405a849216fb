"""How well a score tells OoD records from in-distribution ones. OoD is the positive class."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cautious_monitor.arrays import Bools, Floats


@dataclass(frozen=True)
class Separation:
    """The ROC and precision-recall curves: a point for each distinct score, highest first."""

    false_positive_rate: Floats
    true_positive_rate: Floats
    precision: Floats

    @classmethod
    def of(cls, scores: Floats, ood: Bools) -> Self | None:
        """None unless there are records of both kinds."""
        if ood.all() or not ood.any():
            return None
        _, places = np.unique(-scores, return_inverse=True)
        caught, wronged = (np.bincount(places, kind).cumsum() for kind in (ood, ~ood))
        return cls(wronged / wronged[-1], caught / caught[-1], caught / (caught + wronged))

    @property
    def auroc(self) -> float:
        return float(
            np.trapezoid(
                np.append(0, self.true_positive_rate), np.append(0, self.false_positive_rate)
            )
        )

    @property
    def prauc(self) -> float:
        """Average precision."""
        return float(np.diff(self.true_positive_rate, prepend=0) @ self.precision)

    @property
    def fpr95(self) -> float:
        """The share of in-distribution records flagged where 95% of the OoD ones are."""
        return float(self.false_positive_rate[np.searchsorted(self.true_positive_rate, 0.95)])
