"""The `ood` drift test: more small p-values than clean traffic would give."""

from functools import lru_cache
from typing import ClassVar, TypedDict

import numpy as np

from cautious_monitor.arrays import Bools
from cautious_monitor.drift.cusum import Cusums
from cautious_monitor.drift.latch import Latch, StoredLatch
from cautious_monitor.drift.protocol import Context, Recent
from cautious_monitor.drift.verdict import DriftState, Evidence, Level, Verdict, counted
from cautious_monitor.windows.counted import CountedLabels, CountedRecords

# Each segment has a test of its own, and all can share the thresholds.
_shared_cusums = lru_cache(maxsize=64)(Cusums)


class StoredOodTest(TypedDict):
    statistics: list[float]
    records: int
    last_record: float
    drained: bool
    latch: StoredLatch


class OodTest:
    """On one stream of records: all traffic, or one segment."""

    name: ClassVar[str] = "ood"
    level: ClassVar[Level] = Level.ALARM
    headline: ClassVar[str] = "Inputs are unlike the reference"
    advice: ClassVar[str] = (
        "Do not act on answers with a high OoD probability. Review the unusual records: "
        "fix their source if they are junk, or label them and refit if they are normal now."
    )

    def __init__(self, context: Context, stored: StoredOodTest | None = None) -> None:
        self._context = context
        self._cusums = _shared_cusums(context.profile.rows, context.settings)
        self._statistics = np.array(stored["statistics"]) if stored else self._cusums.start()
        self._records = stored["records"] if stored else 0
        self._last_record = stored["last_record"] if stored else 0.0
        self._drained = stored["drained"] if stored else True
        self._latch = Latch.from_stored(stored["latch"]) if stored else Latch()

    def add_records(self, records: CountedRecords, now: float, among: Bools | bool = True) -> None:
        """`among` marks the records of this test's stream."""
        # Records that are too old for every window say nothing about the traffic now.
        recent = records.times > now - self._context.buckets.window_seconds[-1]
        if len(p_values := records.scores.empirical_p_value[recent & among]) == 0:
            return
        self.tick(now)  # an alarm that has lapsed must not run on into a new one
        step = self._cusums.step(self._statistics, p_values)
        self._statistics, self._drained = step.statistics, step.drained
        self._records += len(p_values)
        self._last_record = now
        if step.alarm_at is not None and self._has_enough_records():
            self._latch = self._latch.raised(now)

    def add_labels(self, labels: CountedLabels, now: float) -> None:
        pass

    def tick(self, now: float) -> None:
        self._latch = self._latch_at(now)

    def verdict(self, now: float) -> Verdict:
        evidence = None
        if self._has_enough_records() and now - self._last_record < self._context.fresh_seconds:
            evidence = Evidence(float(self._statistics.max()), self._cusums.threshold)
        return self._latch_at(now).verdict(evidence, DriftState.TOO_FEW_RECORDS)

    def stored(self) -> StoredOodTest:
        return {
            "statistics": self._statistics.tolist(),
            "records": self._records,
            "last_record": self._last_record,
            "drained": self._drained,
            "latch": self._latch.stored(),
        }

    @staticmethod
    def finding(verdict: Verdict, recent: Recent) -> str:
        figures = recent.figures
        if not figures.ood_fraction_low:  # a burst is lost among the window's other records
            return "A run of out-of-distribution records has just arrived."
        return (
            f"About {figures.ood_fraction:.0%} of the {counted(figures.records, 'record')} "
            f"in the last {recent.window} are out of distribution."
        )

    def _has_enough_records(self) -> bool:
        return self._records >= self._context.settings.ood_min_records

    def _latch_at(self, now: float) -> Latch:
        context = self._context
        seconds = context.hold_seconds if self._drained else context.fresh_seconds
        return self._latch.released_after(seconds, now)
