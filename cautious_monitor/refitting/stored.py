"""The journal's `refits` document. These schemas are part of the journal's format."""

from typing import TypedDict

from cautious_monitor.refitting.progress import HistoryEntry, RefitProgress, RefitState

DOCUMENT = "refits"


class StoredEntry(TypedDict):
    time: float
    trigger: str
    decision: str
    reason: str
    previous_version: str
    version: str | None
    data: dict[str, int]
    figures: dict[str, float]


class StoredProgress(TypedDict):
    state: str
    reason: str
    labels_needed: int
    labels_wanted: int
    trigger: str
    first_row: int | None
    candidate: StoredEntry | None
    outcomes: dict[str, int]
    history: list[StoredEntry]


def stored_progress(progress: RefitProgress) -> StoredProgress:
    return {
        "state": progress.state.value,
        "reason": progress.reason,
        "labels_needed": progress.labels_needed,
        "labels_wanted": progress.labels_wanted,
        "trigger": progress.trigger,
        "first_row": progress.first_row,
        "candidate": _stored_entry(progress.candidate) if progress.candidate else None,
        "outcomes": progress.outcomes,
        "history": list(map(_stored_entry, progress.history)),
    }


def progress_from(stored: StoredProgress) -> RefitProgress:
    return RefitProgress(
        state=RefitState(stored["state"]),
        reason=stored["reason"],
        labels_needed=stored["labels_needed"],
        labels_wanted=stored["labels_wanted"],
        trigger=stored["trigger"],
        first_row=stored["first_row"],
        candidate=_entry_from(stored["candidate"]) if stored["candidate"] else None,
        outcomes=stored["outcomes"],
        history=tuple(map(_entry_from, stored["history"])),
    )


def _stored_entry(entry: HistoryEntry) -> StoredEntry:
    return {
        "time": entry.time,
        "trigger": entry.trigger,
        "decision": entry.decision,
        "reason": entry.reason,
        "previous_version": entry.previous_version,
        "version": entry.version,
        "data": entry.data,
        "figures": entry.figures,
    }


def _entry_from(stored: StoredEntry) -> HistoryEntry:
    return HistoryEntry(
        time=stored["time"],
        trigger=stored["trigger"],
        decision=stored["decision"],
        reason=stored["reason"],
        previous_version=stored["previous_version"],
        version=stored["version"],
        data=stored["data"],
        figures=stored["figures"],
    )
