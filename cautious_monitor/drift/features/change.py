"""What happened to a column, as plain values."""

from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from typing import Any

MAX_CHANGES = 20


class ChangeKind(StrEnum):
    MISSING = "missing"
    TEXT = "text"
    NEW_VALUE = "new_value"
    OUT_OF_RANGE = "out_of_range"
    SCALE = "scale"
    STUCK = "stuck"
    MISMATCHED = "mismatched"
    SHIFTED = "shifted"


@dataclass(frozen=True)
class ColumnChange:
    """Its fields are stored under these names."""

    name: str
    kind: ChangeKind
    what: str
    """A sentence that begins with the column's name."""
    share: float
    """Of the records since it began, those that it affects."""
    serious: bool
    """Whether it is cause for an alarm, and not only a warning."""
    since: float
    records: int
    """How many it was measured on."""
    shares: list[float]
    """Theirs in each bin."""
    moved_with: str | None = None
    """The column whose change explains this one."""

    @property
    def is_fault(self) -> bool:
        """New categories and ranges may be the world's, and are what refits are for."""
        may_be_new = self.kind in (
            ChangeKind.NEW_VALUE,
            ChangeKind.OUT_OF_RANGE,
            ChangeKind.SHIFTED,
        )
        return self.serious and not may_be_new

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "ColumnChange":
        return replace(cls(**stored), kind=ChangeKind(stored["kind"]))
