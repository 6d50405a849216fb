"""One model's sliding windows: counted records and labels in, figures out."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Floats, Ints
from cautious_monitor.scoring.decisions import STRATA
from cautious_monitor.scoring.profile import ReferenceProfile
from cautious_monitor.windows.buckets import BUCKETS_PER_WINDOW, Buckets
from cautious_monitor.windows.counted import CountedLabels, TimedRecords
from cautious_monitor.windows.figures import Distributions, Figures, distributions_of, figures_of
from cautious_monitor.windows.strata import StrataSums
from cautious_monitor.windows.sums import GridSums, Judged, LabelSums, TrafficSums

_STRATUM_LABELS = ("accepted labels", "held-back labels", "doubtful labels")
_WIDTHS = {"traffic": TrafficSums.width(), "strata": STRATA} | dict.fromkeys(
    ("labels", *_STRATUM_LABELS), LabelSums.width()
)
"""The sums that are kept for each segment's slot, end to end."""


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

        def strata(rows: Ints) -> Floats:
            stratum, slots = records.answers.stratum[rows], records.slots[rows].astype(int)
            length = (slots.max() + 1) * STRATA
            return np.bincount(slots * STRATA + stratum, stratum > 0, length).astype(np.float64)

        if records.answers.stratum.any():
            self._buckets.add("strata", times, strata, now)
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
        def add(name: str, among: Ints) -> None:
            def sums(rows: Ints) -> Floats:
                return sign * LabelSums.of(judged.take(among[rows]), slots[among[rows]]).pack()

            self._buckets.add(name, times[among], sums, now)

        add("labels", np.arange(len(judged)))
        for stratum, name in enumerate(_STRATUM_LABELS, 1):
            add(name, np.flatnonzero(judged.decisions.stratum == stratum))

    def view(
        self, seconds: int, profile: ReferenceProfile, slots: Mapping[str, int], now: float
    ) -> WindowView:
        """`profile` is the serving bundle's, and `slots` holds the segments to report."""
        by_slot = {name: self._buckets.total(name, seconds, now) for name in _WIDTHS}
        grid, predictions = (
            self._buckets.total(name, seconds, now) for name in ("grid", "predictions")
        )
        classes = len(profile.class_mix)
        counts = np.pad(predictions, (0, classes))[:classes].astype(int).tolist()
        segments = {
            name: _figures(_in_slot(by_slot, slot), None, profile) for name, slot in slots.items()
        }
        return WindowView(
            _figures(by_slot, grid, profile),
            distributions_of(GridSums.unpack(grid), LabelSums.unpack(by_slot["labels"]), counts),
            segments,
        )

    def history(self, seconds: int, profile: ReferenceProfile, now: float) -> list[Point]:
        """The window's buckets that hold records, oldest first."""
        series = {name: self._buckets.series(name, seconds, now) for name in _WIDTHS}
        grid = self._buckets.series("grid", seconds, now)

        def by_slot(bucket: int) -> dict[str, Floats]:
            return {name: sums.get(bucket, np.zeros(0)) for name, sums in series.items()}

        return [
            Point(
                bucket * seconds / BUCKETS_PER_WINDOW,
                _figures(by_slot(bucket), grid.get(bucket), profile),
            )
            for bucket in sorted(series["traffic"])
        ]


def _figures(
    by_slot: Mapping[str, Floats], grid: Floats | None, profile: ReferenceProfile
) -> Figures:
    def total(name: str) -> Floats:
        sums: Floats = by_slot[name].reshape(-1, _WIDTHS[name]).sum(axis=0)
        return sums

    strata = None
    if by_slot["strata"].any():
        labels = [np.zeros(LabelSums.width()), *map(total, _STRATUM_LABELS)]
        strata = StrataSums(total("strata"), np.array(labels))
    return figures_of(
        TrafficSums.unpack(by_slot["traffic"]),
        LabelSums.unpack(by_slot["labels"]),
        None if grid is None else GridSums.unpack(grid),
        profile.rows,
        strata,
    )


def _in_slot(by_slot: Mapping[str, Floats], slot: int) -> dict[str, Floats]:
    return {name: by_slot[name][slot * n : (slot + 1) * n] for name, n in _WIDTHS.items()}
