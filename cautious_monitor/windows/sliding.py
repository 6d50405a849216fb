"""One model's windows: scores and labels in, figures and drift verdicts out."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.config import DriftSettings, WindowSettings
from cautious_monitor.drift.ood import ALL_TRAFFIC, DriftMemory, DriftTests
from cautious_monitor.drift.verdict import DriftState, Verdict
from cautious_monitor.records import Records
from cautious_monitor.scoring.profile import ReferenceProfile
from cautious_monitor.scoring.scores import Scores
from cautious_monitor.windows.adaptive import adapt
from cautious_monitor.windows.buckets import BUCKETS_PER_WINDOW, Buckets, Key
from cautious_monitor.windows.figures import Distributions, Figures, distributions_of, figures_of
from cautious_monitor.windows.segments import Segments
from cautious_monitor.windows.sums import GridSums, Judged, LabelSums, TrafficSums


@dataclass
class WindowMemory:
    """All that the windows remember beside their sums."""

    segments: Segments = field(default_factory=Segments)
    drift: DriftMemory = field(default_factory=DriftMemory)


@dataclass(frozen=True)
class Counted:
    """How a batch was counted, which is what its labels will need."""

    served: Scores
    """With the adaptive g, if that applied."""
    times: Floats
    slots: Ints


@dataclass(frozen=True)
class SegmentView:
    windows: dict[str, Figures]
    drift: Verdict


@dataclass(frozen=True)
class WindowView:
    windows: dict[str, Figures]
    distributions: dict[str, Distributions]
    drift: dict[str, Verdict]
    segments: dict[str, SegmentView]


@dataclass(frozen=True)
class Point:
    """The figures of one bucket."""

    time: float
    figures: Figures


class Windows:
    """Changes `memory` and `buckets` in place; saving both saves everything."""

    def __init__(
        self,
        profile: ReferenceProfile,
        settings: WindowSettings,
        drift_settings: DriftSettings,
        memory: WindowMemory | None = None,
        sums: Mapping[Key, Floats] | None = None,
    ) -> None:
        self._settings = settings
        self._drift_settings = drift_settings
        self._seconds = settings.seconds
        self.memory = memory or WindowMemory()
        self.buckets = Buckets(list(self._seconds.values()), sums or {})
        self._watch(profile)

    def restart_tests(self, profile: ReferenceProfile) -> None:
        """Turns to a new reference. The windows keep what they hold."""
        self.memory.drift = DriftMemory()
        self.buckets.forget("shift", "calibration")
        self._watch(profile)

    def add_records(
        self, records: Records, scores: Scores, now: float, profile: ReferenceProfile | None = None
    ) -> Counted:
        """`profile` is given for a batch scored by an earlier bundle, which the tests ignore."""
        tested, profile = profile is None, profile or self._profile
        # A time in the future is a wrong clock, and would sit in the windows for too long.
        times = np.fmin(records.timestamps, now)
        slots = self.memory.segments.assign(records.segments, self._settings.max_segments, now)

        def traffic(rows: Ints) -> Floats:
            return TrafficSums.of(scores.take(rows), profile.alpha, slots[rows]).pack()

        self.buckets.add("traffic", times, traffic, now)
        if tested:
            recent = times > now - self.buckets.window_seconds[-1]
            self._tests.add_p_values(scores.empirical_p_value[recent], slots[recent], now)
            self._tests.add_embeddings(records.embeddings, scores.prediction, times, now)
        served = self._served(scores, now) if tested else scores

        def grid(rows: Ints) -> Floats:
            return GridSums.of(scores.take(rows), served.take(rows), profile).pack()

        def predictions(rows: Ints) -> Floats:
            return np.bincount(scores.prediction[rows]).astype(np.float64)

        self.buckets.add("grid", times, grid, now)
        if len(profile.class_mix):
            self.buckets.add("predictions", times, predictions, now)
        return Counted(served, times, slots)

    def add_labels(
        self, judged: Judged, times: Floats, slots: Ints, tested: Bools, now: float, sign: int = 1
    ) -> None:
        """Counts labels at their records' times; a `sign` of -1 takes earlier ones back.

        `tested` marks the records that the tests have seen since they last restarted.
        """

        def sums(rows: Ints) -> Floats:
            return sign * LabelSums.of(judged.take(rows), slots[rows]).pack()

        self.buckets.add("labels", times, sums, now)
        self._tests.add_labels(judged.take(tested), times[tested], sign, now)

    def view(self, now: float) -> WindowView:
        """Also moves the clock: buckets expire, and tests fire and clear."""
        self.buckets.expire(now)
        for slot in self.memory.segments.release(now - self.buckets.window_seconds[-1]):
            self._tests.forget_segment(slot)
        segments = self.memory.segments.slots
        view = WindowView({}, {}, self._tests.verdicts(now), {})
        for name, slot in segments.items():
            view.segments[name] = SegmentView({}, self._tests.ood(slot, now))
        for window, seconds in self._seconds.items():
            traffic, labels, grid, predictions = (
                self.buckets.total(name, seconds, now)
                for name in ("traffic", "labels", "grid", "predictions")
            )
            view.windows[window] = self._figures(traffic, labels, grid)
            classes = len(self._profile.class_mix)
            counts = np.pad(predictions, (0, classes))[:classes].astype(int).tolist()
            view.distributions[window] = distributions_of(
                GridSums.unpack(grid), LabelSums.unpack(labels), counts
            )
            for name, slot in segments.items():
                view.segments[name].windows[window] = self._figures(
                    _in_slot(traffic, TrafficSums.width(), slot),
                    _in_slot(labels, LabelSums.width(), slot),
                )
        return view

    def history(self, window: str, now: float) -> list[Point]:
        """The window's buckets that hold records, oldest first."""
        seconds, nothing = self._seconds[window], np.zeros(0)
        traffic, labels, grid = (
            self.buckets.series(name, seconds, now) for name in ("traffic", "labels", "grid")
        )
        return [
            Point(
                bucket * seconds / BUCKETS_PER_WINDOW,
                self._figures(traffic[bucket], labels.get(bucket, nothing), grid.get(bucket)),
            )
            for bucket in sorted(traffic)
        ]

    def _watch(self, profile: ReferenceProfile) -> None:
        self._profile = profile
        self._tests = DriftTests(profile, self._drift_settings, self.buckets, self.memory.drift)

    def _served(self, scores: Scores, now: float) -> Scores:
        wanted = self._settings.adaptive_g and self._profile.adaptable
        if not wanted or self._tests.ood(ALL_TRAFFIC, now).state != DriftState.FIRING:
            return scores
        enough = self._drift_settings.ood_min_records
        recent = self.buckets.latest(
            "traffic", lambda sums: TrafficSums.unpack(sums).records >= enough, now
        )
        return adapt(scores, TrafficSums.unpack(recent))

    def _figures(self, traffic: Floats, labels: Floats, grid: Floats | None = None) -> Figures:
        return figures_of(
            TrafficSums.unpack(traffic),
            LabelSums.unpack(labels),
            None if grid is None else GridSums.unpack(grid),
            self._profile.rows,
        )


def _in_slot(packed: Floats, width: int, slot: int) -> Floats:
    return packed[slot * width : (slot + 1) * width]
