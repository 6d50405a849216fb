"""Joins requests into batches, and gives each its own share of the results."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import pyarrow as pa

from cautious_monitor.errors import InputError
from cautious_monitor.formats.bodies import Body
from cautious_monitor.records import Rows
from cautious_monitor.records.rows import joined, kind_of
from cautious_monitor.serving.batcher import Batcher, Capacity
from cautious_monitor.serving.pipeline import Pipeline
from cautious_monitor.serving.results import result_dicts
from cautious_monitor.serving.status import Activity

_FIRST_RECORD_BYTES = 2048


@dataclass(frozen=True)
class BodyResults:
    is_arrow: bool
    ids: Rows
    """The body's rows, or at least their ids."""
    results: Rows
    """A table for a table, and dicts for a list."""


class RowQueue:
    """For rows that are already decoded. `process` gives one result per row."""

    def __init__(
        self,
        process: Callable[[Rows], Awaitable[pa.Table]],
        capacity: Callable[[], Capacity],
        activity: Activity,
        deadline_seconds: float,
    ) -> None:
        self._process = process
        self._batcher = Batcher(self._answer, capacity, activity, deadline_seconds)
        self.drained = self._batcher.drained

    async def submit(self, rows: Rows) -> Rows:
        """A table of results for a table, and dicts for a list."""
        return await self._batcher.submit(rows, kind_of(rows), len(rows))

    async def _answer(self, requests: list[Rows]) -> list[Rows]:
        results = await self._process(rows := joined(requests))
        if not isinstance(rows, pa.Table):
            results = result_dicts(rows, results)
        shares, start = [], 0
        for request in requests:
            shares.append(results[start : (start := start + len(request))])
        return shares


class BodyQueue:
    """For bodies of records, which only a worker decodes."""

    def __init__(self, pipeline: Pipeline, activity: Activity, deadline_seconds: float) -> None:
        self._pipeline = pipeline
        self._batcher = Batcher(self._answer, lambda: pipeline.capacity, activity, deadline_seconds)
        self._record_bytes: dict[bool, float] = {}
        """As in the last batch of Arrow, and of JSON. It tells how many records a body may hold."""
        self.drained = self._batcher.drained

    async def submit(self, body: Body) -> BodyResults:
        """Raises InputError if the body cannot be read."""
        kind, size = body.kind, body.size_bytes
        records = round(size / self._record_bytes.get(bool(kind), _FIRST_RECORD_BYTES)) or 1
        return await self._batcher.submit(body, kind, records, size)

    async def _answer(self, bodies: list[Body]) -> list[BodyResults | InputError]:
        reading, answered = await self._pipeline.add_bodies(bodies)
        ids = reading.ids
        results = answered.table() if isinstance(ids, pa.Table) else answered.dicts()
        shares: list[BodyResults | InputError] = []
        start = size = 0
        for body, count in zip(bodies, reading.counts, strict=False):
            if isinstance(count, InputError):
                shares.append(count)
                continue
            own = slice(start, start := start + count)
            shares.append(BodyResults(reading.is_arrow, ids[own], results[own]))
            size += body.size_bytes
        if start:
            self._record_bytes[bool(bodies[0].kind)] = size / start
        return shares
