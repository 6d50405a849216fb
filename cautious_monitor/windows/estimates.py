"""Statistics from sums. One that is undefined, for want of records or labels, is None."""

import math
from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.scoring.calibration_error import BINS
from cautious_monitor.windows.sums import GridSums, LabelSums, TrafficSums

# 95% for the larger of two estimates: each gets half of the error.
_Z = 2.24


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float


def ood_fraction(traffic: TrafficSums, reference_rows: int) -> Interval | None:
    """The share of OoD records, without labels. In effect a lower bound.

    Clean p-values are uniform, so any shortfall of them above a level is owed to OoD records. It
    is measured above α and above ½, and the larger is taken.
    """
    records = traffic.records
    if records == 0:
        return None
    shortfalls = [_shortfall(traffic.p_values[-1], records, 0.5, reference_rows)]
    if (alpha := traffic.alpha / records) < 1:
        above = records - traffic.below_alpha
        shortfalls.append(_shortfall(above, records, 1 - alpha, reference_rows))
    value, low, high = np.clip(np.max(shortfalls, axis=0), 0, 1).tolist()
    return Interval(value, low, high)


def _shortfall(
    above: float, records: float, clean_share: float, reference_rows: int
) -> tuple[float, float, float]:
    # Agresti and Coull's padding keeps the interval honest on few records, and at 0 and 1.
    padded = records + _Z**2
    share = (above + _Z**2 / 2) / padded
    from_traffic = share * (1 - share) / padded
    from_reference = share**2 * (1 - clean_share) / (clean_share * max(reference_rows, 1))
    margin = _Z * math.sqrt(from_traffic + from_reference)
    shares = (above / records, share + margin, share - margin)
    value, low, high = (1 - s / clean_share for s in shares)
    return value, low, high


def estimated_ecaue(grid: GridSums, ood_share: float) -> float:
    """ECauE without labels. It cannot see a change in accuracy on in-distribution inputs."""
    id_records = _accounted_for(grid, ood_share)
    ignorance = grid.ignorance / np.maximum(grid.records, 1)
    targets = id_records * _cell_accuracies(grid) + (grid.records - id_records) * ignorance
    return float(np.abs(targets - grid.cautious_confidence).sum() / grid.records.sum())


def estimated_accuracy(grid: GridSums, ood: Interval) -> float:
    """Accuracy without labels, taking an OoD record to be answered wrongly."""
    # The OoD fraction cannot err below 0, so its noise would drag down every clean window. It
    # counts only once its interval clears 0, and in full at twice that distance.
    ood_share = min(ood.value, 2 * ood.low)
    id_records = _accounted_for(grid, ood_share)
    # If that leaves more records over than are OoD, the others are ID in unusual cells.
    surplus = grid.records - id_records
    lacking = (1 - ood_share) * grid.records.sum() - id_records.sum()
    id_records = id_records + surplus * lacking / max(surplus.sum(), 1e-300)
    return float(np.clip(id_records @ _cell_accuracies(grid) / grid.records.sum(), 0, 1))


def _accounted_for(grid: GridSums, ood_share: float) -> Floats:
    """Per cell: the records that are no more than in-distribution traffic would put there."""
    records: Floats = np.minimum(grid.records, (1 - ood_share) * grid.reference_records)
    return records


def _cell_accuracies(grid: GridSums) -> Floats:
    """The reference's. In a cell where it had no rows, the middle of that bin of f."""
    accuracies: Floats = np.repeat((np.arange(BINS) + 0.5) / BINS, BINS)
    seen = grid.reference_records > 0
    accuracies[seen] = grid.reference_correct[seen] / grid.reference_records[seen]
    return accuracies


@dataclass(frozen=True)
class LabelledErrors:
    accuracy: float
    ecaue: float
    ecaue_without_g: float
    ecaue_noise_floor: float
    """What ECauE would read on this many labels if h were exactly right."""
    ece: float | None
    """On the in-distribution labels alone."""


def labelled_errors(sums: LabelSums) -> LabelledErrors | None:
    if sums.labels <= 0:
        return None
    id_labels = sums.id_labels.sum()
    id_gap = np.abs(sums.id_correct - sums.id_confidence).sum()
    # A replaced label is subtracted, which can leave a rounding error just below zero.
    spread = np.sqrt(np.maximum(sums.variance, 0)).sum()
    return LabelledErrors(
        accuracy=sums.correct / sums.labels,
        ecaue=float(np.abs(sums.gap).sum() / sums.labels),
        ecaue_without_g=float(np.abs(sums.gap_without_g).sum() / sums.labels),
        ecaue_noise_floor=float(math.sqrt(2 / math.pi) * spread / sums.labels),
        ece=float(id_gap / id_labels) if id_labels else None,
    )
