"""The windowed drift tests on windows of so many records, whatever their times.

Sparse records never fill a window of time, and records that share one timestamp all fall in the
same. Either would hide a drift that is plain from their order.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cautious_monitor.config import DriftSettings
from cautious_monitor.drift.protocol import Context
from cautious_monitor.drift.registry import TESTS
from cautious_monitor.drift.verdict import Verdict
from cautious_monitor.drift.windowed import WindowedTest
from cautious_monitor.scoring.profile import ReferenceProfile
from cautious_monitor.windows.buckets import Buckets
from cautious_monitor.windows.counted import CountedLabels, CountedRecords


class TestsByCount:
    """A `Listener` whose clock is the number of records so far."""

    def __init__(
        self, profile: ReferenceProfile, settings: DriftSettings, window_records: Sequence[int]
    ) -> None:
        self._buckets = Buckets(window_records, {})
        context = Context(profile, settings, self._buckets)
        self._tests = [kind(context) for kind in TESTS if issubclass(kind, WindowedTest)]
        self._count = 0.0

    def add_records(self, records: CountedRecords, now: float) -> None:
        self._count += len(records.times)
        records = replace(records, times=np.full(len(records.times), self._count))
        for test in self._tests:
            test.add_records(records, self._count)

    def add_labels(self, labels: CountedLabels, now: float) -> None:
        labels = replace(labels, times=np.full(len(labels.times), self._count))
        for test in self._tests:
            test.add_labels(labels, self._count)

    def expire(self) -> None:
        self._buckets.expire(self._count)
        self._buckets.take_changes()  # nothing stores them

    def verdicts(self) -> dict[str, Verdict]:
        return {test.name: test.verdict(self._count) for test in self._tests}
