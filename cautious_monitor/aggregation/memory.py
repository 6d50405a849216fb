"""What the aggregator remembers beside records and sums. It is stored as one JSON document.

So the names of the fields are part of the journal's format. A new field needs a default.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import orjson
from pydantic import TypeAdapter

from cautious_monitor.windows.sliding import WindowMemory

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

    def reject(self, reasons: Iterable[str]) -> None:
        for reason in reasons:
            self.rejected_records[reason] = self.rejected_records.get(reason, 0) + 1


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


@dataclass
class Memory:
    lineage: Lineage
    counters: Counters = field(default_factory=Counters)
    windows: WindowMemory = field(default_factory=WindowMemory)

    def to_json(self) -> bytes:
        return orjson.dumps(self, option=orjson.OPT_NON_STR_KEYS)

    @staticmethod
    def from_json(document: bytes) -> "Memory":
        return _MEMORY.validate_json(document)


_MEMORY = TypeAdapter(Memory)
