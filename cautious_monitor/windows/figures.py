"""What a window shows, as plain values. None stands for undefined, never for zero."""

from dataclasses import asdict, dataclass
from typing import Any

from cautious_monitor.scoring.calibration_error import BINS
from cautious_monitor.scoring.decisions import Stratum
from cautious_monitor.windows import estimates
from cautious_monitor.windows.binomial import wilson_interval
from cautious_monitor.windows.strata import StrataSums
from cautious_monitor.windows.sums import GridSums, LabelSums, TrafficSums


@dataclass(frozen=True)
class Figures:
    records: int
    labels: int
    flagged_fraction: float | None = None
    ood_fraction: float | None = None
    ood_fraction_low: float | None = None
    ood_fraction_high: float | None = None
    ecaue_estimate: float | None = None
    accuracy_estimate: float | None = None
    accuracy: float | None = None
    ecaue: float | None = None
    ecaue_without_g: float | None = None
    ecaue_noise_floor: float | None = None
    ece: float | None = None
    accuracy_low: float | None = None
    accuracy_high: float | None = None
    automated_fraction: float | None = None
    accepted_labels: int | None = None
    accepted_error: float | None = None
    accepted_error_low: float | None = None
    accepted_error_high: float | None = None


@dataclass(frozen=True)
class ReliabilityBin:
    """The in-distribution labels in one bin of f."""

    labels: int
    confidence: float | None
    accuracy: float | None


@dataclass(frozen=True)
class Distributions:
    grid: list[list[int]]
    """Record counts: a row per bin of f, a column per bin of the served g."""
    cautious_confidence: list[int]
    """Record counts per bin of h."""
    reliability: list[ReliabilityBin]
    predictions: list[int]
    """Record counts per predicted class; empty where classes mean nothing."""


def figures_of(
    traffic: TrafficSums,
    labels: LabelSums,
    grid: GridSums | None,
    reference_rows: int,
    strata: StrataSums | None = None,
) -> Figures:
    known: dict[str, Any] = {}
    if share := estimates.ood_fraction(traffic, reference_rows):
        known |= {
            "flagged_fraction": traffic.flagged / traffic.records,
            "ood_fraction": share.value,
            "ood_fraction_low": share.low,
            "ood_fraction_high": share.high,
        }
        if grid is not None and grid.records.any():
            known["ecaue_estimate"] = estimates.estimated_ecaue(grid, share.value)
            known["accuracy_estimate"] = estimates.estimated_accuracy(grid, share)
    fair, worth = strata.fair_sample(traffic.records, labels) if strata else (labels, labels.labels)
    if errors := estimates.labelled_errors(fair):
        low, high = wilson_interval(errors.accuracy, worth)
        known |= asdict(errors) | {"accuracy_low": low, "accuracy_high": high}
    if strata:
        known |= _decision_figures(strata)
    return Figures(round(traffic.records), round(labels.labels), **known)


def _decision_figures(strata: StrataSums) -> dict[str, float]:
    known: dict[str, float] = {}
    accepted = LabelSums.unpack(strata.labels[Stratum.ACCEPTED])
    if decided := strata.records.sum():
        known["automated_fraction"] = float(strata.records[Stratum.ACCEPTED] / decided)
        known["accepted_labels"] = round(accepted.labels)
    if accepted.labels > 0:
        known["accepted_error"] = error = 1 - float(accepted.id_correct.sum()) / accepted.labels
        low, high = wilson_interval(error, accepted.labels)
        known |= {"accepted_error_low": low, "accepted_error_high": high}
    return known


def distributions_of(grid: GridSums, labels: LabelSums, predictions: list[int]) -> Distributions:
    columns = (labels.id_labels, labels.id_confidence, labels.id_correct)
    return Distributions(
        grid=grid.served_records.astype(int).reshape(BINS, BINS).tolist(),
        cautious_confidence=grid.cautious_confidence_bins.astype(int).tolist(),
        reliability=[
            ReliabilityBin(round(n), f / n, correct / n) if n else ReliabilityBin(0, None, None)
            for n, f, correct in zip(*(column.tolist() for column in columns), strict=True)
        ],
        predictions=predictions,
    )
