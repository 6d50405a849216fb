"""A closed loop of Arrow requests, cheap enough to share the cores with the server."""

import itertools
import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pyarrow as pa

from cautious_monitor.cli.gpu_check.server import HOST, PREDICTIONS, REPLY_SECONDS
from cautious_monitor.errors import DeploymentError
from cautious_monitor.formats.bodies import ARROW, encode_arrow

_ID_BYTES = 32


class Request:
    """It is encoded once, and sent in three pieces, of which the ids are new each time."""

    def __init__(self, field: str, inputs: pa.Array) -> None:
        self.records = len(inputs)
        body = encode_arrow(pa.table({"id": ["#" * _ID_BYTES] * self.records, field: inputs}))
        self.size_bytes = len(body)
        self._before, _, self._after = body.partition(b"#" * _ID_BYTES * self.records)

    def send(self, connection: HTTPConnection) -> None:
        ids = secrets.token_hex(_ID_BYTES * self.records // 2).encode()
        headers = {"Content-Type": ARROW, "Content-Length": str(self.size_bytes)}
        connection.request("POST", PREDICTIONS, [self._before, ids, self._after], headers)
        body = (reply := connection.getresponse()).read()
        if reply.status != 200:
            raise DeploymentError(f"the server answered {reply.status}: {body[:300]!r}")


class Load:
    def __init__(self, port: int, requests: Sequence[Request], connections: int) -> None:
        self._port, self._turns = port, itertools.cycle(requests)
        self.connections = connections
        self._stopping = threading.Event()
        self._errors: list[Exception] = []
        self.answered: list[tuple[float, float, int]] = []
        """For each request: when it was sent, when it was answered, and its records."""

    @contextmanager
    def running(self) -> Iterator[None]:
        """Ends once all are answered, unless the block raises."""
        self._stopping.clear()
        self._errors.clear()
        senders = [
            threading.Thread(target=self._send, daemon=True) for _ in range(self.connections)
        ]
        try:
            for sender in senders:
                sender.start()
            yield
        finally:
            self._stopping.set()
        for sender in senders:
            sender.join()
        self._raise_first()

    def run_for(self, seconds: float) -> float:
        """Longer, if that is not one round of all the connections. Returns a rough rate."""
        start, first = time.monotonic(), len(self.answered)
        self._stopping.wait(seconds)
        while len(self.answered) - first < self.connections and not self._stopping.wait(0.05):
            pass
        self._raise_first()
        return sum(records for *_, records in self.answered[first:]) / (time.monotonic() - start)

    def rate(self, start: float, end: float) -> float:
        """Answers come in bursts, so each request's records are spread over the time it took."""
        total = sum(
            records * max(0, min(answered, end) - max(sent, start)) / (answered - sent)
            for sent, answered, records in self.answered
        )
        return total / (end - start)

    def _send(self) -> None:
        try:
            with closing(HTTPConnection(HOST, self._port, REPLY_SECONDS)) as connection:
                while not self._stopping.is_set():
                    sent, request = time.monotonic(), next(self._turns)
                    request.send(connection)
                    self.answered.append((sent, time.monotonic(), request.records))
        except Exception as error:
            self._errors.append(error)
            self._stopping.set()

    def _raise_first(self) -> None:
        if self._errors:
            raise self._errors[0]
