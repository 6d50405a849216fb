"""What a drift test says, and a model's verdict in plain words."""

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

    @property
    def firing(self) -> bool:
        return self.state == DriftState.FIRING


class Level(StrEnum):
    """From best to worst."""

    HEALTHY = "healthy"
    UNKNOWN = "unknown"
    WARNING = "warning"
    ALARM = "alarm"

    @property
    def severity(self) -> int:
        return list(Level).index(self)


@dataclass(frozen=True)
class Assessment:
    level: Level
    headline: str
    findings: tuple[str, ...]
    advice: str | None = None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
