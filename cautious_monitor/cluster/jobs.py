"""Runs work that reads a journal in a Ray task, away from the server and the aggregator."""

import asyncio
from collections.abc import Callable
from typing import Any, cast

import ray
from ray.exceptions import RayError, RayTaskError

from cautious_monitor.cluster.calls import answer_within, die_with_raylet, on_node
from cautious_monitor.errors import DeploymentError
from cautious_monitor.serving.backend import Result


def _apply(function: Callable[..., Any], *arguments: object) -> Any:
    die_with_raylet()
    return function(*arguments)


class RayJobs:
    def __init__(self, node_id: str) -> None:
        options: dict[str, Any] = {"num_cpus": 0, "label_selector": on_node(node_id)}
        self._in_kept_process = ray.remote(max_retries=1, **options)(_apply)
        self._in_own_process = ray.remote(max_retries=0, max_calls=1, **options)(_apply)

    async def run(
        self,
        seconds: float,
        function: Callable[..., Result],
        *arguments: object,
        large: bool = False,
    ) -> Result:
        task = self._in_own_process if large else self._in_kept_process
        return cast(Result, await _finish(task.remote(function, *arguments), seconds))

    async def run_here(self, function: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.to_thread(function, *arguments)


async def _finish(call: "ray.ObjectRef[Any]", seconds: float) -> Any:
    try:
        return await answer_within(call, seconds)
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
