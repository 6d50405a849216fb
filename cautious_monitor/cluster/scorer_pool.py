"""One model's scorer actors: spreads batches over them, and finds the record that kills one."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import ray

from cautious_monitor.cluster.scorer_actor import ScorerActor
from cautious_monitor.cluster.scorer_supervisor import (
    LOAD_SECONDS,
    BatchFailedError,
    Job,
    ScorerSupervisor,
)
from cautious_monitor.cluster.sizing import Demand, Share
from cautious_monitor.config import ScorerSettings
from cautious_monitor.errors import InputError, RetryLaterError
from cautious_monitor.records import Records, Refusal
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.serving.scorer import ScoredBatch, Scorer
from cautious_monitor.serving.status import Activity, ScorerStatus

_EMBEDDING_BATCH_RECORDS = 1024
# A restart costs a thousand calls, so a failed batch is cut in many parts, not in two.
_SUSPECT_PARTS = 32
_FAILURES_ALONE = 2
_START_ATTEMPTS = 3
_CHECK_SECONDS = 0.5
# Made once, since Ray stores each such class for the life of the cluster.
_REMOTE_SCORER: Any = ray.remote(ScorerActor)


class ScorerPool:
    def __init__(
        self,
        serving: Callable[[], Bundle],
        settings: ScorerSettings,
        share: Share,
        allow_code: tuple[str, ...],
        activity: Activity,
    ) -> None:
        self._serving = serving
        self._settings = settings
        self._share = share
        self._allow_code = allow_code
        self._activity = activity
        self._jobs: asyncio.Queue[Job] = asyncio.Queue()  # bounded by the batcher's lanes
        self._keepers = [self._new_keeper() for _ in range(settings.min)]
        self._resizing = asyncio.create_task(self._resize())

    @property
    def ready(self) -> int:
        return sum(keeper.status.place is not None for keeper in self._keepers)

    @property
    def statuses(self) -> list[ScorerStatus]:
        return [keeper.status for keeper in self._keepers]

    async def until_ready(self) -> None:
        """Returns once a scorer is warm, or raises what keeps them from loading the bundle."""
        while not self.ready:
            hopeless = self._activity.scorer_restarts >= _START_ATTEMPTS * len(self._keepers)
            for failure in (keeper.start_failure for keeper in self._keepers):
                if failure and (hopeless or isinstance(failure, InputError)):
                    raise failure
            await asyncio.sleep(0.02)

    async def try_loading(self, bundle: Bundle) -> None:
        """Raises if a scorer cannot load it. The others load it with their first batch."""
        try:
            async with asyncio.timeout(self._settings.deadline_seconds):
                await self.until_ready()
            async with asyncio.timeout(LOAD_SECONDS):
                await self._submit(Job(bundle, None, self._settings.deadline_seconds))
        except TimeoutError:
            raise RetryLaterError("no scorer could try the bundle in time") from None

    async def score(self, records: Records, bundle: Bundle) -> ScoredBatch:
        if len(records) == 0:
            return _refusing(records, bundle)
        raw = not records.has_embedding.all()
        size = self._settings.raw_batch_records if raw else _EMBEDDING_BATCH_RECORDS
        return await self._in_parts(records, bundle, math.ceil(len(records) / size), suspect=False)

    def stop(self) -> None:
        self._resizing.cancel()
        for keeper in self._keepers:
            keeper.stop()

    async def _in_parts(
        self, records: Records, bundle: Bundle, parts: int, suspect: bool
    ) -> ScoredBatch:
        if parts == 1:
            return await self._score(records, bundle, suspect)
        splits = np.array_split(np.arange(len(records)), parts)
        calls = (self._score(records.take(rows), bundle, suspect) for rows in splits)
        return ScoredBatch.merge(await asyncio.gather(*calls))

    async def _score(self, records: Records, bundle: Bundle, suspect: bool) -> ScoredBatch:
        for _ in range(_FAILURES_ALONE + (not suspect)):
            # A suspect is a small part of a batch, and finding it must fit in a request's time.
            seconds = self._settings.deadline_seconds / (4 if suspect else 1)
            try:
                outcome = await self._submit(Job(bundle, records, seconds, suspect))
                assert outcome is not None
                return outcome
            except BatchFailedError as error:
                failure, suspect = error, True
            if len(records) > 1:
                parts = min(len(records), _SUSPECT_PARTS)
                return await self._in_parts(records, bundle, parts, suspect=True)
        return _refusing(records, bundle, f"failed whenever it was given this record: {failure}")

    async def _submit(self, job: Job) -> ScoredBatch | None:
        self._jobs.put_nowait(job)
        return await job.outcome

    def _new_keeper(self) -> ScorerSupervisor:
        deadline = self._settings.deadline_seconds
        return ScorerSupervisor(
            self._new_actor, self._serving, self._jobs, deadline, self._activity
        )

    def _new_actor(self) -> Any:
        share = self._share
        return _REMOTE_SCORER.options(
            num_cpus=share.cpus, num_gpus=share.gpus, scheduling_strategy="SPREAD"
        ).remote(self._settings.cpus, self._settings.precision, self._allow_code)

    async def _resize(self) -> None:
        demand, checked = Demand(self._settings.idle_seconds), time.monotonic()
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            now, ready, keepers = time.monotonic(), self.ready, self._keepers
            busy = sum(keeper.take_busy_seconds() for keeper in keepers) / (now - checked)
            waiting = not self._jobs.empty() or self._activity.queued_records > 0
            change, checked = demand.change(busy, waiting, ready, len(keepers) - ready, now), now
            if change > 0 and len(keepers) < self._share.max_scorers:
                keepers.append(self._new_keeper())
            elif change < 0 and len(keepers) > self._settings.min:
                keepers.sort(key=lambda keeper: keeper.status.place is None)
                keepers.pop().stop()


def _refusing(records: Records, bundle: Bundle, detail: str = "") -> ScoredBatch:
    nothing = Scorer(bundle, None).score(records.take(np.zeros(0, int)))
    refusals = [Refusal(position, "scorer", detail) for position in records.positions.tolist()]
    return replace(nothing, refusals=refusals)
