"""Sums per time bucket, so that a window costs the same at any traffic."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from cautious_monitor.arrays import Floats, Ints, padded_sum
from cautious_monitor.windows.sum_table import UNTIMED, SumTable

BUCKETS_PER_WINDOW = 60
_NOTHING = np.zeros(0)


class Buckets:
    """Named vectors of sums. A window is its current bucket and the 59 before it.

    Buckets are numbered from 1970. Vectors of one name may differ in length: what a shorter one
    lacks is zero.
    """

    def __init__(self, window_seconds: Sequence[int], table: SumTable) -> None:
        self.window_seconds = sorted(window_seconds)
        self._table = table
        self.held: float | None = None
        """An earlier time whose windows are kept up as well, since the clock may return to it."""

    def add(
        self, times: Floats, sums_of: Callable[[Ints], Mapping[str, Floats]], now: float
    ) -> None:
        """Adds `sums_of(rows)`, by name, to each bucket that some rows' times fall in."""
        if len(times) == 0:
            return
        whole = None  # live traffic falls in one bucket of every window
        span = float(times.min()), float(times.max())
        for seconds in self.window_seconds:
            for bucket, rows in self._grouped(times, span, seconds, now):
                if len(rows) < len(times):
                    named = sums_of(rows)
                else:
                    named = whole = sums_of(rows) if whole is None else whole
                for name, sums in named.items():
                    before = self._table.rows(name, seconds).get(bucket, _NOTHING)
                    self._table.put((name, seconds, bucket), padded_sum([before, sums]))

    def total(self, name: str, seconds: int, now: float) -> Floats:
        return padded_sum(list(self.series(name, seconds, now).values()))

    def series(self, name: str, seconds: int, now: float) -> dict[int, Floats]:
        """The window's buckets that hold something, by number."""
        oldest = bucket_at(now, seconds) - BUCKETS_PER_WINDOW + 1
        return {b: sums for b, sums in self._table.rows(name, seconds).items() if b >= oldest}

    def expire(self, now: float) -> None:
        """Drops the buckets that have left their window, and those of windows that are gone."""
        kept = {seconds: self._is_kept(seconds, now) for seconds in self.window_seconds}
        self._table.remove_where(
            lambda _, seconds, bucket: (
                seconds != UNTIMED and not (seconds in kept and kept[seconds](bucket))
            )
        )

    def drop_after(self, time: float) -> None:
        self._table.remove_where(
            lambda _, seconds, bucket: seconds != UNTIMED and bucket > bucket_at(time, seconds)
        )

    def _is_kept(self, seconds: int, now: float) -> Callable[[int], bool]:
        newest = bucket_at(now, seconds)
        held = newest if self.held is None else bucket_at(self.held, seconds)
        return lambda bucket: (
            newest - bucket < BUCKETS_PER_WINDOW or 0 <= held - bucket < BUCKETS_PER_WINDOW
        )

    def _grouped(
        self, times: Floats, span: tuple[float, float], seconds: int, now: float
    ) -> Iterator[tuple[int, Ints]]:
        """The kept buckets, each with the rows in it. `span` is the least and greatest time."""
        is_kept = self._is_kept(seconds, now)
        first, last = (bucket_at(time, seconds) for time in span)
        if first == last:
            if is_kept(first):
                yield first, np.arange(len(times))
            return
        buckets = buckets_at(times, seconds)
        for bucket in filter(is_kept, np.unique(buckets).tolist()):
            yield bucket, np.flatnonzero(buckets == bucket)


def bucket_at(time: float, seconds: int) -> int:
    return math.floor(time * BUCKETS_PER_WINDOW / seconds)


def buckets_at(times: Floats, seconds: int) -> Ints:
    return np.floor(times * BUCKETS_PER_WINDOW / seconds).astype(np.int64)
