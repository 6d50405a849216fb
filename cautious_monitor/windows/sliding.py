"""One model's sliding windows: counted records and labels in, figures out."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Floats, Ints
from cautious_monitor.scoring.profile import ReferenceProfile
from cautious_monitor.windows.buckets import BUCKETS_PER_WINDOW, Buckets
from cautious_monitor.windows.counted import CountedLabels, TimedRecords
from cautious_monitor.windows.figures import Distributions, Figures, distributions_of, figures_of
from cautious_monitor.windows.sums import GridSums, Judged, LabelSums, TrafficSums


@dataclass(frozen=True)
class Point:
    """The figures of one bucket."""

    time: float
    figures: Figures


@dataclass(frozen=True)
class WindowView:
    """What one window holds at one moment."""

    figures: Figures
    distributions: Distributions
    segments: dict[str, Figures]


class Windows:
    """All its state is in `buckets`. A window is named by its length in seconds."""

    def __init__(self, buckets: Buckets) -> None:
        self._buckets = buckets

    def add_records(self, records: TimedRecords, now: float) -> None:
        scores, profile, times = records.scores, records.profile, records.times

        def traffic(rows: Ints) -> Floats:
            return TrafficSums.of(scores.take(rows), profile.alpha, records.slots[rows]).pack()

        def grid(rows: Ints) -> Floats:
            return GridSums.of(scores.take(rows), records.answers.take(rows), profile).pack()

        def predictions(rows: Ints) -> Floats:
            return np.bincount(scores.prediction[rows]).astype(np.float64)

        self._buckets.add("traffic", times, traffic, now)
        self._buckets.add("grid", times, grid, now)
        if len(profile.class_mix):
            self._buckets.add("predictions", times, predictions, now)

    def add_labels(self, labels: CountedLabels, now: float) -> None:
        """A label counts at its record's time."""
        for sign in (-1, 1):
            own = labels.take(labels.signs == sign)
            self.add_judged(own.judged, own.times, own.slots, now, sign)

    def add_judged(
        self, judged: Judged, times: Floats, slots: Ints, now: float, sign: int = 1
    ) -> None:
        def sums(rows: Ints) -> Floats:
            return sign * LabelSums.of(judged.take(rows), slots[rows]).pack()

        self._buckets.add("labels", times, sums, now)

    def view(
        self, seconds: int, profile: ReferenceProfile, slots: Mapping[str, int], now: float
    ) -> WindowView:
        """`profile` is the serving bundle's, and `slots` holds the segments to report."""
        traffic, labels, grid, predictions = (
            self._buckets.total(name, seconds, now)
            for name in ("traffic", "labels", "grid", "predictions")
        )
        classes = len(profile.class_mix)
        counts = np.pad(predictions, (0, classes))[:classes].astype(int).tolist()
        segments = {
            name: _figures(
                _in_slot(traffic, TrafficSums.width(), slot),
                _in_slot(labels, LabelSums.width(), slot),
                None,
                profile,
            )
            for name, slot in slots.items()
        }
        return WindowView(
            _figures(traffic, labels, grid, profile),
            distributions_of(GridSums.unpack(grid), LabelSums.unpack(labels), counts),
            segments,
        )

    def history(self, seconds: int, profile: ReferenceProfile, now: float) -> list[Point]:
        """The window's buckets that hold records, oldest first."""
        traffic, labels, grid = (
            self._buckets.series(name, seconds, now) for name in ("traffic", "labels", "grid")
        )
        nothing = np.zeros(0)
        return [
            Point(
                bucket * seconds / BUCKETS_PER_WINDOW,
                _figures(traffic[bucket], labels.get(bucket, nothing), grid.get(bucket), profile),
            )
            for bucket in sorted(traffic)
        ]


def _figures(
    traffic: Floats, labels: Floats, grid: Floats | None, profile: ReferenceProfile
) -> Figures:
    return figures_of(
        TrafficSums.unpack(traffic),
        LabelSums.unpack(labels),
        None if grid is None else GridSums.unpack(grid),
        profile.rows,
    )


def _in_slot(packed: Floats, width: int, slot: int) -> Floats:
    return packed[slot * width : (slot + 1) * width]
