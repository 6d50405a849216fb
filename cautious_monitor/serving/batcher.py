"""Batching with no waiting time: what queued while the last batch ran becomes the next one."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from cautious_monitor.errors import RetryLaterError
from cautious_monitor.serving.status import Activity

BATCH_RECORDS = 1024
BATCH_BYTES = 32 << 20
_EVEN_SHARE = 0.9

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Capacity:
    """How much the stages after a batcher can take."""

    lanes: int = 1
    """While fewer batches are under way, another starts at once, however small."""
    even_lanes: int = 1
    """While fewer are, another starts once it is about as large as one of them."""
    full_lanes: int = 1
    """While fewer are, another starts once it is full, as it gains nothing by waiting."""
    batch_records: int = BATCH_RECORDS
    """Requests are joined up to this size. A larger request is a batch by itself."""


@dataclass(eq=False)
class _Request(Generic[Item, Result]):
    item: Item
    kind: bytes
    records: int
    size_bytes: int
    arrived: float = field(default_factory=time.perf_counter)
    result: asyncio.Future[Result] = field(default_factory=asyncio.Future)


class Batcher(Generic[Item, Result]):
    """`process` gives each item's result or error. Items that it leaves over are queued again."""

    def __init__(
        self,
        process: Callable[[list[Item]], Awaitable[Sequence[Result | Exception]]],
        capacity: Callable[[], Capacity],
        activity: Activity,
        deadline_seconds: float,
    ) -> None:
        self._process = process
        self._capacity = capacity
        self._activity = activity
        self._queue: deque[_Request[Item, Result]] = deque()
        self._queued_records = 0
        self._running: dict[asyncio.Task[None], int] = {}
        """Each batch that is under way, with its number of records."""
        self._is_due = False
        self._deadline_seconds = deadline_seconds
        self._unanswered: dict[_Request[Item, Result], None] = {}
        """Oldest first. They share one timer, which costs less than one each."""
        self._timer: asyncio.TimerHandle | None = None

    async def submit(self, item: Item, kind: bytes, records: int, size_bytes: int = 0) -> Result:
        """Only items of the same `kind` are joined, and only up to BATCH_BYTES."""
        request: _Request[Item, Result] = _Request(item, kind, records, size_bytes)
        self._queue.append(request)
        self._count_queued(records)
        self._unanswered[request] = None
        if self._timer is None:
            self._expire()
        if not self._is_due:
            # Not at once: requests that arrived together are still being read.
            self._is_due = True
            asyncio.get_running_loop().call_soon(self._dispatch)
        try:
            return await request.result
        except (asyncio.CancelledError, RetryLaterError):
            if request in self._queue:
                self._queue.remove(request)
                self._count_queued(-records)
            raise
        finally:
            del self._unanswered[request]

    async def drained(self) -> None:
        """Returns once every request that was submitted has its answer."""
        while self._queue or self._running:
            self._dispatch()
            await asyncio.wait(self._running)

    def _expire(self) -> None:
        """Fails the requests that are past the deadline, and sets the timer for the next."""
        self._timer, seconds = None, self._deadline_seconds
        late = f"not journalled within {seconds:g} s"
        for request in self._unanswered:
            if (left := request.arrived + seconds - time.perf_counter()) > 0:
                self._timer = asyncio.get_running_loop().call_later(left, self._expire)
                return
            if not request.result.done():
                request.result.set_exception(RetryLaterError(late))

    def _count_queued(self, records: int) -> None:
        self._queued_records += records
        self._activity.queued_records += records

    def _dispatch(self, finished: asyncio.Task[None] | None = None) -> None:
        if finished:
            self._running.pop(finished)
        self._is_due, capacity = False, self._capacity()
        while self._queue and len(self._running) < self._lanes(capacity):
            batch = self._next_batch(capacity.batch_records)
            (task := asyncio.create_task(self._run(batch))).add_done_callback(self._dispatch)
            self._running[task] = sum(request.records for request in batch)

    def _lanes(self, capacity: Capacity) -> int:
        """A batch costs a few milliseconds whatever its size, so small ones are held back."""
        if self._queued_records >= capacity.batch_records:
            return capacity.full_lanes
        is_even = self._queued_records >= _EVEN_SHARE * min(self._running.values(), default=0)
        return capacity.even_lanes if is_even else capacity.lanes

    def _next_batch(self, max_records: int) -> list[_Request[Item, Result]]:
        batch = [self._queue.popleft()]
        count, size = batch[0].records, batch[0].size_bytes
        while self._queue and (request := self._queue[0]).kind == batch[0].kind:
            if count + request.records > max_records or size + request.size_bytes > BATCH_BYTES:
                break
            batch.append(self._queue.popleft())
            count, size = count + request.records, size + request.size_bytes
        self._count_queued(-count)
        self._activity.stage_seconds["queue"].observe(time.perf_counter() - batch[0].arrived)
        return batch

    async def _run(self, batch: list[_Request[Item, Result]]) -> None:
        try:
            results = await self._process([request.item for request in batch])
        except Exception as error:
            results = [error] * len(batch)
        for request, result in zip(batch, results, strict=False):
            if request.result.done():
                continue
            if isinstance(result, Exception):
                request.result.set_exception(result)
            else:
                request.result.set_result(result)
        left_over = [request for request in batch[len(results) :] if not request.result.done()]
        self._queue.extendleft(reversed(left_over))
        self._count_queued(sum(request.records for request in left_over))
