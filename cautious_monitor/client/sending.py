"""Sends rows in requests of a good size. Retries are safe, since a repeated id counts once."""

import math
import random
import time
from collections.abc import Callable
from typing import Literal

import httpx
import orjson
import pyarrow as pa

from cautious_monitor.arrays import as_ipc_stream
from cautious_monitor.client.connection import (
    TRANSIENT_STATUSES,
    Connection,
    UnavailableError,
    cause_in,
)
from cautious_monitor.errors import DeploymentError
from cautious_monitor.records.rows import Rows, to_json

Route = Literal["predictions", "labels"]

_ARROW = "application/vnd.apache.arrow.stream"
# Well under the monitor's limits, so that one request neither holds it up nor costs much to repeat.
_REQUEST_BYTES = 16 << 20
_REQUEST_ROWS = 8192
_FIRST_DELAY_SECONDS = 0.05
_LONGEST_DELAY_SECONDS = 3.0
# A request that keeps breaking the server must not hold up those behind it.
_SERVER_ERROR_ATTEMPTS = 3
_JITTER = random.SystemRandom()  # leaves the caller's seeded generator alone


def _sleep(_: UnavailableError, seconds: float) -> None:
    time.sleep(seconds)


class Sender(Connection):
    def send(
        self,
        route: Route,
        rows: Rows,
        *,
        deadline: float = math.inf,
        wait: Callable[[UnavailableError, float], None] = _sleep,
    ) -> pa.Table:
        """One result per row, without its id; `error` is null unless the row was refused.

        Retries until `deadline`, by `time.monotonic`. `wait` passes the time between attempts,
        and may raise to end them.
        """
        body, media_type = _encode(rows)
        if len(rows) == 1 or (len(body) <= _REQUEST_BYTES and len(rows) <= _REQUEST_ROWS):
            reply = self._post_with_retries(route, body, media_type, deadline, wait)
            if reply.status_code != 413:
                return self._results(reply, len(rows))
            if len(rows) == 1:
                return pa.table({"error": [f"record: {cause_in(reply)}"]})
        del body
        halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        results = [self.send(route, half, deadline=deadline, wait=wait) for half in halves]
        return pa.concat_tables(results, promote_options="permissive")

    def _post_with_retries(
        self,
        route: Route,
        body: bytes,
        media_type: str,
        deadline: float,
        wait: Callable[[UnavailableError, float], None],
    ) -> httpx.Response:
        backoff, server_errors = _FIRST_DELAY_SECONDS, 0
        while True:
            try:
                return self.post(route, body, media_type, deadline - time.monotonic())
            except UnavailableError as error:
                server_errors += error.status not in (None, *TRANSIENT_STATUSES)
                if server_errors == _SERVER_ERROR_ATTEMPTS:
                    raise DeploymentError(str(error)) from None
                delay = error.retry_after + backoff * _JITTER.uniform(0.5, 1)
                if time.monotonic() + delay >= deadline:
                    raise
                wait(error, delay)
                backoff = min(2 * backoff, _LONGEST_DELAY_SECONDS)

    def _results(self, reply: httpx.Response, count: int) -> pa.Table:
        results = _decode(reply) if reply.status_code in (200, 422) else None
        if results is not None and len(results) == count:
            return results
        raise self.not_a_monitor() if reply.status_code == 200 else self.failure(reply)


def _encode(rows: Rows) -> tuple[bytes, str]:
    if not isinstance(rows, pa.Table):
        return b"\n".join(map(to_json, rows)), "application/x-ndjson"
    return bytes(as_ipc_stream(rows)), _ARROW


def _decode(reply: httpx.Response) -> pa.Table | None:
    try:
        if reply.headers.get("Content-Type", "").startswith(_ARROW):
            table = pa.ipc.open_stream(reply.content).read_all()
        else:
            results = orjson.loads(reply.content)["results"]
            names = {"error"}.union(*results) - {"id"}
            table = pa.table({name: [result.get(name) for result in results] for name in names})
    except (ValueError, LookupError, TypeError, AttributeError, OSError, pa.ArrowException):
        return None
    if "error" not in table.column_names:
        table = table.append_column("error", pa.nulls(len(table), pa.string()))
    return table.select([name for name in table.column_names if name != "id"])
