"""Runs work that reads a journal in a Ray task, away from the server and the aggregator."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar, cast

import ray
from ray.exceptions import RayError, RayTaskError

from cautious_monitor.cluster.calls import answer, on_node
from cautious_monitor.errors import DeploymentError, OverloadedError

_MAX_WAITING = 32

Result = TypeVar("Result")


def _apply(function: Callable[..., Any], *arguments: object) -> Any:
    return function(*arguments)


class Tasks:
    def __init__(self, node_id: str) -> None:
        options: dict[str, Any] = {"num_cpus": 0, "label_selector": on_node(node_id)}
        self._reused = ray.remote(max_retries=1, **options)(_apply)
        self._fresh = ray.remote(max_retries=0, max_calls=1, **options)(_apply)
        self.reviews = Turns(self, "reviews", at_once=2)
        self.exports = Turns(self, "exports", at_once=1)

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


class Turns:
    """Tasks that requests ask for: a few at a time, behind a bounded queue."""

    def __init__(self, tasks: Tasks, kind: str, at_once: int) -> None:
        self._tasks = tasks
        self._kind = kind
        self._running = asyncio.Semaphore(at_once)
        self._asked = 0

    async def run(
        self, seconds: float, function: Callable[..., Result], *arguments: object
    ) -> Result:
        if self._asked >= _MAX_WAITING:
            raise OverloadedError(f"{_MAX_WAITING} {self._kind} are waiting already")
        self._asked += 1
        try:
            async with self._running:
                return await self._tasks.run_warm(seconds, function, *arguments)
        finally:
            self._asked -= 1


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
