"""One model's sliding windows: counted records and labels in, figures out."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Floats, Ints
from cautious_monitor.scoring.decisions import STRATA
from cautious_monitor.scoring.profile import ReferenceProfile
from cautious_monitor.windows.buckets import BUCKETS_PER_WINDOW, Buckets
from cautious_monitor.windows.conditional import ConditionalSums
from cautious_monitor.windows.counted import CountedLabels, TimedRecords
from cautious_monitor.windows.figures import Distributions, Figures, distributions_of, figures_of
from cautious_monitor.windows.span import STRATUM_LABELS, SUM_NAMES, Span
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

        def conditional(rows: Ints) -> Floats:
            return ConditionalSums.of(scores.take(rows), profile, records.slots[rows]).pack()

        def grid(rows: Ints) -> Floats:
            return GridSums.of(scores.take(rows), records.answers.take(rows), profile).pack()

        def predictions(rows: Ints) -> Floats:
            return np.bincount(scores.prediction[rows]).astype(np.float64)

        def strata(rows: Ints) -> Floats:
            stratum, slots = records.answers.stratum[rows], records.slots[rows].astype(int)
            length = (slots.max() + 1) * STRATA
            return np.bincount(slots * STRATA + stratum, stratum > 0, length).astype(np.float64)

        def uncalibrated(rows: Ints) -> Floats:
            return np.bincount(records.slots[rows]).astype(np.float64)

        if not profile.calibrated:
            self._buckets.add("uncalibrated", times, uncalibrated, now)
        if records.answers.stratum.any():
            self._buckets.add("strata", times, strata, now)
        self._buckets.add("traffic", times, traffic, now)
        self._buckets.add("conditional", times, conditional, now)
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
        def add(name: str, among: Ints) -> None:
            def sums(rows: Ints) -> Floats:
                return sign * LabelSums.of(judged.take(among[rows]), slots[among[rows]]).pack()

            self._buckets.add(name, times[among], sums, now)

        add("labels", np.arange(len(judged)))
        for stratum, name in enumerate(STRATUM_LABELS, 1):
            add(name, np.flatnonzero(judged.decisions.stratum == stratum))

    def view(
        self, seconds: int, profile: ReferenceProfile, slots: Mapping[str, int], now: float
    ) -> WindowView:
        """`profile` is the serving bundle's, and `slots` holds the segments to report."""
        return view_of(self.span(seconds, now), profile, slots)

    def history(self, seconds: int, profile: ReferenceProfile, now: float) -> list[Point]:
        """The window's buckets that hold records, oldest first."""
        return [
            Point(bucket.start, figures_of(bucket.totals(), profile))
            for bucket in self.span(seconds, now).buckets()
        ]

    def span(self, seconds: int, now: float) -> Span:
        series = {name: self._buckets.series(name, seconds, now) for name in SUM_NAMES}
        return Span(series, seconds / BUCKETS_PER_WINDOW)


def view_of(span: Span, profile: ReferenceProfile, slots: Mapping[str, int]) -> WindowView:
    totals = span.totals()
    segments = {name: figures_of(span.totals(s), profile) for name, s in slots.items()}
    counts = span.predictions(len(profile.class_mix)).astype(int).tolist()
    assert totals.grid is not None
    return WindowView(
        figures_of(totals, profile),
        distributions_of(totals.grid, totals.labels, counts),
        segments,
    )
