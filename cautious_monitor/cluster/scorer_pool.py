"""One model's scorer actors: spreads batches over them, and grows and shrinks with the load."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any

import ray

from cautious_monitor.cluster.scorer_actor import ScorerActor
from cautious_monitor.cluster.scorer_supervisor import (
    LOAD_SECONDS,
    Job,
    ScorerSupervisor,
)
from cautious_monitor.cluster.sizing import Demand, Share
from cautious_monitor.config import ScorerSettings
from cautious_monitor.errors import InputError, RetryLaterError
from cautious_monitor.records import Records
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.scored import ScoredBatch
from cautious_monitor.serving.batcher import BATCH_RECORDS
from cautious_monitor.serving.isolation import score_isolating
from cautious_monitor.serving.status import Activity, ScorerStatus
from cautious_monitor.windows.adaptive import AdaptiveTable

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
        self._supervisors = [self._new_supervisor() for _ in range(settings.min)]
        self._resizing = asyncio.create_task(self._resize())

    @property
    def ready(self) -> int:
        return sum(supervisor.status.place is not None for supervisor in self._supervisors)

    @property
    def statuses(self) -> list[ScorerStatus]:
        return [supervisor.status for supervisor in self._supervisors]

    async def load(self, bundle: Bundle) -> None:
        """One scorer tries it. The others load it with their first batch."""
        if bundle is self._serving():  # each is loading it already, however long that takes
            return await self._until_ready()
        try:
            async with asyncio.timeout(self._settings.deadline_seconds):
                await self._until_ready()
            async with asyncio.timeout(LOAD_SECONDS):
                await self._submit(Job(bundle, None, self._settings.deadline_seconds))
        except TimeoutError:
            raise RetryLaterError("no scorer could try the bundle in time") from None

    async def score(
        self, records: Records, bundle: Bundle, table: AdaptiveTable | None
    ) -> ScoredBatch:
        async def attempt(part: Records, suspect: bool) -> ScoredBatch:
            # A suspect is a small part of a batch, and finding it must fit in a request's time.
            seconds = self._settings.deadline_seconds / (4 if suspect else 1)
            batch = await self._submit(Job(bundle, part, seconds, suspect, table))
            assert batch is not None
            return batch

        size = BATCH_RECORDS if records.has_embedding.all() else self._settings.raw_batch_records
        parts = records.split(math.ceil(len(records) / size))
        if len(parts) == 1:
            return await score_isolating(attempt, records, bundle)
        calls = (score_isolating(attempt, part, bundle) for part in parts)
        return ScoredBatch.merge(await asyncio.gather(*calls))

    def stop(self) -> None:
        self._resizing.cancel()
        for supervisor in self._supervisors:
            supervisor.stop()

    async def _until_ready(self) -> None:
        """Returns once a scorer is warm, or raises what keeps them from loading the bundle."""
        while not self.ready:
            hopeless = self._activity.scorer_restarts >= _START_ATTEMPTS * len(self._supervisors)
            for failure in (supervisor.start_failure for supervisor in self._supervisors):
                if failure and (hopeless or isinstance(failure, InputError)):
                    raise failure
            await asyncio.sleep(0.02)

    async def _submit(self, job: Job) -> ScoredBatch | None:
        self._jobs.put_nowait(job)
        return await job.outcome

    def _new_supervisor(self) -> ScorerSupervisor:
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
            now, ready, supervisors = time.monotonic(), self.ready, self._supervisors
            busy = sum(supervisor.take_busy_seconds() for supervisor in supervisors) / (
                now - checked
            )
            waiting = not self._jobs.empty() or self._activity.queued_records > 0
            change, checked = (
                demand.change(busy, waiting, ready, len(supervisors) - ready, now),
                now,
            )
            if change > 0 and len(supervisors) < self._share.max_scorers:
                supervisors.append(self._new_supervisor())
            elif change < 0 and len(supervisors) > self._settings.min:
                supervisors.sort(key=lambda supervisor: supervisor.status.place is None)
                supervisors.pop().stop()
