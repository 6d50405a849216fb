"""Runs work that reads a journal in a Ray task, away from the server and the aggregator."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar, cast

import ray
from ray.exceptions import RayError, RayTaskError

from cautious_monitor.cluster.calls import answer, on_node
from cautious_monitor.errors import DeploymentError, OverloadedError

_RUNNING_LOOK_UPS = 2
_MAX_LOOK_UPS = 32

Result = TypeVar("Result")


def _apply(function: Callable[..., Any], *arguments: object) -> Any:
    return function(*arguments)


class Tasks:
    def __init__(self, node_id: str) -> None:
        options: dict[str, Any] = {"num_cpus": 0, "label_selector": on_node(node_id)}
        self._reused = ray.remote(max_retries=1, **options)(_apply)
        self._fresh = ray.remote(max_retries=0, max_calls=1, **options)(_apply)
        self._turns = asyncio.Semaphore(_RUNNING_LOOK_UPS)
        self._look_ups = 0

    async def look_up(
        self, seconds: float, function: Callable[..., Result], *arguments: object
    ) -> Result:
        """For what requests ask: a few at a time, behind a bounded queue."""
        if self._look_ups >= _MAX_LOOK_UPS:
            raise OverloadedError(f"{_MAX_LOOK_UPS} reviews and exports are waiting already")
        self._look_ups += 1
        try:
            async with self._turns:
                return await self.run_warm(seconds, function, *arguments)
        finally:
            self._look_ups -= 1

    async def run_warm(
        self, seconds: float, function: Callable[..., Result], *arguments: object
    ) -> Result:
        """In a process that Ray keeps for the next task."""
        return cast(Result, await _finish(self._reused.remote(function, *arguments), seconds))

    async def run_fresh(
        self, seconds: float, function: Callable[..., Result], *arguments: object
    ) -> Result:
        """In a process that then ends, and so gives its memory back."""
        return cast(Result, await _finish(self._fresh.remote(function, *arguments), seconds))


async def _finish(call: "ray.ObjectRef[Any]", seconds: float) -> Any:
    try:
        return await answer(call, seconds)
    except RayTaskError as error:
        raise DeploymentError(f"the task raised {error.cause!r}") from error
    except RayError as error:
        raise DeploymentError("the task's process died") from error
    except TimeoutError:
        ray.cancel(call, force=True)
        raise DeploymentError(f"the task did not end within {seconds:g} s") from None
    except asyncio.CancelledError:
        ray.cancel(call, force=True)
        raise
