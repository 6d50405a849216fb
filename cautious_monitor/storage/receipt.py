"""A few numbers in a small file of their own, which say what an SQLite file should hold.

SQLite takes a damaged part of its write-ahead log for the end of it, and drops all later commits
without a word. A receipt is written after each commit and before the reply, so if it is ahead of
its database, something was lost. It is not synced: after a power cut it may be behind.
"""

import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cautious_monitor.storage.checksums import seal, unseal


class Receipt:
    def __init__(self, database: Path, numbers: int) -> None:
        self._path = database.with_suffix(".receipt")
        self._layout = struct.Struct(f"<{numbers}d")
        self._written = b""

    def read(self) -> tuple[float, ...]:
        """Zeros, if there is none or it is damaged."""
        with suppress(OSError, struct.error):
            return self._layout.unpack(unseal(self._path.read_bytes()) or b"")
        return self._layout.unpack(bytes(self._layout.size))

    def write(self, numbers: Sequence[float]) -> None:
        """In place and in one call, so that neither a kill nor a full disk can spoil it."""
        if (body := self._layout.pack(*numbers)) == self._written:
            return
        with suppress(OSError):  # the commit stands, with or without a receipt
            file = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o666)
            try:
                os.write(file, seal(body))
            finally:
                os.close(file)
            self._written = body
