"""Senders that stop halfway, and a check that the server lets go of each."""

import socket
import time
from contextlib import suppress

from testing.chaos import MODEL


class StalledSenders:
    """Use it in a `with` block. `longest_seconds` is how long the server kept any of them."""

    def __init__(self, server):
        self.longest_seconds = 0
        self._server = server
        self._since = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for connection in self._since:
            connection.close()

    def add(self, rng):
        """It sends nothing, part of a head, or part of the body that it announces."""
        head = (
            f"POST /v1/models/{MODEL}/predictions HTTP/1.1\r\nHost: localhost\r\n"
            f"Connection: close\r\nContent-Length: {rng.choice([20_000, 60 << 20])}\r\n\r\n"
        ).encode()
        connection = socket.create_connection(("127.0.0.1", self._server.port))
        connection.sendall(rng.choice([b"", head[:40], head, head + b"[" + b" " * 10_000]))
        connection.setblocking(False)
        self._since[connection] = time.monotonic()

    def still_open(self):
        """How many have had neither an answer nor their connection closed."""
        for connection, since in list(self._since.items()):
            self.longest_seconds = max(self.longest_seconds, time.monotonic() - since)
            with suppress(BlockingIOError):
                with suppress(ConnectionError):
                    connection.recv(1)
                connection.close()
                del self._since[connection]
        return len(self._since)
