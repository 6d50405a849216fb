"""How well a score tells OoD records from in-distribution ones. OoD is the positive class."""

from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Bools, Floats


@dataclass(frozen=True)
class Separation:
    auroc: float
    prauc: float
    """Average precision."""
    fpr95: float
    """The share of in-distribution records flagged where 95% of the OoD ones are."""


def separation(scores: Floats, ood: Bools) -> Separation | None:
    """None unless there are records of both kinds."""
    if ood.all() or not ood.any():
        return None
    from sklearn.metrics import auc, average_precision_score, roc_curve

    false_rate, true_rate, _ = roc_curve(ood, scores, drop_intermediate=False)
    return Separation(
        auroc=float(auc(false_rate, true_rate)),
        prauc=float(average_precision_score(ood, scores)),
        fpr95=float(false_rate[np.searchsorted(true_rate, 0.95)]),
    )
