"""Keeps an alarm up for long enough to be seen."""

from dataclasses import dataclass, replace
from typing import TypedDict

from cautious_monitor.drift.verdict import DriftState, Evidence, Verdict


class StoredLatch(TypedDict):
    since: float | None
    last_alarm: float


@dataclass(frozen=True)
class Latch:
    since: float | None = None
    """When the alarm went up, or None while it is down."""
    last_alarm: float = 0.0

    def raised(self, now: float) -> "Latch":
        return Latch(now if self.since is None else self.since, now)

    def released_after(self, seconds: float, now: float) -> "Latch":
        """Down, if this long has passed since the last alarm."""
        if self.since is None or now - self.last_alarm < seconds:
            return self
        return replace(self, since=None)

    def verdict(self, evidence: Evidence | None, lacking: DriftState) -> Verdict:
        """`lacking` is the state of a test that has no evidence, and no alarm."""
        state = DriftState.QUIET if evidence else lacking
        return Verdict(
            state=state if self.since is None else DriftState.FIRING,
            statistic=evidence.statistic if evidence else None,
            threshold=evidence.threshold if evidence else None,
            firing_since=self.since,
        )

    def stored(self) -> StoredLatch:
        return {"since": self.since, "last_alarm": self.last_alarm}

    @classmethod
    def from_stored(cls, stored: StoredLatch) -> "Latch":
        return cls(stored["since"], stored["last_alarm"])
