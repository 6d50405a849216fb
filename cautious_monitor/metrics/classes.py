"""Which classes have series for their performance, so that those stay few and seldom change."""

from cautious_monitor.drift.performance.figures import LISTED_CLASSES, ClassFigures
from cautious_monitor.serving.status import ModelStatus


def exported_classes(status: ModelStatus) -> dict[str, ClassFigures]:
    """By name, worst first.

    Of many classes, chance decides which are worst while all is well. Prometheus would in time
    store series for every one, so they are exported only while a test fires.
    """
    figures, drift = status.snapshot.performance, status.snapshot.drift
    are_few = (status.bundle["class_count"] or LISTED_CLASSES + 1) <= LISTED_CLASSES
    is_firing = drift["performance"].firing or drift["base_rate"].firing
    named: dict[str, ClassFigures] = {}
    if figures.labels and (are_few or is_firing):
        for each in figures.classes:
            named.setdefault(each.name or str(each.index), each)  # two classes may share a name
    return named
