"""What a drift test says."""

from dataclasses import dataclass
from enum import StrEnum


class DriftState(StrEnum):
    TOO_FEW_RECORDS = "too_few_records"
    TOO_FEW_LABELS = "too_few_labels"
    QUIET = "quiet"
    FIRING = "firing"


@dataclass(frozen=True)
class Evidence:
    """A statistic, and the threshold above which it is an alarm."""

    statistic: float
    threshold: float

    @property
    def alarming(self) -> bool:
        return self.statistic > self.threshold


@dataclass(frozen=True)
class Verdict:
    state: DriftState
    statistic: float | None = None
    threshold: float | None = None
    firing_since: float | None = None


@dataclass
class Latch:
    """Keeps an alarm up for long enough to be seen."""

    since: float | None = None
    last_alarm: float = 0.0

    def set(self, now: float) -> None:
        self.since = now if self.since is None else self.since
        self.last_alarm = now

    def release_after(self, seconds: float, now: float) -> None:
        if now - self.last_alarm >= seconds:
            self.since = None

    def verdict(self, evidence: Evidence | None, lacking: DriftState) -> Verdict:
        state = DriftState.QUIET if evidence else lacking
        return Verdict(
            state=state if self.since is None else DriftState.FIRING,
            statistic=evidence.statistic if evidence else None,
            threshold=evidence.threshold if evidence else None,
            firing_since=self.since,
        )
