"""One model's scorer actors: spreads batches over them, and grows and shrinks with the load."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace

from cautious_monitor.cluster.scorer_supervisor import LOAD_SECONDS, Job, Recipe, ScorerSupervisor
from cautious_monitor.cluster.sizing import Demand, Shares
from cautious_monitor.config import ScorerSettings
from cautious_monitor.errors import InputError, RetryLaterError
from cautious_monitor.records import Records
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.scored import ScoredBatch
from cautious_monitor.serving.background import repeat, start_task
from cautious_monitor.serving.batcher import BATCH_RECORDS
from cautious_monitor.serving.isolation import score_isolating
from cautious_monitor.serving.status import Activity, ScorerStatus
from cautious_monitor.windows.adaptive import AdaptiveTable

_START_ATTEMPTS = 3
_CHECK_SECONDS = 0.5

log = logging.getLogger(__name__)


class ScorerPool:
    def __init__(
        self,
        serving: Callable[[], Bundle],
        settings: ScorerSettings,
        shares: Shares,
        allow_code: tuple[str, ...],
        activity: Activity,
    ) -> None:
        self._serving = serving
        self._settings = settings
        self._shares = shares
        self._recipe = Recipe(settings, shares.claim(serving(), settings), allow_code)
        self._activity = activity
        self._jobs: asyncio.Queue[Job] = asyncio.Queue()  # bounded by the batcher's lanes
        self._supervisors = [self._new_supervisor() for _ in range(settings.min)]
        self._demand, self._checked_at = Demand(settings.idle_seconds), time.monotonic()
        self._logged_trouble: str | None = None
        name = "the watch on a pool of scorers"
        self._watching = start_task(name, repeat(name, self._check, lambda: _CHECK_SECONDS))

    @property
    def ready(self) -> int:
        return sum(supervisor.status.place is not None for supervisor in self._supervisors)

    @property
    def statuses(self) -> list[ScorerStatus]:
        return [supervisor.status for supervisor in self._supervisors]

    @property
    def trouble(self) -> str | None:
        return None if self.ready else _trouble_of(self._supervisors)

    async def load(self, bundle: Bundle) -> None:
        """One scorer tries it. The others load it with their first batch."""
        recipe = replace(self._recipe, share=self._shares.claim(bundle, self._settings))
        if bundle is self._serving():  # a scorer that starts loads it, however long that takes
            if recipe.share.gpus > self._recipe.share.gpus:
                self._replace_all(recipe)
            await _until_ready(lambda: self._supervisors)
        elif recipe.share.gpus > self._recipe.share.gpus or self.trouble:
            return await self._load_in_new_scorer(bundle, recipe)
        try:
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
        self._watching.cancel()
        for supervisor in self._supervisors:
            supervisor.stop()

    async def _load_in_new_scorer(self, bundle: Bundle, recipe: Recipe) -> None:
        """For a bundle that needs a GPU, or that is to replace one that no scorer can load.

        The present scorers stay until the new one is ready.
        """
        trial = ScorerSupervisor(recipe, lambda: bundle, self._jobs, self._activity)
        try:
            await _until_ready(lambda: [trial], self._settings.deadline_seconds)
        except BaseException:
            trial.stop()
            raise
        trial.serving = self._serving
        self._replace_all(recipe, trial)

    def _replace_all(self, recipe: Recipe, *kept: ScorerSupervisor) -> None:
        for supervisor in self._supervisors:
            supervisor.stop()
        self._recipe = recipe
        new = (self._new_supervisor() for _ in range(self._settings.min - len(kept)))
        self._supervisors = [*kept, *new]

    async def _submit(self, job: Job) -> ScoredBatch | None:
        self._jobs.put_nowait(job)
        self._turn_away_if_in_trouble()
        return await job.outcome

    def _new_supervisor(self) -> ScorerSupervisor:
        return ScorerSupervisor(self._recipe, self._serving, self._jobs, self._activity)

    async def _check(self) -> None:
        self._turn_away_if_in_trouble()
        if (trouble := self.trouble) and trouble != self._logged_trouble:
            log.warning("%r cannot score: %s", self._serving().name, trouble)
        self._logged_trouble = trouble
        share = self._shares.claim(self._serving(), self._settings)
        if self._recipe.share.gpus and share != self._recipe.share:  # another model needs GPUs too
            self._replace_all(replace(self._recipe, share=share))
        self._resize()

    def _turn_away_if_in_trouble(self) -> None:
        """Jobs wait for a scorer that is being replaced, but not for one that cannot start."""
        while (trouble := self.trouble) and not self._jobs.empty():
            self._jobs.get_nowait().settle(RetryLaterError(trouble))

    def _resize(self) -> None:
        now, ready, supervisors = time.monotonic(), self.ready, self._supervisors
        busy_seconds = sum(supervisor.take_busy_seconds() for supervisor in supervisors)
        busy, self._checked_at = busy_seconds / (now - self._checked_at), now
        waiting = not self._jobs.empty() or self._activity.queued_records > 0
        change = self._demand.change(busy, waiting, ready, len(supervisors) - ready, now)
        if change > 0 and len(supervisors) < self._recipe.share.max_scorers:
            supervisors.append(self._new_supervisor())
        elif change < 0 and len(supervisors) > self._settings.min:
            supervisors.sort(key=lambda supervisor: supervisor.status.place is None)
            supervisors.pop().stop()


async def _until_ready(
    current: Callable[[], list[ScorerSupervisor]], max_wait_seconds: float = math.inf
) -> None:
    """Returns once one is warm, or raises what keeps them from it.

    `max_wait_seconds` limits the wait for room on the cluster, and not the time to load.
    """
    began = time.monotonic()
    while not any(supervisor.status.place for supervisor in current()):
        hopeless = all(supervisor.failed_starts >= _START_ATTEMPTS for supervisor in current())
        for supervisor in current():
            failure = supervisor.start_failure
            if failure and (hopeless or isinstance(failure, InputError)):
                raise failure.with_traceback(None)
            if supervisor.waits_for and time.monotonic() - began > max_wait_seconds:
                raise RetryLaterError(_trouble_of([supervisor]))
        await asyncio.sleep(0.02)


def _trouble_of(supervisors: list[ScorerSupervisor]) -> str | None:
    for supervisor in supervisors:
        if supervisor.waits_for:
            return f"its scorer waits for {supervisor.waits_for}"
        if supervisor.start_failure:
            return f"no scorer works: {supervisor.start_failure}"
    return None
