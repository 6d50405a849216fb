"""What the aggregator remembers and reports, as plain values."""

from dataclasses import dataclass, field

from cautious_monitor.windows.sliding import WindowView

_KEPT_VERSIONS = 10


@dataclass
class Counters:
    records: int = 0
    repeated_records: int = 0
    rejected_records: dict[str, int] = field(default_factory=dict)
    truncated_records: int = 0
    labels: int = 0
    """Records that have been labelled, once each."""
    replaced_labels: int = 0
    rejected_labels: int = 0
    expired_labels: int = 0


@dataclass(frozen=True)
class Lineage:
    """Which bundle serves, and which came before it."""

    given: str
    """The version that `serve` was last started with."""
    versions: tuple[str, ...]
    """Oldest first; the last one serves."""
    generation: int = 0
    """How many times the serving bundle has changed."""

    @property
    def serving(self) -> str:
        return self.versions[-1]

    @property
    def previous(self) -> str | None:
        return self.versions[-2] if len(self.versions) > 1 else None

    def followed_by(self, version: str, *, given: bool = False) -> "Lineage":
        changed = version != self.serving
        versions = (*self.versions, version)[-_KEPT_VERSIONS:] if changed else self.versions
        return Lineage(version if given else self.given, versions, self.generation + changed)

    def rolled_back(self) -> "Lineage":
        return Lineage(self.given, self.versions[:-1], self.generation + 1)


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
