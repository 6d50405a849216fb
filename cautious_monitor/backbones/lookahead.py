"""Prepares inputs in a backbone's own process, one chunk ahead of the network."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa

from cautious_monitor.backbones.prepared import PreparedInputs, Preparer


class Lookahead:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads, "prepare")
        self._lock = threading.Lock()
        self.seconds = 0.0
        """Spent preparing, summed over the threads."""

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

    def _prepare(self, preparer: Preparer, inputs: pa.Array) -> PreparedInputs:
        started = time.perf_counter()
        prepared = preparer.prepare(inputs)
        with self._lock:
            self.seconds += time.perf_counter() - started
        return prepared
