"""Sums per time bucket, so that a window costs the same at any traffic."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from cautious_monitor.arrays import Floats, Ints

BUCKETS_PER_WINDOW = 60

Key = tuple[str, int, int]
"""The kind of sums, the window's length in seconds, and the bucket's number since 1970."""


class Buckets:
    """Named vectors of sums. A window is its current bucket and the 59 before it.

    Vectors of one name may differ in length: what a shorter one lacks is zero.
    """

    def __init__(self, window_seconds: Sequence[int], saved: Mapping[Key, Floats]) -> None:
        self.window_seconds = sorted(window_seconds)
        self._sums: defaultdict[tuple[str, int], dict[int, Floats]] = defaultdict(dict)
        self._changes: dict[Key, Floats | None] = {}
        for (name, seconds, bucket), sums in saved.items():
            self._sums[name, seconds][bucket] = sums

    def add(self, name: str, times: Floats, sums_of: Callable[[Ints], Floats], now: float) -> None:
        """Adds `sums_of(rows)` to each bucket that some rows' times fall in."""
        if len(times) == 0:
            return
        whole: Floats | None = None  # live traffic falls in one bucket of every window
        span = float(times.min()), float(times.max())
        for seconds in self.window_seconds:
            for bucket, rows in _grouped(times, span, seconds, now):
                if len(rows) < len(times):
                    sums = sums_of(rows)
                else:
                    sums = whole = sums_of(rows) if whole is None else whole
                total = _total([self._sums[name, seconds].get(bucket, np.zeros(0)), sums])
                self._sums[name, seconds][bucket] = self._changes[name, seconds, bucket] = total

    def total(self, name: str, seconds: int, now: float) -> Floats:
        return _total(list(self.series(name, seconds, now).values()))

    def series(self, name: str, seconds: int, now: float) -> dict[int, Floats]:
        """The window's buckets that hold something, by number."""
        oldest = _oldest(seconds, now)
        return {b: sums for b, sums in self._sums.get((name, seconds), {}).items() if b >= oldest}

    def latest(self, name: str, enough: Callable[[Floats], bool], now: float) -> Floats:
        """The shortest window, reaching further back only until its sums are `enough`."""
        total = self.total(name, self.window_seconds[0], now)
        for seconds in self.window_seconds[1:]:
            if enough(total):
                break
            total = np.zeros(0)
            for _, sums in sorted(self.series(name, seconds, now).items(), reverse=True):
                if enough(total := _total([total, sums])):
                    break
        return total

    def expire(self, now: float) -> None:
        self._drop(
            lambda _, seconds, bucket: (
                seconds not in self.window_seconds or bucket < _oldest(seconds, now)
            )
        )

    def forget(self, *names: str) -> None:
        self._drop(lambda name, *_: name in names)

    def take_changes(self) -> dict[Key, Floats | None]:
        """The buckets that changed since the last call; None for one that is gone."""
        changes, self._changes = self._changes, {}
        return changes

    def _drop(self, unwanted: Callable[[str, int, int], bool]) -> None:
        for (name, seconds), buckets in self._sums.items():
            for bucket in [b for b in buckets if unwanted(name, seconds, b)]:
                del buckets[bucket]
                self._changes[name, seconds, bucket] = None


def _oldest(seconds: int, now: float) -> int:
    return int(now * BUCKETS_PER_WINDOW / seconds) - BUCKETS_PER_WINDOW + 1


def _grouped(
    times: Floats, span: tuple[float, float], seconds: int, now: float
) -> Iterator[tuple[int, Ints]]:
    """The window's buckets, each with the rows in it. `span` is the least and greatest time."""
    oldest = _oldest(seconds, now)
    first, last = (math.floor(time * BUCKETS_PER_WINDOW / seconds) for time in span)
    if oldest <= first == last:
        yield first, np.arange(len(times))
        return
    buckets = np.floor(times * BUCKETS_PER_WINDOW / seconds).astype(np.int64)
    for bucket in np.unique(buckets[buckets >= oldest]).tolist():
        yield bucket, np.flatnonzero(buckets == bucket)


def _total(vectors: list[Floats]) -> Floats:
    total = np.zeros(max(map(len, vectors), default=0))
    for vector in vectors:
        total[: len(vector)] += vector
    return total
