"""Where a model's refit stands, and how earlier ones ended. Kept in the journal."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class RefitState(StrEnum):
    IDLE = "idle"
    WAITING_FOR_LABELS = "waiting_for_labels"
    FITTING = "fitting"
    WAITING_FOR_APPROVAL = "waiting_for_approval"
    # An outcome stays the state until the next refit.
    PROMOTED = "promoted"
    REJECTED = "rejected"
    FAILED = "failed"


OUTCOMES = (RefitState.PROMOTED, RefitState.REJECTED, RefitState.FAILED)


@dataclass(frozen=True)
class Event:
    """One finished refit, rollback or upload."""

    time: float
    trigger: str
    decision: str
    """An outcome, `rolled_back` or `uploaded`."""
    reason: str
    previous_version: str
    version: str | None
    """The candidate, or the bundle that took over."""
    data: dict[str, int] = field(default_factory=dict)
    figures: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class RefitProgress:
    state: RefitState = RefitState.IDLE
    reason: str = ""
    labels_needed: int = 0
    trigger: str = ""
    accept_unlabelled: bool = False
    candidate: Event | None = None
    """What passed the gate, while it waits for approval."""
    outcomes: dict[str, int] = field(default_factory=dict)
    history: tuple[Event, ...] = ()
    """Oldest first."""
