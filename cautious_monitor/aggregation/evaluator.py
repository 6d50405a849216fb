"""Judges what the aggregator has counted: runs the drift tests, and makes the scorers' table."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypedDict

import numpy as np

from cautious_monitor.config import ModelSettings
from cautious_monitor.drift.ood import OodTest, StoredOodTest
from cautious_monitor.drift.protocol import Context
from cautious_monitor.drift.registry import TESTS
from cautious_monitor.drift.verdict import DriftState, Verdict
from cautious_monitor.scoring.profile import ReferenceProfile
from cautious_monitor.windows.adaptive import AdaptiveTable, ood_shares
from cautious_monitor.windows.buckets import Buckets
from cautious_monitor.windows.counted import CountedLabels, CountedRecords
from cautious_monitor.windows.segments import NO_SEGMENT
from cautious_monitor.windows.sliding import Windows


class StoredEvaluator(TypedDict):
    """The journal's `evaluator` document. A test that it lacks starts afresh."""

    tests: dict[str, Mapping[str, object]]
    segments: dict[str, StoredOodTest]
    """By slot."""


class Evaluator:
    """Time passes only in `tick`. The other methods take data, or read and change nothing."""

    def __init__(
        self,
        version: str,
        profile: ReferenceProfile,
        settings: ModelSettings,
        buckets: Buckets,
        stored: StoredEvaluator | None,
    ) -> None:
        self._settings = settings
        self._buckets = buckets
        self._start(version, profile, stored or {"tests": {}, "segments": {}})

    def restart(self, version: str, profile: ReferenceProfile) -> None:
        """Turns to another bundle's reference. The windows keep what they hold."""
        self._buckets.forget(*self._tests)
        self._start(version, profile, {"tests": {}, "segments": {}})

    def add_records(self, records: CountedRecords, now: float) -> None:
        if not records.current:
            return
        for test in self._tests.values():
            test.add_records(records, now)
        for slot in np.unique(records.slots[records.slots != NO_SEGMENT]).tolist():
            if slot not in self._segment_tests:
                self._segment_tests[slot] = OodTest(self._context)
            self._segment_tests[slot].add_records(records, now, among=records.slots == slot)

    def add_labels(self, labels: CountedLabels, now: float) -> None:
        rows = labels.current
        current = replace(
            labels,
            judged=labels.judged.take(rows),
            times=labels.times[rows],
            slots=labels.slots[rows],
            current=rows[rows],
        )
        for test in self._tests.values():
            test.add_labels(current, now)

    def forget_segments(self, slots: Iterable[int]) -> None:
        for slot in slots:
            self._segment_tests.pop(slot, None)

    def tick(self, now: float) -> None:
        for test in (*self._tests.values(), *self._segment_tests.values()):
            test.tick(now)

    def verdicts(self, now: float) -> dict[str, Verdict]:
        return {name: test.verdict(now) for name, test in self._tests.items()}

    def segment_verdict(self, slot: int, now: float) -> Verdict:
        test = self._segment_tests.get(slot)
        return test.verdict(now) if test else Verdict(DriftState.TOO_FEW_RECORDS)

    def table(self, now: float) -> AdaptiveTable | None:
        """What the scorers are to raise g to. None leaves the bundle's own g."""
        wanted = self._settings.windows.adaptive_g and self._context.profile.adaptable
        if not (wanted and self._tests[OodTest.name].verdict(now).firing):
            return None
        traffic = Windows(self._buckets).recent_traffic(self._settings.drift.ood_min_records, now)
        return AdaptiveTable(self._version, ood_shares(traffic.p_values))

    def stored(self) -> StoredEvaluator:
        return {
            "tests": {name: test.stored() for name, test in self._tests.items()},
            "segments": {str(slot): test.stored() for slot, test in self._segment_tests.items()},
        }

    def _start(self, version: str, profile: ReferenceProfile, stored: StoredEvaluator) -> None:
        self._version = version
        self._context = context = Context(profile, self._settings.drift, self._buckets)
        self._tests = {kind.name: kind(context, stored["tests"].get(kind.name)) for kind in TESTS}
        self._segment_tests = {
            int(slot): OodTest(context, test) for slot, test in stored["segments"].items()
        }
