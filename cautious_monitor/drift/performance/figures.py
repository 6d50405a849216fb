"""Recent labels beside the baseline, as plain values for the status."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.config import DriftSettings
from cautious_monitor.drift.performance.baseline import (
    OOD,
    UNSAID_CLASS,
    PerformanceBaseline,
    Tally,
)
from cautious_monitor.drift.performance.measures import (
    Caution,
    base_rate_measures,
    performance_measures,
)

LISTED_CLASSES = 10
_RANKING = Caution(3.0, 3.0)
_RATE_OF_MEASURE = {"recall": "recall", "precision": "precision", "rise": "share", "fall": "share"}


class BaselineSource(StrEnum):
    BUNDLE = "bundle"
    ACCEPTED = "accepted"


@dataclass(frozen=True)
class Origin:
    source: BaselineSource
    version: str
    """The bundle that a person last supplied."""
    since: float | None


@dataclass(frozen=True)
class ClassRates:
    labels: int
    recall: float | None
    precision: float | None
    share: float | None


@dataclass(frozen=True)
class ClassFigures:
    index: int
    name: str | None
    recent: ClassRates
    baseline: ClassRates
    departed: tuple[str, ...]
    """The names of the rates that clearly differ: recall and precision only if they are worse."""


@dataclass(frozen=True)
class PerformanceFigures:
    origin: Origin
    labels: int
    accuracy: float | None
    expected_accuracy: float | None
    """The baseline's, at the class mix of the recent labels."""
    baseline_labels: int
    baseline_accuracy: float | None
    classes: tuple[ClassFigures, ...]
    """Those that are furthest from the baseline, worst first."""
    doubt: str | None = None
    """What has looked worse since a refit, if that is not yet enough for an alarm."""
    added_ood: float = 0.0
    """The share of the labels that say OoD, less the baseline's."""

    @property
    def fell_through_ood(self) -> bool:
        """Whether OoD labels account for most of a fall in accuracy."""
        if self.accuracy is None or self.expected_accuracy is None:
            return False
        return 0 < self.expected_accuracy - self.accuracy < 2 * self.added_ood

    def earlier_by(self, seconds: float) -> "PerformanceFigures":
        since = self.origin.since
        return replace(self, origin=replace(self.origin, since=since and since - seconds))


@dataclass(frozen=True)
class Comparison:
    """How the model did on the labels that a refit learnt from."""

    finding: str
    figures: dict[str, float]


@dataclass(frozen=True)
class Acceptance:
    """What accepting a level, or undoing that, came to."""

    changed: bool
    before: PerformanceFigures


def performance_figures(
    recent: Tally, baseline: PerformanceBaseline, origin: Origin, settings: DriftSettings
) -> PerformanceFigures:
    """`recent` has one row."""
    measures = performance_measures(recent, baseline, settings)
    accuracy, own, classes = measures.pop("accuracy"), baseline.own, []
    if baseline.by_class:
        count = len(baseline.classes)
        measures |= base_rate_measures(recent, baseline, settings)
        strengths = [
            (m.gap / (m.thresholds(_RANKING) + 1e-12))[0, :count] for m in measures.values()
        ]
        for column in np.argsort(-np.max(strengths, axis=0), kind="stable")[:LISTED_CLASSES]:
            index, name = baseline.class_at(column)
            by_measure = zip(measures, strengths, strict=True)
            departed = tuple(_RATE_OF_MEASURE[m] for m, each in by_measure if each[column] > 1)
            rates = _rates(recent, column), _rates(own, column)
            classes.append(ClassFigures(index, name, *rates, departed))
    is_judged = accuracy.count[0, 0] > 0 and accuracy.baseline_count[0, 0] > 0
    return PerformanceFigures(
        origin=origin,
        labels=round(recent.labels[0]),
        accuracy=_share(recent.hits, recent.actual),
        expected_accuracy=float(accuracy.baseline_value[0, 0]) if is_judged else None,
        baseline_labels=round(own.labels[0]),
        baseline_accuracy=_share(own.hits, own.actual),
        classes=tuple(classes),
        added_ood=_ood_share(recent) - _ood_share(own),
    )


def _ood_share(tally: Tally) -> float:
    return _share(tally.actual[:, OOD], tally.actual) or 0.0


def _rates(tally: Tally, column: int) -> ClassRates:
    actual, hits, known = tally.actual[:, column], tally.hits[:, column], tally.knows_classes[0]
    return ClassRates(
        labels=round(actual[0]),
        recall=_share(hits, actual) if known else None,
        precision=_share(hits, tally.answered[:, column]),
        share=_share(actual, tally.actual[:, :UNSAID_CLASS]) if known else None,
    )


def _share(part: Floats, whole: Floats) -> float | None:
    return min(float(part.sum() / whole.sum()), 1) if whole.sum() > 0 else None
