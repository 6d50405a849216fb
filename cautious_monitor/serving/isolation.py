"""Finds the record that breaks a scorer, so that it costs only itself."""

from collections.abc import Awaitable, Callable

from cautious_monitor.arrays import Ints
from cautious_monitor.errors import MonitorError
from cautious_monitor.records import Refusal
from cautious_monitor.serving.handover import Handover

# Restarting a scorer costs a thousand calls, so a failed batch is cut in many parts, not in two.
_SUSPECT_PARTS = 32
_FAILURES_ALONE = 2

Attempt = Callable[[range, bool], Awaitable[Handover]]
"""Scores these of a batch's records, and is told whether they are suspects: they failed before.

A suspect goes only to a scorer that has just passed `Scorer.check`, and has no other work. If none
passes, it raises RetryLaterError.
"""


class BatchFailedError(Exception):
    """The worker raised, died or hung while it held this batch."""


def describe(error: BaseException) -> str:
    """What a scorer raised, to follow a colon."""
    return str(error) if isinstance(error, MonitorError) else f"it raised {error!r}"


def split(rows: range, parts: int) -> list[range]:
    """In order, and of nearly equal lengths."""
    return [rows[len(rows) * at // parts : len(rows) * (at + 1) // parts] for at in range(parts)]


async def score_isolating(attempt: Attempt, rows: range, positions: Ints) -> Handover:
    """`positions` are those of the whole batch."""
    try:
        return await attempt(rows, False)
    except BatchFailedError:
        return await isolate(attempt, rows, positions)


async def isolate(attempt: Attempt, rows: range, positions: Ints) -> Handover:
    """For records that have just failed together."""
    parts = split(rows, min(len(rows), _SUSPECT_PARTS))
    return Handover.merge([await _retry(attempt, each, positions) for each in parts])


async def _retry(attempt: Attempt, rows: range, positions: Ints) -> Handover:
    for _ in range(_FAILURES_ALONE):
        try:
            return await attempt(rows, True)
        except BatchFailedError as error:
            detail = f"failed whenever it was given this record: {error}"
        if len(rows) > 1:
            return await isolate(attempt, rows, positions)
    return Handover(refusals=[Refusal(int(positions[rows[0]]), "scorer", detail)])
