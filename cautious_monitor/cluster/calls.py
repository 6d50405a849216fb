"""What all calls to actors share."""

import ctypes
import os
import signal
import sys
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.exceptions import (
    ObjectLostError,
    ObjectStoreFullError,
    OutOfDiskError,
    RayError,
    RayTaskError,
)

from cautious_monitor.errors import MonitorError, RetryLaterError
from cautious_monitor.serving.clocks import running_timeout
from cautious_monitor.serving.status import ActorPlace

_PR_SET_PDEATHSIG = 1  # from linux/prctl.h


class ObjectStoreError(RetryLaterError):
    """Ray could not hold a batch, or has lost it. Neither a record nor an actor is at fault."""


@contextmanager
def using_object_store() -> Iterator[None]:
    """Put it around both the making of a call and the wait for its answer."""
    try:
        yield
    except RayError as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        if isinstance(cause, ObjectLostError):
            raise ObjectStoreError("the node that held the records was lost") from error
        if isinstance(cause, ObjectStoreFullError | OutOfDiskError):
            raise ObjectStoreError(
                "Ray's object store is full, and the disk of its temporary folder is over 95% full"
            ) from error
        raise


async def answer(call: Awaitable[Any]) -> Any:
    """The call's result. Our own errors come back as they were raised, without Ray's wrapping."""
    try:
        return await call
    except RayTaskError as error:
        if isinstance(error.cause, MonitorError):
            raise error.cause from None
        raise


async def answer_within(call: "ray.ObjectRef[Any]", seconds: float) -> Any:
    async with running_timeout(seconds):
        return await answer(call)


def die_with_raylet() -> None:
    """Ray's workers leave by themselves, but a stopped one would stay, and keep its locks."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def current_place() -> ActorPlace:
    return ActorPlace(ray.get_runtime_context().get_node_id(), os.getpid())


def on_node(node_id: str) -> dict[str, str]:
    """A label selector. Unlike a node affinity, it waits for the node and never moves elsewhere."""
    return {"ray.io/node-id": node_id}
