"""What all calls to actors share."""

import asyncio
import os
from typing import Any

import ray
from ray.exceptions import RayTaskError

from cautious_monitor.errors import MonitorError
from cautious_monitor.serving.status import ActorPlace


async def answer(call: "ray.ObjectRef[Any]", deadline_seconds: float | None) -> Any:
    """The call's result. Our own errors come back as they were raised, without Ray's wrapping."""
    try:
        async with asyncio.timeout(deadline_seconds):
            return await call
    except RayTaskError as error:
        if isinstance(error.cause, MonitorError):
            raise error.cause from None
        raise


def current_place() -> ActorPlace:
    return ActorPlace(ray.get_runtime_context().get_node_id(), os.getpid())


def on_node(node_id: str) -> dict[str, str]:
    """A label selector. Unlike a node affinity, it waits for the node and never moves elsewhere."""
    return {"ray.io/node-id": node_id}
