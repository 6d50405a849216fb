"""The actor that holds a model's aggregator and evaluator, and the driver's way to call it."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Concatenate, cast

import ray
from ray.exceptions import RayActorError, RayError, RayTaskError
from threadpoolctl import threadpool_limits

from cautious_monitor.aggregation.crowd_search import Searching
from cautious_monitor.aggregation.model_state import ModelState
from cautious_monitor.cluster.calls import (
    answer,
    answer_within,
    current_place,
    die_with_raylet,
    on_node,
    using_object_store,
)
from cautious_monitor.config import ModelSettings
from cautious_monitor.errors import MonitorError, RetryLaterError
from cautious_monitor.serving.backend import Arguments, Result
from cautious_monitor.serving.background import repeat, start_task
from cautious_monitor.serving.clocks import running_timeout
from cautious_monitor.serving.status import Activity, ActorPlace
from cautious_monitor.storage.store import ModelStore

_RETRY_SECONDS = 0.1
_CLOSING_SECONDS = 3
# Long enough to wait for the journal's lock, and then to read a large journal from a cold disk.
_OPENING_SECONDS = 600
_MIN_REOPENING_SECONDS = 30

log = logging.getLogger(__name__)


class AggregatorActor:
    def __init__(self, store: ModelStore, settings: ModelSettings, first_version: str) -> None:
        die_with_raylet()
        threadpool_limits(1)
        self._arguments = store, settings, first_version
        self._state: ModelState | None = None

    def ping(self) -> None:
        """Answers once the calls before it have."""

    def call(self, method: str, *arguments: object) -> tuple[ActorPlace, object]:
        # Opened here: a constructor that fails would end the actor for good, and hide the reason.
        if self._state is None:
            self._state = ModelState(*self._arguments, searching=Searching(in_thread=True))
            self._place = current_place()
        return self._place, getattr(self._state, method)(*arguments)


class AggregatorLink:
    """Ray restarts an actor that dies, and this replaces one that hangs.

    A call that meets either is made again: every method of `ModelState` allows that.
    """

    def __init__(
        self,
        store: ModelStore,
        settings: ModelSettings,
        first_version: str,
        node_id: str,
        activity: Activity,
    ) -> None:
        options = {"num_cpus": 0, "max_restarts": -1, "label_selector": on_node(node_id)}
        remote: Any = ray.remote(AggregatorActor)
        self._new_actor = partial(remote.options(**options).remote, store, settings, first_version)
        self._actor = self._new_actor()
        self._limits = settings.limits
        self._activity = activity
        self.place: ActorPlace | None = None
        name, pause = "the watch on an aggregator", self._limits.aggregator_deadline_seconds / 10
        self._watching = start_task(name, repeat(name, self._replace_if_hung, lambda: pause))

    async def call(
        self,
        method: Callable[Concatenate[ModelState, Arguments], Result],
        *arguments: Arguments.args,
        **_: Arguments.kwargs,
    ) -> Result:
        seconds = self._limits.request_deadline_seconds if self.place else _OPENING_SECONDS
        try:
            async with asyncio.timeout(seconds):
                with using_object_store():
                    place, result = await self._ask("call", method.__name__, *arguments)
        except TimeoutError:
            raise RetryLaterError(f"the aggregator did not answer within {seconds:g} s") from None
        except RayTaskError:
            raise  # a bug of ours, which deserves its traceback
        except RayError as error:
            raise RetryLaterError(
                f"Ray could not reach the aggregator: {type(error).__name__}"
            ) from error
        self._activity.restarts["aggregator"] += self.place not in (None, place)
        self.place = place
        return cast(Result, result)

    async def stop(self) -> None:
        """Closing folds the write-ahead log into the journal, which leaves one file to back up."""
        self._watching.cancel()
        if self.place is not None:
            with suppress(RayError, MonitorError, TimeoutError):
                await answer_within(self._actor.call.remote("close"), _CLOSING_SECONDS)
        ray.kill(self._actor)

    async def _ask(self, method: str, *arguments: object) -> Any:
        while True:
            try:
                return await answer(getattr(self._actor, method).remote(*arguments))
            except RayActorError:
                await asyncio.sleep(_RETRY_SECONDS)

    async def _replace_if_hung(self) -> None:
        """Each replacement gets twice the time, in case the work is only slow."""
        seconds = self._limits.aggregator_deadline_seconds if self.place else _OPENING_SECONDS
        while not await self._answers_within(seconds):
            log.warning("replacing an aggregator: it did not answer within %g s", seconds)
            ray.kill(self._actor)
            self._actor, seconds = self._new_actor(), max(2 * seconds, _MIN_REOPENING_SECONDS)

    async def _answers_within(self, seconds: float) -> bool:
        try:
            async with running_timeout(seconds):
                await self._ask("ping")
        except TimeoutError:
            return False
        return True
