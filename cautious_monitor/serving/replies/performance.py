"""Replies about how the model does beside its baseline, and about accepting a new one."""

from dataclasses import asdict

from cautious_monitor.drift.performance.figures import BaselineSource, PerformanceFigures
from cautious_monitor.serving.replies.base import Reply


class ClassRates(Reply):
    """How one class is answered. A figure that the labels do not give is null."""

    labels: int
    """How many labels name the class."""
    recall: float | None
    """The share of its records that are answered with it."""
    precision: float | None
    """The share of answers with it that are right, leaving out OoD records."""
    share: float | None
    """Its share of the labels that name a class."""


class ClassPerformance(ClassRates):
    """One class in the recent labels."""

    index: int
    """The class's index."""
    name: str | None
    """Its name. Null if the bundle has none."""
    baseline: ClassRates
    """The same figures in the baseline."""


class PerformanceBaseline(Reply):
    """What a person last supplied or accepted."""

    source: BaselineSource
    """`bundle` for the reference of a supplied bundle, or `accepted` for recent labels."""
    version: str
    """The bundle that a person last supplied. Refits of it may have followed."""
    since: float | None
    """When it became the baseline, in Unix seconds."""
    labels: int
    """How many labels it rests on."""
    accuracy: float | None
    """The share of them that were answered rightly."""


class PerformanceStatus(Reply):
    """The labels since the last change that the tests found, beside the baseline."""

    labels: int
    """How many there are, or under an error budget how many of a fair sample they are worth."""
    accuracy: float | None
    """The share that were answered rightly. Null if there are none."""
    expected_accuracy: float | None
    """The baseline's accuracy at their class mix, which is what `accuracy` is compared with."""
    baseline: PerformanceBaseline
    """Where the baseline came from."""
    classes: list[ClassPerformance]
    """The ten that have strayed furthest, worst first. Empty if only accuracy can be compared."""


class AcceptReply(Reply):
    """What came of accepting a change, or of undoing that."""

    changed: bool
    """False if there was nothing new to accept, or nothing to undo."""
    findings: list[str]
    """What was done, a sentence each."""
    performance: PerformanceStatus
    """With the baseline that is now in force."""


def performance_status(figures: PerformanceFigures) -> PerformanceStatus:
    return PerformanceStatus(
        labels=figures.labels,
        accuracy=figures.accuracy,
        expected_accuracy=figures.expected_accuracy,
        baseline=PerformanceBaseline(
            source=figures.origin.source,
            version=figures.origin.version,
            since=figures.origin.since,
            labels=figures.baseline_labels,
            accuracy=figures.baseline_accuracy,
        ),
        classes=[
            ClassPerformance(
                index=each.index,
                name=each.name,
                baseline=ClassRates(**asdict(each.baseline)),
                **asdict(each.recent),
            )
            for each in figures.classes
        ],
    )
