"""The actor that holds models' aggregators and evaluators, and the driver's handle on it."""

import asyncio
import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError
from threadpoolctl import threadpool_limits

from cautious_monitor.aggregation.crowd_search import Searching
from cautious_monitor.aggregation.model_state import ModelState
from cautious_monitor.cluster.calls import (
    answer_within,
    current_place,
    die_with_raylet,
    on_node,
)
from cautious_monitor.cluster.heaps import give_back_large_blocks
from cautious_monitor.config import ModelSettings
from cautious_monitor.serving.status import ActorPlace
from cautious_monitor.storage.store import ModelStore

MAX_MODELS = 50
"""In one actor. It bounds the open files, and how many journals a crash has to open again."""
# The search for crowds holds twice a bundle's size, and a quiet model searches minutes apart.
_POOL_SECONDS, _SEARCHES_AT_ONCE = 3, 2
_POOL_PAYLOAD_BYTES = 128 << 20
# A small batch gives up the GIL hundreds of times, and may wait this long for it after each.
_SWITCH_SECONDS = 0.0005


class AggregatorActor:
    """A shared one has a thread for each model, so a slow journal holds up only its own calls.

    It must then be sent one call at a time for each model.
    """

    def __init__(self, is_shared: bool) -> None:
        die_with_raylet()
        threadpool_limits(1)
        gc.freeze()  # or each collection walks all that was imported
        if is_shared:
            give_back_large_blocks()
            sys.setswitchinterval(_SWITCH_SECONDS)
        self._is_shared = is_shared
        self._threads = ThreadPoolExecutor(_SEARCHES_AT_ONCE, "crowds")
        self._states: dict[int, ModelState] = {}

    def ping(self, key: int | None = None) -> None:
        pass

    def open(
        self, key: int, store: ModelStore, settings: ModelSettings, first_version: str
    ) -> ActorPlace:
        if key not in self._states:
            can_read_again = settings.journal.max_payload_bytes >= _POOL_PAYLOAD_BYTES
            seconds = _POOL_SECONDS if self._is_shared and can_read_again else None
            threads = self._threads if self._is_shared else None
            searching = Searching(in_thread=True, pool_seconds=seconds, threads=threads)
            self._states[key] = ModelState(store, settings, first_version, searching=searching)
        return current_place()

    def call(self, key: int, method: str, *arguments: object) -> object:
        return getattr(self._states[key], method)(*arguments)

    def close(self, key: int) -> None:
        if key in self._states:
            self._states.pop(key).close()
            gc.collect()  # its parts refer to each other


# Made once, since Ray stores each such class for the life of the cluster.
_REMOTE_AGGREGATOR: Any = ray.remote(AggregatorActor)


class AggregatorHost:
    """One actor at a time, which lasts until the last model has left it."""

    def __init__(self, node_id: str, is_shared: bool) -> None:
        self.is_shared = is_shared
        self.keys: set[int] = set()
        """Of the models that are on it, or on their way to it."""
        self.is_stuck = False
        """Whether a call hangs in it. It then takes no more models, and the others leave."""
        self.opening = asyncio.Lock()
        self._options = _REMOTE_AGGREGATOR.options(
            num_cpus=0,
            max_concurrency=MAX_MODELS + 1 if is_shared else 1,
            label_selector=on_node(node_id),
        )
        self.actor = self._options.remote(is_shared)

    @property
    def has_room(self) -> bool:
        return self.is_shared and not self.is_stuck and 0 < len(self.keys) < MAX_MODELS

    def leave(self, key: int) -> None:
        self.keys.discard(key)
        if not self.keys:
            ray.kill(self.actor)

    def replace(self, actor: Any) -> None:
        """Unless that has been done already. The calls that it had then fail."""
        if actor is self.actor and self.keys:
            ray.kill(actor)
            self.actor = self._options.remote(self.is_shared)

    async def answers_within(self, seconds: float) -> bool:
        with suppress(TimeoutError, RayError):
            await answer_within(self.actor.ping.remote(), seconds)
            return True
        return False
