"""Where a model's refit stands, and how earlier ones ended.

It is stored as JSON, so its names are part of the journal's format. A new field needs a default.
"""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

import orjson
from pydantic import TypeAdapter

_KEPT_EVENTS = 100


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
class HistoryEntry:
    """One finished refit, rollback or upload."""

    time: float
    trigger: str
    decision: str
    """An outcome, `rolled_back`, `uploaded` or `lapsed`."""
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
    labels_wanted: int = 0
    """In all, counting those that have come."""
    trigger: str = ""
    first_row: int | None = None
    """The journal's row from which labels count, once it is known."""
    candidate: HistoryEntry | None = None
    """What passed the gate, while it waits for approval."""
    outcomes: dict[str, int] = field(default_factory=dict)
    history: tuple[HistoryEntry, ...] = ()
    """Oldest first."""

    def to_json(self) -> bytes:
        return orjson.dumps(self)

    @staticmethod
    def from_json(document: bytes) -> "RefitProgress":
        return TypeAdapter(RefitProgress).validate_json(document)

    @property
    def under_way(self) -> bool:
        return self.state not in (RefitState.IDLE, *OUTCOMES)

    def waiting(self, vouched: int, so_far: str = "") -> "RefitProgress":
        needed = self.labels_wanted - vouched
        reason = f"needs {needed:,} more recent in-distribution labels"
        reason += so_far and f"; so far {so_far}"
        return replace(
            self, state=RefitState.WAITING_FOR_LABELS, reason=reason, labels_needed=needed
        )

    def fitting(self) -> "RefitProgress":
        reason = f"asked for by {self.trigger.removeprefix('by ')}"
        return replace(self, state=RefitState.FITTING, reason=reason, labels_needed=0)

    def holding(self, candidate: HistoryEntry) -> "RefitProgress":
        state = RefitState.WAITING_FOR_APPROVAL
        return replace(self, state=state, reason=candidate.reason, candidate=candidate)

    def after(self, event: HistoryEntry) -> "RefitProgress":
        """With the event in its history, and nothing under way."""
        state, outcomes = RefitState.IDLE, dict(self.outcomes)
        if event.decision in OUTCOMES:
            state = RefitState(event.decision)
            outcomes[state.value] = outcomes.get(state, 0) + 1
        history = (*self.history, event)[-_KEPT_EVENTS:]
        return RefitProgress(state, event.reason, outcomes=outcomes, history=history)
