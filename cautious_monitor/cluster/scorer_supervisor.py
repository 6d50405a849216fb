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

from cautious_monitor.cluster.calls import answer_within
from cautious_monitor.cluster.scorer_actor import ScorerActor
from cautious_monitor.cluster.sizing import Share, check_device
from cautious_monitor.config import ScorerSettings
from cautious_monitor.errors import DeploymentError, MonitorError, RetryLaterError
from cautious_monitor.records import Records
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.scored import Scored, ScoredBatch
from cautious_monitor.serving.background import start_task
from cautious_monitor.serving.isolation import BatchFailedError, describe
from cautious_monitor.serving.status import Activity, ScorerStatus
from cautious_monitor.windows.adaptive import AdaptiveTable

_PING_EVERY_SECONDS = 1
LOAD_SECONDS = 1800  # may include the download of a backbone's weights
_MAX_PAUSE_SECONDS = 15
_MAX_PING_SECONDS = 20
_NO_ROOM_SECONDS = 10
# Then it is asked for afresh, in case its process hangs. One is always pending, for the autoscaler.
_PLACING_SECONDS = 60
# Made once, since Ray stores each such class for the life of the cluster.
_REMOTE_SCORER: Any = ray.remote(ScorerActor)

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


@dataclass(frozen=True)
class Recipe:
    """How a pool's scorers are made."""

    settings: ScorerSettings
    share: Share
    allow_code: tuple[str, ...]

    def new_actor(self) -> Any:
        return _REMOTE_SCORER.options(
            num_cpus=self.share.cpus, num_gpus=self.share.gpus, scheduling_strategy="SPREAD"
        ).remote(self.settings.cpus, self.settings.precision, self.allow_code)


class ScorerSupervisor:
    """A failed actor is replaced, not restarted, since Ray would hand it the same batch again."""

    def __init__(
        self,
        recipe: Recipe,
        serving: Callable[[], Bundle],
        jobs: asyncio.Queue[Job],
        activity: Activity,
    ) -> None:
        self._recipe = recipe
        self.serving = serving
        self._jobs = jobs
        self._deadline_seconds = recipe.settings.deadline_seconds
        self._activity = activity
        self._busy_seconds = 0.0
        self._busy_since: float | None = None
        self._unplaced_since: float | None = None
        self._first_load_seconds: float = LOAD_SECONDS
        self._versions: list[str] = []
        self.status = ScorerStatus()
        self.start_failure: MonitorError | None = None
        self.failed_starts = 0
        """In a row."""
        self._task = start_task("a scorer's supervisor", self._supervise())

    @property
    def waits_for(self) -> str | None:
        """What the cluster has had no room for, for longer than a process takes to start."""
        share, since = self._recipe.share, self._unplaced_since
        if since is None or time.monotonic() - since < _NO_ROOM_SECONDS:
            return None
        if share.gpus:
            return f"a free GPU (a scorer needs {share.gpus:g})"
        return f"a free CPU (a scorer needs {share.cpus:g})" if share.cpus else None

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
            try:
                await self._keep_one_actor()
            except Exception as error:
                foreseen = isinstance(error, RayError | MonitorError | TimeoutError)
                name, cause = self.serving().name, _describe(error)
                log.warning("replacing a scorer of %r: %s", name, cause, exc_info=not foreseen)
                self._activity.scorer_restarts += 1
                if self.status.place is None:
                    self.start_failure = _as_load_failure(error)
                    self.failed_starts += 1
            finally:
                self.status.place = None
            pause = min(2 * pause + 0.5, _MAX_PAUSE_SECONDS) if self.failed_starts else 0
            await asyncio.sleep(pause)

    async def _keep_one_actor(self) -> None:
        """Raises once the actor has failed, and returns if it found no place."""
        actor, self._versions = self._recipe.new_actor(), []
        self._unplaced_since = self._unplaced_since or time.monotonic()
        try:
            try:
                place = await answer_within(actor.place.remote(), _PLACING_SECONDS)
            except TimeoutError:
                return
            self._unplaced_since = None
            await self._load_first(actor)
            self.status.place, self.start_failure, self.failed_starts = place, None, 0
            while True:
                await self._take_job(actor)
        finally:
            ray.kill(actor)

    async def _load_first(self, actor: Any) -> None:
        """Once a load is known to be quick, a slow one has probably hung."""
        began = time.monotonic()
        try:
            await self._load(actor, self.serving(), self._first_load_seconds)
        except TimeoutError:
            self._first_load_seconds = min(2 * self._first_load_seconds, LOAD_SECONDS)
            raise
        self._first_load_seconds = max(self._deadline_seconds, 4 * (time.monotonic() - began))

    async def _take_job(self, actor: Any) -> None:
        job = None
        with suppress(TimeoutError):
            async with asyncio.timeout(_PING_EVERY_SECONDS):
                job = await self._jobs.get()
        try:
            if job is None:
                seconds = min(self._deadline_seconds, _MAX_PING_SECONDS)
                await answer_within(actor.place.remote(), seconds)
            elif not job.outcome.done():
                self._busy_since = time.monotonic()
                await self._run(actor, job)
        finally:
            self._busy_seconds, self._busy_since = self.take_busy_seconds(), None
            if job is not None and not job.outcome.done():
                self._jobs.put_nowait(job)

    async def _run(self, actor: Any, job: Job) -> None:
        try:
            await self._load(actor, job.bundle, LOAD_SECONDS)
        except Exception as error:
            if job.records is None:
                job.settle(_as_load_failure(error))
                if isinstance(error, MonitorError):  # the scorer still has what it had
                    return
            elif isinstance(error, MonitorError):  # an InputError would blame the records
                job.settle(RetryLaterError(str(error)))
            raise
        if job.records is None:
            job.settle(None)
        else:
            await self._score(actor, job, job.records)

    async def _score(self, actor: Any, job: Job, records: Records) -> None:
        version = job.bundle.version
        if job.suspect:  # it must not take the blame for an actor that was already broken
            await answer_within(actor.check.remote(version), self._deadline_seconds)
        try:
            call = actor.score.remote(version, records, job.table)
            result = await answer_within(call, job.deadline_seconds)
        except Exception as error:
            job.settle(BatchFailedError(_describe(error)))
            if not isinstance(error, RayTaskError | MonitorError):
                raise
            # A CUDA error breaks its process for good.
            await answer_within(actor.check.remote(version), self._deadline_seconds)
            return
        if not isinstance(result, ScoredBatch):
            result = ScoredBatch(Scored(replace(records, inputs=None), *result))
        job.settle(result)
        self.status.records += len(records)

    async def _load(self, actor: Any, bundle: Bundle, seconds: float) -> None:
        if bundle.version not in self._versions:
            keep = self._versions = self._versions[-1:]  # its batches may still be queued
            call = actor.load.remote(await asyncio.to_thread(bundle.to_files), keep)
            device = await answer_within(call, seconds)
            check_device(device, bundle, self._recipe.share, self._recipe.settings)
            self.status.device, self._versions = device, [*keep, bundle.version]


def _describe(error: Exception) -> str:
    if isinstance(error, RayTaskError):
        return describe(error.cause)
    if isinstance(error, RayError):
        return "its process died"
    return "it passed its deadline" if isinstance(error, TimeoutError) else describe(error)


def _as_load_failure(error: Exception) -> MonitorError:
    if isinstance(error, MonitorError):
        return error
    return DeploymentError(f"a scorer could not load the bundle: {_describe(error)}")
