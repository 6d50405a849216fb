"""Gives segment names a bounded number of slots in the window sums."""

import itertools
from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np
import pyarrow as pa

from cautious_monitor.arrays import Ints

NO_SEGMENT = 0
OVERFLOW = 1
OVERFLOW_NAME = "__other__"


class StoredSegments(TypedDict):
    slots: dict[str, int]
    last_seen: dict[str, float]


@dataclass
class Segments:
    slots: dict[str, int] = field(default_factory=dict)
    last_seen: dict[str, float] = field(default_factory=dict)

    def assign(self, names: pa.Array, max_segments: int, now: float) -> Ints:
        """Each record's slot. New names take the free ones in order of arrival."""
        if names.null_count == len(names):
            return np.full(len(names), NO_SEGMENT)
        encoded = names.dictionary_encode()
        slots = [self._slot(name, max_segments, now) for name in encoded.dictionary.to_pylist()]
        assigned: Ints = np.array([*slots, NO_SEGMENT])[encoded.indices.fill_null(-1).to_numpy()]
        return assigned

    def seen_since(self, time: float) -> dict[str, int]:
        """The slots of the names that `release` would keep."""
        return {name: slot for name, slot in self.slots.items() if self.last_seen[name] >= time}

    def release(self, unseen_since: float) -> list[int]:
        """Frees, and returns, the slots of names that have left every window."""
        stale = [name for name, seen in self.last_seen.items() if seen < unseen_since]
        for name in stale:
            del self.last_seen[name]
        return [self.slots.pop(name) for name in stale]

    def stored(self) -> StoredSegments:
        return {"slots": self.slots, "last_seen": self.last_seen}

    @classmethod
    def from_stored(cls, stored: StoredSegments) -> "Segments":
        return cls(stored["slots"], stored["last_seen"])

    def _slot(self, name: str, max_segments: int, now: float) -> int:
        if name not in self.slots:
            if name == OVERFLOW_NAME or len(self.slots.keys() - {OVERFLOW_NAME}) >= max_segments:
                name = OVERFLOW_NAME
                self.slots[name] = OVERFLOW
            else:
                taken = set(self.slots.values())
                self.slots[name] = next(s for s in itertools.count(OVERFLOW + 1) if s not in taken)
        self.last_seen[name] = now
        return self.slots[name]
