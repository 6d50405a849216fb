"""What the journal once acknowledged, and was found to lack when it was opened."""

from pathlib import Path
from typing import NamedTuple

from cautious_monitor.storage.receipt import Receipt

_SHOWN_SECONDS = 86400


class Totals(NamedTuple):
    """Since the journal was created. None of them ever falls."""

    records: int = 0
    labels: int = 0
    bundle_changes: int = 0


class Losses:
    """The receipt holds the totals, what was lost, and when that was found. So a loss outlasts
    a restart, and is shown for a day.
    """

    def __init__(self, journal: Path, totals: Totals) -> None:
        """`totals` are those that the journal holds."""
        self._journal = journal
        self._receipt = Receipt(journal, numbers=7)
        *counts, self._found_at = self._receipt.read()
        acknowledged, lost_before = counts[:3], counts[3:]
        missing = [max(0, then - now) for then, now in zip(acknowledged, totals, strict=True)]
        self._lost = Totals(*(int(a + b) for a, b in zip(lost_before, missing, strict=True)))
        if any(missing):
            self._found_at = 0
        self.acknowledge(totals)

    def acknowledge(self, totals: Totals) -> None:
        """Call it after each commit."""
        self._receipt.write([*totals, *self._lost, self._found_at])

    def tick(self, now: float) -> None:
        if any(self._lost):
            self._found_at = self._found_at or now
            if now - self._found_at > _SHOWN_SECONDS:
                self._lost, self._found_at = Totals(), 0

    def description(self) -> str | None:
        names = "record", "label", "bundle change"
        parts = [
            f"{count:,} {name}{'s' * (count > 1)}"
            for name, count in zip(names, self._lost, strict=True)
            if count
        ]
        if not parts:
            return None
        return (
            f"the journal {self._journal} lacks the last {' and '.join(parts)} that it had "
            "acknowledged: its write-ahead log was damaged, or it was deleted or replaced"
        )
