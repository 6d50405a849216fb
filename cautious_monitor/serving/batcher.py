"""Batching with no timer: what queued while the last batch ran becomes the next one."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import pyarrow as pa

from cautious_monitor.records import Rows
from cautious_monitor.serving.results import result_dicts
from cautious_monitor.serving.status import Activity

BATCH_RECORDS = 1024
"""Requests are joined up to this size. A larger request is a batch by itself."""


@dataclass(eq=False)
class _Request:
    rows: Rows
    arrived: float = field(default_factory=time.perf_counter)
    results: asyncio.Future[Rows] = field(default_factory=asyncio.Future)


class Batcher:
    """`process` gives one result per row. `lanes` says how many batches may be under way."""

    def __init__(
        self,
        process: Callable[[Rows], Awaitable[pa.Table]],
        lanes: Callable[[], int],
        activity: Activity,
    ) -> None:
        self._process = process
        self._lanes = lanes
        self._activity = activity
        self._queue: deque[_Request] = deque()
        self._running: set[asyncio.Task[None]] = set()

    async def submit(self, rows: Rows) -> Rows:
        """A table of results for a table, and a list for a list."""
        self._queue.append(request := _Request(rows))
        self._activity.queued_records += len(rows)
        if len(self._queue) == 1:
            # Not at once: requests that arrived together are still being read.
            asyncio.get_running_loop().call_soon(self._dispatch)
        try:
            return await request.results
        except asyncio.CancelledError:
            if request in self._queue:
                self._queue.remove(request)
                self._activity.queued_records -= len(rows)
            raise

    async def drained(self) -> None:
        """Returns once every request that was submitted has its answer."""
        while self._queue or self._running:
            self._dispatch()
            await asyncio.wait(self._running)

    def _dispatch(self, finished: asyncio.Task[None] | None = None) -> None:
        self._running.discard(finished)
        while self._queue and len(self._running) < self._lanes():
            self._running.add(task := asyncio.create_task(self._run(self._next_batch())))
            task.add_done_callback(self._dispatch)

    def _next_batch(self) -> list[_Request]:
        batch = [self._queue.popleft()]
        count = len(batch[0].rows)
        while self._queue and _are_alike(batch[0].rows, self._queue[0].rows):
            if count + len(self._queue[0].rows) > BATCH_RECORDS:
                break
            batch.append(self._queue.popleft())
            count += len(batch[-1].rows)
        self._activity.queued_records -= count
        self._activity.stage_seconds["queue"].observe(time.perf_counter() - batch[0].arrived)
        return batch

    async def _run(self, batch: list[_Request]) -> None:
        try:
            if isinstance(batch[0].rows, pa.Table):
                results = await self._process(pa.concat_tables([r.rows for r in batch]))
            else:
                rows = [row for request in batch for row in request.rows]
                results = result_dicts(rows, await self._process(rows))
        except Exception as error:
            for request in batch:
                if not request.results.done():
                    request.results.set_exception(error)
            return
        start = 0
        for request in batch:
            end = start + len(request.rows)
            if not request.results.done():
                request.results.set_result(results[start:end])
            start = end


def _are_alike(first: Rows, second: Rows) -> bool:
    if isinstance(first, pa.Table) and isinstance(second, pa.Table):
        return bool(first.schema.equals(second.schema, check_metadata=True))
    return not isinstance(first, pa.Table) and not isinstance(second, pa.Table)
