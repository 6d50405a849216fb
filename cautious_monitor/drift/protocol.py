"""What every drift test is. A new one is a file in this package and a line in `registry.py`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from cautious_monitor.config import DriftSettings
from cautious_monitor.drift.verdict import Level, Verdict
from cautious_monitor.scoring.profile import ReferenceProfile
from cautious_monitor.windows.buckets import Buckets
from cautious_monitor.windows.counted import Listener
from cautious_monitor.windows.figures import Figures


@dataclass(frozen=True)
class Context:
    """What a test compares with, and where it may keep sums under its own name."""

    profile: ReferenceProfile
    settings: DriftSettings
    buckets: Buckets

    @property
    def fresh_seconds(self) -> float:
        """A test that has had no data for this long clears, and says that it lacks data."""
        return self.buckets.window_seconds[0]

    @property
    def hold_seconds(self) -> float:
        return min(self.settings.hold_seconds, self.fresh_seconds)


@dataclass(frozen=True)
class Recent:
    """The figures that a finding may quote."""

    window: str
    figures: Figures
    reference_ecaue: float


class DriftTest(Listener, Protocol):
    """It is given only the serving bundle's records, and is made anew when the bundle changes."""

    name: ClassVar[str]
    """In the status, the metrics and the journal."""
    level: ClassVar[Level]
    headline: ClassVar[str]
    advice: ClassVar[str]

    def __init__(self, context: Context, stored: Any = None) -> None:
        """Carries on from what `stored` once returned."""

    def tick(self, now: float) -> None:
        """Raises or clears the alarm. Called after every batch, and as time passes."""

    def verdict(self, now: float) -> Verdict:
        """What the test would say after `tick(now)`. Changes nothing."""

    def stored(self) -> Mapping[str, object]:
        """All that it remembers beside its sums, as JSON. This is part of the journal's format."""

    @staticmethod
    def finding(verdict: Verdict, recent: Recent) -> str:
        """A sentence on why it fires."""
