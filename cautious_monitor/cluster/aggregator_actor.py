"""The actor that holds a model's aggregator and evaluator, and the driver's way to call it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Concatenate, cast

import ray
from ray.exceptions import RayActorError, RayError, RayTaskError
from threadpoolctl import threadpool_limits

from cautious_monitor.aggregation.model_state import ModelState
from cautious_monitor.cluster.calls import answer, current_place, on_node
from cautious_monitor.config import ModelSettings
from cautious_monitor.errors import MonitorError, RetryLaterError
from cautious_monitor.serving.backend import Arguments, Result
from cautious_monitor.serving.status import Activity, ActorPlace
from cautious_monitor.storage.store import ModelStore

_RETRY_SECONDS = 0.1
_CLOSING_SECONDS = 5
# Long enough to wait for the journal's lock, and then to read a large journal from a cold disk.
_OPENING_SECONDS = 600


class AggregatorActor:
    def __init__(self, store: ModelStore, settings: ModelSettings, first_version: str) -> None:
        threadpool_limits(1)
        self._arguments = store, settings, first_version
        self._state: ModelState | None = None

    def call(self, method: str, *arguments: object) -> tuple[ActorPlace, object]:
        # Opened here: a constructor that fails would end the actor for good, and hide the reason.
        if self._state is None:
            self._state = ModelState(*self._arguments)
            self._place = current_place()
        return self._place, getattr(self._state, method)(*arguments)


class AggregatorLink:
    """A call that meets a restart is made again: every method of `ModelState` allows that."""

    def __init__(
        self,
        store: ModelStore,
        settings: ModelSettings,
        first_version: str,
        node_id: str,
        activity: Activity,
    ) -> None:
        self._actor: Any = (
            ray.remote(AggregatorActor)
            .options(num_cpus=0, max_restarts=-1, label_selector=on_node(node_id))
            .remote(store, settings, first_version)
        )
        self._deadline_seconds = settings.limits.request_deadline_seconds
        self._activity = activity
        self.place: ActorPlace | None = None

    async def call(
        self,
        method: Callable[Concatenate[ModelState, Arguments], Result],
        *arguments: Arguments.args,
        **_: Arguments.kwargs,
    ) -> Result:
        seconds = self._deadline_seconds if self.place else _OPENING_SECONDS
        try:
            async with asyncio.timeout(seconds):
                while True:
                    try:
                        call = self._actor.call.remote(method.__name__, *arguments)
                        place, result = await answer(call, None)
                        break
                    except RayActorError:
                        await asyncio.sleep(_RETRY_SECONDS)
        except TimeoutError:
            raise RetryLaterError(f"the aggregator did not answer within {seconds:g} s") from None
        except RayTaskError:
            raise  # a bug of ours, which deserves its traceback
        except RayError as error:
            raise RetryLaterError(
                f"Ray could not reach the aggregator: {type(error).__name__}"
            ) from error
        self._activity.aggregator_restarts += self.place not in (None, place)
        self.place = place
        return cast(Result, result)

    async def stop(self) -> None:
        """Closing folds the write-ahead log into the journal, which leaves one file to back up."""
        if self.place is not None:
            with suppress(RayError, MonitorError, TimeoutError):
                await answer(self._actor.call.remote("close"), _CLOSING_SECONDS)
        ray.kill(self._actor)
