"""Runs the three drift tests over time: when each starts to fire, and when it clears."""

from dataclasses import dataclass, field

import numpy as np

from cautious_monitor.arrays import Floats, Ints
from cautious_monitor.config import DriftSettings
from cautious_monitor.drift.calibration import calibration_evidence
from cautious_monitor.drift.cusum import OodTest
from cautious_monitor.drift.shift import has_enough_records, shift_evidence, shift_sums
from cautious_monitor.drift.verdict import DriftState, Evidence, Latch, Verdict
from cautious_monitor.scoring.profile import ReferenceProfile
from cautious_monitor.windows.buckets import Buckets
from cautious_monitor.windows.segments import NO_SEGMENT
from cautious_monitor.windows.sums import Judged, LabelSums

TESTS = ("ood", "shift", "calibration")
ALL_TRAFFIC = -1


@dataclass
class OodStream:
    """The `ood` test's state on all traffic, or on one segment."""

    statistics: list[float]
    records: int = 0
    last_record: float = 0.0
    drained: bool = True
    latch: Latch = field(default_factory=Latch)


@dataclass
class DriftMemory:
    """All that the tests remember beside their sums."""

    streams: dict[int, OodStream] = field(default_factory=dict)
    shift: Latch = field(default_factory=Latch)
    calibration: Latch = field(default_factory=Latch)
    last_label: float = 0.0


class DriftTests:
    """A test that has had no data for the length of the shortest window clears, and says so."""

    def __init__(
        self,
        profile: ReferenceProfile,
        settings: DriftSettings,
        buckets: Buckets,
        memory: DriftMemory,
    ) -> None:
        self._profile = profile
        self._settings = settings
        self._buckets = buckets
        self._memory = memory
        self._ood_test = OodTest(profile.rows, settings)
        self._shortest = buckets.window_seconds[0]
        self._hold = min(settings.hold_seconds, self._shortest)

    def add_p_values(self, p_values: Floats, slots: Ints, now: float) -> None:
        if len(p_values):
            self._advance(ALL_TRAFFIC, p_values, now)
        for slot in np.unique(slots[slots != NO_SEGMENT]).tolist():
            self._advance(slot, p_values[slots == slot], now)

    def add_embeddings(
        self, embeddings: Floats, predictions: Ints, times: Floats, now: float
    ) -> None:
        def sums_of(rows: Ints) -> Floats:
            chosen = embeddings if len(rows) == len(embeddings) else embeddings[rows]
            return shift_sums(chosen, predictions[rows], self._profile)

        self._buckets.add("shift", times, sums_of, now)

    def add_labels(self, judged: Judged, times: Floats, sign: int, now: float) -> None:
        self._buckets.add(
            "calibration", times, lambda rows: sign * LabelSums.of(judged.take(rows)).pack(), now
        )
        if len(judged):
            self._memory.last_label = now

    def forget_segment(self, slot: int) -> None:
        self._memory.streams.pop(slot, None)

    def ood(self, slot: int, now: float) -> Verdict:
        stream = self._memory.streams.get(slot)
        if stream is None:
            return Verdict(DriftState.TOO_FEW_RECORDS)
        self._release(stream, now)
        judging = stream.records >= self._settings.ood_min_records
        evidence = Evidence(max(stream.statistics), self._ood_test.threshold)
        fresh = judging and self._is_fresh(stream.last_record, now)
        return stream.latch.verdict(evidence if fresh else None, DriftState.TOO_FEW_RECORDS)

    def verdicts(self, now: float) -> dict[str, Verdict]:
        shift, calibration = self._memory.shift, self._memory.calibration
        return {
            "ood": self.ood(ALL_TRAFFIC, now),
            "shift": self._judge(shift, self._shift(now), DriftState.TOO_FEW_RECORDS, now),
            "calibration": self._judge(
                calibration, self._calibration(now), DriftState.TOO_FEW_LABELS, now
            ),
        }

    def _advance(self, slot: int, p_values: Floats, now: float) -> None:
        if slot not in self._memory.streams:
            self._memory.streams[slot] = OodStream(self._ood_test.start().tolist())
        stream = self._memory.streams[slot]
        self._release(stream, now)
        step = self._ood_test.step(np.array(stream.statistics), p_values)
        stream.statistics, stream.drained = step.statistics.tolist(), step.drained
        stream.records += len(p_values)
        stream.last_record = now
        if step.alarm_at is not None and stream.records >= self._settings.ood_min_records:
            stream.latch.set(now)

    def _release(self, stream: OodStream, now: float) -> None:
        stream.latch.release_after(self._hold if stream.drained else self._shortest, now)

    def _shift(self, now: float) -> Evidence | None:
        stream = self._memory.streams.get(ALL_TRAFFIC)
        if stream is None or not self._is_fresh(stream.last_record, now):
            return None
        sums = self._buckets.latest("shift", lambda s: has_enough_records(s, self._settings), now)
        if not has_enough_records(sums, self._settings):
            return None
        return shift_evidence(sums, self._profile, self._settings)

    def _calibration(self, now: float) -> Evidence | None:
        if not self._is_fresh(self._memory.last_label, now):
            return None
        wanted = self._settings.calibration_min_labels
        sums = self._buckets.latest(
            "calibration", lambda s: LabelSums.unpack(s).labels >= wanted, now
        )
        return calibration_evidence(LabelSums.unpack(sums), self._profile, self._settings)

    def _judge(
        self, latch: Latch, evidence: Evidence | None, lacking: DriftState, now: float
    ) -> Verdict:
        if evidence and evidence.alarming:
            latch.set(now)
        else:
            # The window has itself held the alarm up for longer than a scrape takes.
            latch.release_after(self._hold if evidence else 0, now)
        return latch.verdict(evidence, lacking)

    def _is_fresh(self, time: float, now: float) -> bool:
        return now - time < self._shortest
