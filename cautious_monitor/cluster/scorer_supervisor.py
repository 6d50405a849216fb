"""Keeps one scorer actor alive, and feeds it jobs from its pool's queue."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from cautious_monitor.cluster.calls import answer
from cautious_monitor.errors import DeploymentError, MonitorError
from cautious_monitor.records import Records
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.scored import Scored, ScoredBatch
from cautious_monitor.serving.isolation import BatchFailedError
from cautious_monitor.serving.status import Activity, ScorerStatus
from cautious_monitor.windows.adaptive import AdaptiveTable

_PING_EVERY_SECONDS = 1
LOAD_SECONDS = 1800  # may include the download of a backbone's weights
_MAX_PAUSE_SECONDS = 30

log = logging.getLogger(__name__)


@dataclass
class Job:
    bundle: Bundle
    records: Records | None
    """None only asks that the bundle be loaded."""
    deadline_seconds: float
    suspect: bool = False
    """Whether these records were in a batch that failed."""
    table: AdaptiveTable | None = None
    outcome: asyncio.Future[ScoredBatch | None] = field(default_factory=asyncio.Future)

    def settle(self, result: ScoredBatch | Exception | None) -> None:
        if self.outcome.done():
            return
        if isinstance(result, Exception):
            self.outcome.set_exception(result)
        else:
            self.outcome.set_result(result)


class ScorerSupervisor:
    """A failed actor is replaced, not restarted, since Ray would hand it the same batch again."""

    def __init__(
        self,
        new_actor: Callable[[], Any],
        serving: Callable[[], Bundle],
        jobs: asyncio.Queue[Job],
        deadline_seconds: float,
        activity: Activity,
    ) -> None:
        self._new_actor = new_actor
        self._serving = serving
        self._jobs = jobs
        self._deadline_seconds = deadline_seconds
        self._activity = activity
        self._busy_seconds = 0.0
        self._busy_since: float | None = None
        self._versions: list[str] = []
        self.status = ScorerStatus()
        self.start_failure: MonitorError | None = None
        self._task = asyncio.create_task(self._supervise())

    def stop(self) -> None:
        """A job in hand goes back on the queue."""
        self._task.cancel()

    def take_busy_seconds(self) -> float:
        if self._busy_since is not None:
            self._busy_seconds += (now := time.monotonic()) - self._busy_since
            self._busy_since = now
        seconds, self._busy_seconds = self._busy_seconds, 0.0
        return seconds

    async def _supervise(self) -> None:
        pause = 0.0
        while True:
            actor, self._versions = self._new_actor(), []
            try:
                # No deadline: an actor that waits for room is what tells Ray's autoscaler to grow.
                place = await answer(actor.place.remote(), None)
                await self._load(actor, self._serving())
                self.status.place, self.start_failure, pause = place, None, 0
                while True:
                    await self._take_job(actor)
            except (RayError, MonitorError, TimeoutError) as error:
                log.warning("replacing a scorer: %s", _describe(error))
                if self.status.place is None:
                    self.start_failure = _as_load_failure(error)
                    pause = min(2 * pause + 0.5, _MAX_PAUSE_SECONDS)
                self._activity.scorer_restarts += 1
            finally:
                self.status.place = None
                ray.kill(actor)
            await asyncio.sleep(pause)

    async def _take_job(self, actor: Any) -> None:
        job = None
        with suppress(TimeoutError):
            async with asyncio.timeout(_PING_EVERY_SECONDS):
                job = await self._jobs.get()
        try:
            # A suspect must not take the blame for an actor that was already dead.
            if job is None or job.suspect:
                await answer(actor.place.remote(), self._deadline_seconds)
            if job is not None and not job.outcome.done():
                self._busy_since = time.monotonic()
                await self._run(actor, job)
        finally:
            self._busy_seconds, self._busy_since = self.take_busy_seconds(), None
            if job is not None and not job.outcome.done():
                self._jobs.put_nowait(job)

    async def _run(self, actor: Any, job: Job) -> None:
        try:
            await self._load(actor, job.bundle)
        except (RayError, MonitorError, TimeoutError) as error:
            if job.records is None or isinstance(error, MonitorError):
                job.settle(_as_load_failure(error))
            if isinstance(error, MonitorError):
                return
            raise
        if job.records is None:
            job.settle(None)
            return
        try:
            call = actor.score.remote(job.bundle.version, job.records, job.table)
            result = await answer(call, job.deadline_seconds)
            if not isinstance(result, ScoredBatch):
                result = ScoredBatch(Scored(replace(job.records, inputs=None), *result))
            job.settle(result)
            self.status.records += len(job.records)
        except (RayError, MonitorError, TimeoutError) as error:
            job.settle(BatchFailedError(_describe(error)))
            if not isinstance(error, RayTaskError | MonitorError):
                raise

    async def _load(self, actor: Any, bundle: Bundle) -> None:
        if bundle.version not in self._versions:
            keep = self._versions[-1:]  # batches for the last version may still be queued
            call = actor.load.remote(await asyncio.to_thread(bundle.to_files), keep)
            self.status.device = await answer(call, LOAD_SECONDS)
            self._versions = [*keep, bundle.version]


def _describe(error: Exception) -> str:
    if isinstance(error, MonitorError):
        return str(error)
    if isinstance(error, RayTaskError):
        return f"it raised {error.cause!r}"
    return "it passed its deadline" if isinstance(error, TimeoutError) else "its process died"


def _as_load_failure(error: Exception) -> MonitorError:
    if isinstance(error, MonitorError):
        return error
    return DeploymentError(f"a scorer could not load the bundle: {_describe(error)}")
