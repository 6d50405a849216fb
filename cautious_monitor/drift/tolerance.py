"""Turns an alarm into a warning where harder traffic explains it, and the error budget copes."""

import math
from dataclasses import replace
from typing import TypedDict

from cautious_monitor.arrays import Ints
from cautious_monitor.drift.budget import BudgetTest
from cautious_monitor.drift.calibration import CalibrationTest
from cautious_monitor.drift.ood import OodTest
from cautious_monitor.drift.performance.alarms import PerformanceTest
from cautious_monitor.drift.performance.performance import Performance
from cautious_monitor.drift.verdict import Verdict

_MEMORY_LABELS = 1000
_LEAST_HARDER_SHARE = 0.05
_LABELS_OF_A_CLASS = 30


class StoredTolerance(TypedDict):
    rows: list[int]
    share: float
    explained: bool


class Tolerance:
    """Labels come late, so it goes by whether their records came in harder traffic."""

    def __init__(self, stored: StoredTolerance | None) -> None:
        self._rows = stored["rows"] if stored else [0, 0]
        """The latest stretch of harder traffic, as a range of the journal's rows."""
        self._share = stored["share"] if stored else 0.0
        """Of the latest labels, those of that stretch."""
        self._explained = stored["explained"] if stored else False
        """Whether the `performance` alarm came with such labels. It outlasts them."""

    def add_harder(self, rows: Ints) -> None:
        first, end = self._rows
        goes_on = end > 0 and rows[0] - end < _MEMORY_LABELS
        self._rows = [first if goes_on else int(rows[0]), int(rows[-1]) + 1]

    def add_labels(self, rows: Ints) -> None:
        if len(rows):
            share = float(((rows >= self._rows[0]) & (rows < self._rows[1])).mean())
            self._share = share + (self._share - share) * math.exp(-len(rows) / _MEMORY_LABELS)

    def tick(self, performance_fires: bool) -> None:
        explained = self._explained or self._share > _LEAST_HARDER_SHARE
        self._explained = performance_fires and explained

    def apply(self, verdicts: dict[str, Verdict], performance: Performance) -> dict[str, Verdict]:
        worse = verdicts[PerformanceTest.name]
        if not (self._explained and worse.firing and BudgetTest.name in verdicts):
            return verdicts
        if any(verdicts[test.name].firing for test in (BudgetTest, CalibrationTest, OodTest)):
            return verdicts
        # A new class that the model doubts passes for harder traffic, until labels say otherwise.
        if (figures := performance.figures()).fell_through_ood:
            return verdicts
        # However hard the traffic, a sound model still predicts each class now and then.
        classes = (each.recent for each in figures.classes)
        if any(each.precision is None and each.labels >= _LABELS_OF_A_CLASS for each in classes):
            return verdicts
        return verdicts | {PerformanceTest.name: replace(worse, tolerated=True)}

    def stored(self) -> StoredTolerance:
        return {"rows": self._rows, "share": self._share, "explained": self._explained}
