"""Sends rows to one model of a monitor. Retries are safe, since a repeated id counts once."""

import math
import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from typing import Any, Literal
from urllib.parse import quote

import httpx
import orjson
import pyarrow as pa

from cautious_monitor.arrays import as_ipc_stream
from cautious_monitor.errors import (
    DeploymentError,
    InputError,
    MonitorError,
    RetryLaterError,
    printable,
)
from cautious_monitor.records.rows import Rows, to_json

Route = Literal["predictions", "labels"]

TOKEN_VARIABLE = "CAUTIOUS_MONITOR_TOKEN"
_ARROW = "application/vnd.apache.arrow.stream"
# Well under the monitor's limits, so that one request neither holds it up nor costs much to repeat.
_REQUEST_BYTES = 16 << 20
_REQUEST_ROWS = 8192
_CONNECT_SECONDS = 5.0
_ANSWER_SECONDS = 120.0
_LONG_ANSWER_SECONDS = 3600.0  # an export, or a new bundle's backbone
_FIRST_DELAY_SECONDS = 0.05
_LONGEST_DELAY_SECONDS = 3.0
_LONGEST_RETRY_AFTER_SECONDS = 300.0
_TRANSIENT_STATUSES = (408, 429, 502, 503, 504)
# A request that keeps breaking the server must not hold up those behind it.
_SERVER_ERROR_ATTEMPTS = 3
_JITTER = random.SystemRandom()  # leaves the caller's seeded generator alone


class UnavailableError(RetryLaterError):
    def __init__(self, message: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        """None if nothing answered."""
        self.retry_after = retry_after


def _sleep(_: UnavailableError, seconds: float) -> None:
    time.sleep(seconds)


class Connection:
    """May be shared by threads, but not across a fork."""

    def __init__(self, url: str, model: str, token: str | None = None) -> None:
        self._base = _base_url(url)
        self._name = str(self._base.copy_with(userinfo=b"")).rstrip("/")  # no password in messages
        self._path = f"v1/models/{quote(model, safe='', errors='replace').replace('.', '%2E')}"
        token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
        if not (token.isascii() and token.isprintable()):
            raise InputError("the token holds characters that cannot go in an HTTP header")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._opening = threading.Lock()
        self._http: httpx.Client | None = None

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
                return pa.table({"error": [f"record: {_cause(reply)}"]})
        del body
        halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        results = [self.send(route, half, deadline=deadline, wait=wait) for half in halves]
        return pa.concat_tables(results, promote_options="permissive")

    @contextmanager
    def streaming(self, method: str, route: str = "", **options: Any) -> Iterator[httpx.Response]:
        """One attempt at any of the model's routes. Yields a 2xx reply, its body still unread."""
        timeout = httpx.Timeout(_LONG_ANSWER_SECONDS, connect=_CONNECT_SECONDS)
        path = self._path_of(route)
        try:
            with self.open().stream(method, path, timeout=timeout, **options) as reply:
                if not reply.is_success:
                    reply.read()
                    if reply.status_code in _TRANSIENT_STATUSES or reply.is_server_error:
                        raise UnavailableError(self._describe(reply), reply.status_code)
                    raise InputError(self._describe(reply))
                yield reply
        except httpx.RequestError as error:
            raise self._unreachable(error) from error

    def ask(self, method: str, route: str = "", **options: Any) -> Any:
        """Like `streaming`, but returns the parsed JSON reply."""
        with self.streaming(method, route, **options) as reply:
            try:
                return orjson.loads(reply.read())
            except ValueError:
                raise self.not_a_monitor() from None

    def get(self, route: str, seconds: float, **options: Any) -> httpx.Response:
        """One attempt, which ends after so long a silence. Gives the reply, whatever its status."""
        timeout = httpx.Timeout(seconds, connect=_CONNECT_SECONDS)
        try:
            return self.open().get(self._path_of(route), timeout=timeout, **options)
        except httpx.RequestError as error:
            raise self._unreachable(error) from error

    def failure(self, reply: httpx.Response) -> MonitorError:
        """The error for a reply that is not a success, and has been read."""
        if reply.status_code in _TRANSIENT_STATUSES or reply.is_server_error:
            return UnavailableError(self._describe(reply), reply.status_code, _retry_after(reply))
        hint = f"; give a token, or set {TOKEN_VARIABLE}" if reply.status_code == 401 else ""
        return InputError(self._describe(reply) + hint)

    def not_a_monitor(self) -> DeploymentError:
        return DeploymentError(f"what answers at {self._name} is not a cautious-monitor")

    def open(self) -> httpx.Client:
        """The HTTP client. `send` opens it if need be, but loading certificates takes a while."""
        with self._opening:
            if self._http is None:
                host = self._base.host
                is_local = host in ("localhost", "::1") or host.startswith("127.")
                self._http = httpx.Client(
                    base_url=self._base,
                    headers=self._headers,
                    # A proxy cannot reach this machine's loopback.
                    trust_env=not (is_local and self._base.scheme == "http"),
                )
            return self._http

    def close(self) -> None:
        with self._opening:
            http, self._http = self._http, None
        if http is not None:
            http.close()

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
                return self._post(route, body, media_type, deadline - time.monotonic())
            except UnavailableError as error:
                server_errors += error.status not in (None, *_TRANSIENT_STATUSES)
                if server_errors == _SERVER_ERROR_ATTEMPTS:
                    raise DeploymentError(str(error)) from None
                delay = error.retry_after + backoff * _JITTER.uniform(0.5, 1)
                if time.monotonic() + delay >= deadline:
                    raise
                wait(error, delay)
                backoff = min(2 * backoff, _LONGEST_DELAY_SECONDS)

    def _post(self, route: Route, body: bytes, media_type: str, seconds: float) -> httpx.Response:
        if seconds <= 0:
            raise UnavailableError(f"the monitor at {self._name} did not answer in time")
        timeout = httpx.Timeout(
            min(seconds, _ANSWER_SECONDS), connect=min(seconds, _CONNECT_SECONDS)
        )
        try:
            reply = self.open().post(
                f"{self._path}/{route}",
                content=body,
                headers={"Content-Type": media_type},
                timeout=timeout,
            )
        except httpx.RequestError as error:
            raise self._unreachable(error) from error
        if reply.status_code in _TRANSIENT_STATUSES or reply.is_server_error:
            raise self.failure(reply)
        return reply

    def _results(self, reply: httpx.Response, count: int) -> pa.Table:
        results = _decode(reply) if reply.status_code in (200, 422) else None
        if results is not None and len(results) == count:
            return results
        raise self.not_a_monitor() if reply.status_code == 200 else self.failure(reply)

    def _unreachable(self, error: httpx.RequestError) -> UnavailableError:
        cause = str(error) or type(error).__name__
        return UnavailableError(f"cannot reach the monitor at {self._name}: {cause}")

    def _path_of(self, route: str) -> str:
        return f"{self._path}/{route}" if route else self._path

    def _describe(self, reply: httpx.Response) -> str:
        return f"the monitor at {self._name} answered {reply.status_code}: {_cause(reply)}"


def _base_url(url: str) -> httpx.URL:
    try:
        base = httpx.URL(url if "://" in url else f"http://{url}")
        if base.scheme in ("http", "https") and base.host and 0 < (base.port or 80) < 65536:
            return base.copy_with(query=None, fragment=None)
    except (httpx.InvalidURL, ValueError):
        pass
    raise InputError("the monitor's URL must look like http://127.0.0.1:8000")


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


def _cause(reply: httpx.Response) -> str:
    try:
        text = str(orjson.loads(reply.content)["error"])
    except (ValueError, LookupError, TypeError):
        text = reply.reason_phrase
    return printable(text[:500])


def _retry_after(reply: httpx.Response) -> float:
    """The header holds seconds or a date."""
    text = reply.headers.get("Retry-After", "0")
    try:
        seconds = (
            parsedate_to_datetime(text).timestamp() - time.time() if ":" in text else float(text)
        )
    except (ValueError, OverflowError):
        return 0
    return min(seconds, _LONGEST_RETRY_AFTER_SECONDS) if seconds > 0 else 0
