"""Gives segment names a bounded number of slots in the window sums."""

import itertools
from collections.abc import Collection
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
    first_rows: dict[str, int]


@dataclass
class Segments:
    slots: dict[str, int] = field(default_factory=dict)
    last_seen: dict[str, float] = field(default_factory=dict)
    first_rows: dict[str, int] = field(default_factory=dict)
    """The first record since each name took its slot. Earlier ones there had another name."""

    def assign(self, names: pa.Array, max_segments: int, first_row: int, now: float) -> Ints:
        """Each record's slot. New names take the free ones in order of arrival."""
        if names.null_count == len(names):
            return np.full(len(names), NO_SEGMENT)
        encoded = names.dictionary_encode()
        slots = [
            self._slot(name, max_segments, first_row, now)
            for name in encoded.dictionary.to_pylist()
        ]
        assigned: Ints = np.array([*slots, NO_SEGMENT])[encoded.indices.fill_null(-1).to_numpy()]
        return assigned

    def seen_since(self, time: float) -> dict[str, int]:
        return {name: slot for name, slot in self.slots.items() if self.last_seen[name] >= time}

    def still_valid(self, rows: Ints, slots: Ints) -> Ints:
        """The slots that these records were given, or NO_SEGMENT where one has been freed since."""
        first_rows = np.full(max([int(slots.max(initial=0)), *self.slots.values()]) + 1, np.inf)
        first_rows[list(self.slots.values())] = [self.first_rows[name] for name in self.slots]
        return np.where(rows >= first_rows[slots], slots, NO_SEGMENT)

    def release_all_but(self, kept: Collection[str]) -> list[int]:
        """Frees the other names' slots, and returns them."""
        stale = [name for name in self.slots if name not in kept]
        for name in stale:
            del self.last_seen[name], self.first_rows[name]
        return [self.slots.pop(name) for name in stale]

    def rewind(self, now: float) -> None:
        self.last_seen = {name: min(seen, now) for name, seen in self.last_seen.items()}

    def stored(self) -> StoredSegments:
        return {"slots": self.slots, "last_seen": self.last_seen, "first_rows": self.first_rows}

    @classmethod
    def from_stored(cls, stored: StoredSegments) -> "Segments":
        return cls(stored["slots"], stored["last_seen"], stored["first_rows"])

    def _slot(self, name: str, max_segments: int, first_row: int, now: float) -> int:
        if name not in self.slots:
            if name == OVERFLOW_NAME or len(self.slots.keys() - {OVERFLOW_NAME}) >= max_segments:
                name = OVERFLOW_NAME
                self.slots[name] = OVERFLOW
            else:
                taken = set(self.slots.values())
                self.slots[name] = next(s for s in itertools.count(OVERFLOW + 1) if s not in taken)
        self.last_seen[name] = now
        self.first_rows.setdefault(name, first_row)
        return self.slots[name]
