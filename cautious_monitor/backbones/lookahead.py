"""Prepares inputs in a backbone's own process, one chunk ahead of the network."""

import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import pyarrow as pa

from cautious_monitor.backbones.prepared import PreparedInputs, Preparer


class Lookahead:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._pools: dict[int, ThreadPoolExecutor] = {}
        self._lock = threading.Lock()
        self.seconds = 0.0
        """Spent preparing, summed over the threads."""

    @property
    def _pool(self) -> ThreadPoolExecutor:
        """By process, since a fork keeps a pool and loses its threads."""
        if (process := os.getpid()) not in self._pools:
            self._pools.setdefault(process, ThreadPoolExecutor(self._threads, "prepare"))
        return self._pools[process]

    def chunks(self, preparer: Preparer, inputs: pa.Array, size: int) -> Iterator[PreparedInputs]:
        """Each covers the next `size` inputs, which the threads divide among them."""

        def submit(chunk: pa.Array) -> list[Future[PreparedInputs]]:
            share = max(1, -(-len(chunk) // self._threads))
            pieces = (chunk[start : start + share] for start in range(0, len(chunk), share))
            return [self._pool.submit(self._prepare, preparer, piece) for piece in pieces]

        if len(inputs) == 1:  # there is nothing to overlap, so spare it the wait for a thread
            yield self._prepare(preparer, inputs)
            return
        upcoming = submit(inputs[:size])
        for start in range(size, len(inputs) + size, size):
            current, upcoming = upcoming, submit(inputs[start : start + size])
            yield PreparedInputs.concatenate([piece.result() for piece in current])

    @contextmanager
    def timed(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        with self._lock:
            self.seconds += time.perf_counter() - started

    def _prepare(self, preparer: Preparer, inputs: pa.Array) -> PreparedInputs:
        with self.timed():
            return preparer.prepare(inputs)
