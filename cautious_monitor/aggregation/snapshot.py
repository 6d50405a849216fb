"""What the aggregator reports, as plain values."""

from dataclasses import dataclass

from cautious_monitor.aggregation.memory import Counters
from cautious_monitor.windows.sliding import WindowView


@dataclass(frozen=True)
class JournalStatus:
    records: int
    waiting_labels: int
    disk_bytes: int
    max_disk_bytes: int
    index_bytes: int
    free_disk_bytes: int
    error: str | None
    """Why the last write failed, until one succeeds."""


@dataclass(frozen=True)
class Snapshot:
    time: float
    counters: Counters
    view: WindowView
    journal: JournalStatus
