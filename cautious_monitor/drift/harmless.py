"""Accepts a harmless change in the traffic: another mix of classes or values, or harder inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from cautious_monitor.drift.features.features import FeaturesTest
from cautious_monitor.drift.harder import HarderTest
from cautious_monitor.drift.protocol import DriftTest
from cautious_monitor.drift.segment import SegmentTest
from cautious_monitor.drift.shift import ShiftTest
from cautious_monitor.scoring.profile import ReferenceProfile


class StoredHarmless(TypedDict):
    can_undo: bool
    alone: bool


@dataclass(frozen=True)
class TrafficAcceptance:
    """What was accepted, or taken back."""

    records: int = 0
    """How many became the baseline of the whole model."""
    segments: int = 0
    cleared: bool = False
    """Whether a warning was ended whose change was over."""
    undone: bool = False

    @property
    def changed(self) -> bool:
        return bool(self.records or self.segments or self.cleared or self.undone)


class HarmlessChanges:
    """What is accepted lasts until the bundle changes. The tests keep it."""

    def __init__(
        self,
        novelty: Sequence[DriftTest],
        harder: HarderTest,
        shift: ShiftTest,
        features: FeaturesTest,
        segments: Mapping[int, SegmentTest],
        stored: StoredHarmless | None,
    ) -> None:
        self._novelty, self._shift, self._segments = novelty, shift, segments
        self._tests, self._features = (harder, shift), features
        self.can_undo = stored["can_undo"] if stored else False
        self.alone = stored["alone"] if stored else False
        """Whether the latest acceptance left the performance as it was."""

    def stored(self) -> StoredHarmless:
        return {"can_undo": self.can_undo, "alone": self.alone}

    @property
    def baseline(self) -> ReferenceProfile:
        return self._shift.baseline

    def has_novelty(self, now: float) -> bool:
        """Unfamiliar inputs would become part of the baseline, so nothing is accepted then."""
        return any(test.verdict(now).firing for test in self._novelty)

    def begin_again(self, now: float) -> None:
        for test in self._tests:
            test.begin_again(now)

    def is_pending(self, now: float) -> bool:
        warns = any(test.verdict(now).firing for test in (*self._tests, self._features))
        warns |= any(segment.is_harder(now) for segment in self._segments.values())
        return warns and not self.has_novelty(now)

    def accept(self, now: float) -> TrafficAcceptance:
        if not self.is_pending(now):
            return TrafficAcceptance()
        firing = [test for test in self._tests if test.verdict(now).firing]
        records = min(filter(None, (test.changed_records() for test in firing)), default=0)
        segments = sum(test.is_harder(now) for test in self._segments.values())
        for test in self._tests:
            test.accept(records, now)
        for segment in self._segments.values():
            segment.accept(now)
        warned = bool(firing) or self._features.verdict(now).firing
        records = max(self._features.accept(now), records)
        self.can_undo = True
        return TrafficAcceptance(round(records), segments, warned and not records)

    def undo(self, now: float) -> TrafficAcceptance:
        if not self.can_undo:
            return TrafficAcceptance()
        for test in (*self._tests, self._features):
            test.undo(now)
        for segment in self._segments.values():
            segment.undo()
        self.can_undo = False
        return TrafficAcceptance(undone=True)
