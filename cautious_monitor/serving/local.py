"""The local back end: plain calls in the caller's thread. None of its coroutines ever suspends."""

import os
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, cast

from cautious_monitor.aggregation.model_state import ModelState
from cautious_monitor.backbones import BackboneOptions
from cautious_monitor.config import ModelSettings
from cautious_monitor.records import Records
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.scored import ScoredBatch
from cautious_monitor.serving.backend import Arguments, Result
from cautious_monitor.serving.isolation import BatchFailedError, score_isolating
from cautious_monitor.serving.scorer import LoadedScorers
from cautious_monitor.serving.status import Activity, ActorPlace, ScorerStatus
from cautious_monitor.storage.store import ModelStore
from cautious_monitor.windows.adaptive import AdaptiveTable


def finish(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Runs a call to a pipeline on this back end.

    It uses no event loop, and so also works where one is already running, as in a notebook.
    """
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return cast(Result, finished.value)
    coroutine.close()
    raise RuntimeError("a call on the local back end waited for an event loop")


class LocalBackend:
    def __init__(self, allow_code: tuple[str, ...] = ()) -> None:
        self._allow_code = allow_code
        self.jobs = LocalJobs()

    def scorers(
        self, serving: Callable[[], Bundle], settings: ModelSettings, activity: Activity
    ) -> "LocalScorers":
        precision = settings.scorers.precision
        return LocalScorers(BackboneOptions(precision=precision, allow_code=self._allow_code))

    def aggregation(
        self, store: ModelStore, settings: ModelSettings, first_version: str, activity: Activity
    ) -> "LocalAggregation":
        return LocalAggregation(ModelState(store, settings, first_version))


class LocalScorers:
    def __init__(self, options: BackboneOptions) -> None:
        self._loaded = LoadedScorers(options)
        self._status = ScorerStatus()
        self.statuses = [self._status]

    @property
    def ready(self) -> int:
        return int(self._status.place is not None)

    async def load(self, bundle: Bundle) -> None:
        if bundle.version not in self._loaded.by_version:
            self._status.device = self._loaded.load(bundle, list(self._loaded.by_version)[-1:])
            self._status.place = _here()

    async def score(
        self, records: Records, bundle: Bundle, table: AdaptiveTable | None
    ) -> ScoredBatch:
        async def attempt(part: Records, suspect: bool) -> ScoredBatch:
            try:
                batch = self._loaded.by_version[bundle.version].score(part, table)
            except Exception as error:
                raise BatchFailedError(f"it raised {error!r}") from error
            self._status.records += len(part)
            return batch

        await self.load(bundle)
        return await score_isolating(attempt, records, bundle)

    def stop(self) -> None:
        self._status.place = None


class LocalAggregation:
    def __init__(self, state: ModelState) -> None:
        self._state = state
        self.place = _here()

    async def call(
        self,
        method: Callable[Concatenate[ModelState, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        return method(self._state, *arguments, **keywords)

    async def stop(self) -> None:
        self._state.close()


class LocalJobs:
    """A plain call cannot be cut short, so deadlines do not apply."""

    async def run(
        self,
        seconds: float,
        function: Callable[..., Result],
        *arguments: object,
        large: bool = False,
    ) -> Result:
        return function(*arguments)

    async def run_here(self, function: Callable[..., Result], *arguments: object) -> Result:
        return function(*arguments)


def _here() -> ActorPlace:
    return ActorPlace("local", os.getpid())
