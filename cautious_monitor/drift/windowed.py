"""What tests on a window of sums share: they fire while the window's evidence is alarming."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, TypedDict

from cautious_monitor.arrays import Floats, Ints
from cautious_monitor.drift.latch import Latch, StoredLatch
from cautious_monitor.drift.protocol import Context
from cautious_monitor.drift.verdict import DriftState, Evidence, Level, Verdict


class StoredWindowedTest(TypedDict):
    latch: StoredLatch
    last_data: float


class WindowedTest(ABC):
    """It judges the shortest window, reaching further back only until it has enough data.

    Its sums begin with the number of records or labels in them.
    """

    name: ClassVar[str]
    level: ClassVar[Level]
    headline: ClassVar[str]
    advice: ClassVar[str]
    lacking: ClassVar[DriftState]
    """Its state while it has too little data."""

    def __init__(self, context: Context, stored: StoredWindowedTest | None = None) -> None:
        self._context = context
        self._latch = Latch.from_stored(stored["latch"]) if stored else Latch()
        self._last_data = stored["last_data"] if stored else 0.0

    def tick(self, now: float) -> None:
        self._latch, _ = self._judge(now)

    def verdict(self, now: float) -> Verdict:
        latch, evidence = self._judge(now)
        return latch.verdict(evidence, self.lacking)

    def stored(self) -> StoredWindowedTest:
        return {"latch": self._latch.stored(), "last_data": self._last_data}

    @abstractmethod
    def _min_count(self) -> int: ...

    @abstractmethod
    def _evidence(self, sums: Floats) -> Evidence | None:
        """Of sums that are enough."""

    def _add(self, times: Floats, sums_of: Callable[[Ints], Floats], now: float) -> None:
        if len(times):
            self._context.buckets.add(self.name, times, sums_of, now)
            self._last_data = now

    def _is_enough(self, sums: Floats) -> bool:
        return len(sums) > 0 and bool(sums[0] >= self._min_count())

    def _judge(self, now: float) -> tuple[Latch, Evidence | None]:
        context, evidence = self._context, None
        if now - self._last_data < context.fresh_seconds:
            sums = context.buckets.latest(self.name, self._is_enough, now)
            evidence = self._evidence(sums) if self._is_enough(sums) else None
        if evidence and evidence.alarming:
            return self._latch.raised(now), evidence
        # With no evidence left, the window has already held the alarm up for longer than a scrape.
        return self._latch.released_after(context.hold_seconds if evidence else 0, now), evidence
