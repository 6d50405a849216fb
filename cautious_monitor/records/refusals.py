"""Why a record was not used."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Bools
from cautious_monitor.records.fields import PREDICTION_FIELDS

# The values of the `reason` metric label: the field at fault, or what else went wrong.
REASONS = ("body", "record", *PREDICTION_FIELDS, "scorer")


@dataclass(frozen=True)
class Refusal:
    position: int
    """The record's place among the rows that were validated together."""
    reason: str
    detail: str

    @property
    def message(self) -> str:
        return f"{self.reason}: {self.detail}"


class Faults:
    """Collects the first fault of each row."""

    def __init__(self, rows: int) -> None:
        self.usable: Bools = np.ones(rows, dtype=bool)
        self._refusals: list[Refusal] = []

    def add(self, position: int, reason: str, detail: str) -> None:
        if self.usable[position]:
            self.usable[position] = False
            self._refusals.append(Refusal(position, reason, detail))

    def where(self, faulty: Bools, reason: str, detail: str | Callable[[int], str]) -> None:
        for position in faulty.nonzero()[0].tolist():
            self.add(position, reason, detail if isinstance(detail, str) else detail(position))

    def refusals(self) -> list[Refusal]:
        return sorted(self._refusals, key=lambda refusal: refusal.position)
