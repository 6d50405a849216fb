"""Retries delivery for Kafka and logger events, whose senders do not wait for an answer."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from itertools import chain, groupby, islice
from typing import Any, TypeVar

import pyarrow as pa

from cautious_monitor.errors import MonitorError
from cautious_monitor.records import Rows
from cautious_monitor.serving.batcher import BATCH_RECORDS
from cautious_monitor.serving.throttled_log import ThrottledLog

_RETRY_SECONDS = 1

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Results = list[dict[str, Any]]


async def retry_forever(
    doing: str, attempt: Callable[[], Awaitable[Result]], warnings: ThrottledLog
) -> Result:
    """Giving up would lose what has been acknowledged to the sender."""
    while True:
        try:
            return await attempt()
        except Exception as error:
            warnings.add(f"cannot {doing}, and keeps trying", error)
        await asyncio.sleep(_RETRY_SECONDS)


async def deliver(
    add: Callable[[Rows], Awaitable[Rows]], parts: Sequence[Rows], *, only_errors: bool
) -> list[Results]:
    """Each part's results. Every row must have its id, so that this is safe to repeat."""
    slices: list[Rows] = []
    for schema, group in groupby(parts, _schema_of):
        alike = list(group)
        rows = list(chain(*alike)) if schema is None else pa.concat_tables(alike)
        slices += [rows[at : at + BATCH_RECORDS] for at in range(0, len(rows), BATCH_RECORDS)]
    answers = await asyncio.gather(*map(add, slices), return_exceptions=True)
    results = chain.from_iterable([_as_dicts(answer, only_errors) for answer in answers])
    return [list(islice(results, len(part))) for part in parts]


def _schema_of(part: Rows) -> object:
    """With its metadata, which says what the integers of a `ClassLabel` column stand for."""
    return (part.schema, part.schema.metadata) if isinstance(part, pa.Table) else None


def fault_in(error: Exception) -> str:
    """Why decoding failed. Even an unforeseen cause must not hold up the messages behind it."""
    if isinstance(error, MonitorError):
        return str(error)
    log.error("decoding failed unexpectedly", exc_info=error)
    return f"decoding failed with {type(error).__name__}"


def refusal_in(results: Results) -> str | None:
    """The first refusal, and how many more there are."""
    refused = [(row, result["error"]) for row, result in enumerate(results) if "error" in result]
    if not refused:
        return None
    (row, error), more = refused[0], len(refused) - 1
    where = f"row {row}: " if len(results) > 1 else ""
    return f"{where}{error}" + (f" (and {more} more rows)" if more else "")


def _as_dicts(answer: Any, only_errors: bool) -> Results:
    if isinstance(answer, BaseException):
        raise answer
    if not isinstance(answer, pa.Table):
        return list(answer)
    if only_errors and answer["error"].null_count == len(answer):
        return [{}] * len(answer)
    return [{k: v for k, v in row.items() if v is not None} for row in answer.to_pylist()]
