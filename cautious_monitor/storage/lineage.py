"""Which bundle serves a model, and which came before it."""

from dataclasses import dataclass
from typing import TypedDict

_KEPT_VERSIONS = 10


class StoredLineage(TypedDict):
    """The journal's `lineage` document."""

    given: str
    versions: list[str]
    generation: int


@dataclass(frozen=True)
class Lineage:
    given: str
    """The version that the monitor was last started with."""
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

    def stored(self) -> StoredLineage:
        return {"given": self.given, "versions": list(self.versions), "generation": self.generation}

    @classmethod
    def from_stored(cls, stored: StoredLineage) -> "Lineage":
        return cls(stored["given"], tuple(stored["versions"]), stored["generation"])
