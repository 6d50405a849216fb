"""How well a score tells OoD records from in-distribution ones. OoD is the positive class.

scikit-learn is imported only when a figure is asked for, because it is slow to load.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cautious_monitor.arrays import Bools, Floats


@dataclass(frozen=True)
class Separation:
    scores: Floats
    ood: Bools

    @classmethod
    def of(cls, scores: Floats, ood: Bools) -> Self | None:
        """None unless there are records of both kinds."""
        return cls(scores, ood) if ood.any() and not ood.all() else None

    @cached_property
    def roc_curve(self) -> tuple[Floats, Floats]:
        """False and true positive rates: (0, 0), then a point per distinct score, highest first."""
        from sklearn.metrics import roc_curve

        false_positives, true_positives, _ = roc_curve(
            self.ood, self.scores, drop_intermediate=False
        )
        return false_positives, true_positives

    @property
    def precision_recall_curve(self) -> tuple[Floats, Floats]:
        """Precision and recall: a point per distinct score, highest first."""
        from sklearn.metrics import precision_recall_curve

        precision, recall, _ = precision_recall_curve(self.ood, self.scores)
        # scikit-learn starts at the lowest score, and appends a point that no threshold gives.
        return precision[-2::-1], recall[-2::-1]

    @property
    def auroc(self) -> float:
        from sklearn.metrics import auc

        # roc_auc_score drops points first, which changes the last digit, and so a bundle's version.
        return float(auc(*self.roc_curve))

    @property
    def prauc(self) -> float:
        """Average precision."""
        from sklearn.metrics import average_precision_score

        return float(average_precision_score(self.ood, self.scores))

    @property
    def fpr95(self) -> float:
        """The share of in-distribution records flagged where 95% of the OoD ones are."""
        false_positives, true_positives = self.roc_curve
        return float(false_positives[np.searchsorted(true_positives, 0.95)])
