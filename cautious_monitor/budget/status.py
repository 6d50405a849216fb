"""Where an error budget stands, as plain values."""

from dataclasses import dataclass
from enum import StrEnum


class BudgetState(StrEnum):
    HOLDS = "holds"
    UNVERIFIED = "unverified"
    BROKEN = "broken"


@dataclass(frozen=True)
class BudgetStatus:
    """`serving/replies/budget.py` describes the fields."""

    state: BudgetState
    reason: str
    max_error: float
    automated: float | None
    certified_automated: float
    threshold: float | None
    certified_threshold: float | None
    tightened: bool
    halted: bool
    error: float | None
    error_low: float | None
    error_high: float | None
    expected_error: float | None
    labels: int
    labels_needed: int
    audit_rate: float
