"""Finds the record that breaks a scorer, so that it costs only itself."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

import numpy as np

from cautious_monitor.errors import MonitorError
from cautious_monitor.records import Records, Refusal
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.scored import ScoredBatch
from cautious_monitor.serving.scorer import Scorer

# Restarting a scorer costs a thousand calls, so a failed batch is cut in many parts, not in two.
_SUSPECT_PARTS = 32
_FAILURES_ALONE = 2

Attempt = Callable[[Records, bool], Awaitable[ScoredBatch]]
"""Scores records, and is told whether they are suspects: part of a batch that failed.

A suspect goes only to a scorer that has just passed `Scorer.check`. If there is none, it raises
RetryLaterError.
"""


class BatchFailedError(Exception):
    """The scorer raised, died or hung while it held this batch."""


def describe(error: BaseException) -> str:
    """What a scorer raised, to follow a colon."""
    return str(error) if isinstance(error, MonitorError) else f"it raised {error!r}"


async def score_isolating(
    attempt: Attempt, records: Records, bundle: Bundle, suspect: bool = False
) -> ScoredBatch:
    if len(records) == 0:
        return Scorer(bundle).score(records)
    for _ in range(_FAILURES_ALONE + (not suspect)):
        try:
            return await attempt(records, suspect)
        except BatchFailedError as error:
            failure, suspect = error, True
        if len(records) > 1:
            parts = records.split(min(len(records), _SUSPECT_PARTS))
            return ScoredBatch.merge(
                [await score_isolating(attempt, part, bundle, suspect) for part in parts]
            )
    detail = f"failed whenever it was given this record: {failure}"
    nothing = Scorer(bundle).score(records.take(np.zeros(0, int)))
    return replace(nothing, refusals=[Refusal(int(records.positions[0]), "scorer", detail)])
