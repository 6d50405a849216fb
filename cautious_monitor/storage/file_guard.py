"""Notices that an open SQLite file is no longer the one that a restart would find.

A deleted file stays writable for whoever has it open, so SQLite itself reports nothing.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from cautious_monitor.errors import DeploymentError, RetryLaterError
from cautious_monitor.storage.formats import Format


class FileGuard:
    """Make it once the connection has its write-ahead log."""

    def __init__(self, connection: sqlite3.Connection, path: Path, kind: Format) -> None:
        self._connection = connection
        self._path = path
        self._kind = kind
        self._identities = {file: _identity(file) for file in (path, Path(f"{path}-wal"))}
        self._is_overwritten = False
        self._progress: list[object] = []
        self._note_own_writes()

    def fault(self) -> str | None:
        """It only looks at names, so it is quick, and any thread may ask."""
        if self._is_overwritten or any(_identity(f) != was for f, was in self._identities.items()):
            return f"the {self._kind.name} {self._path} was deleted or replaced while in use"
        return None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Put it around each transaction. It raises if what is written would be lost."""
        if not (fault := self.fault()) and _stamp(self._path) != self._stamp:
            self._is_overwritten = not self._is_intact()
            fault = self.fault()
        if fault:
            if not self._is_overwritten:
                # Into the old file. Left in place, the log would be applied to its successor.
                with suppress(sqlite3.Error):
                    self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            raise RetryLaterError(fault)
        try:
            yield
        finally:
            self._note_own_writes()

    def _note_own_writes(self) -> None:
        self._stamp = _stamp(self._path)
        with suppress(sqlite3.Error):  # a commit that was made must not seem to have failed
            self._progress = self._connection.execute(self._kind.progress).fetchall()

    def _is_intact(self) -> bool:
        """As a restart would see it. `touch`, or another program's checkpoint, does no harm."""
        kind, path = self._kind, self._path
        try:
            with closing(kind.connect(path, "ro")) as fresh, kind.explained(path):
                is_sound = fresh.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]
                return is_sound and fresh.execute(kind.progress).fetchall() == self._progress
        except DeploymentError:
            return False


def _identity(path: Path) -> tuple[int, int] | None:
    status = _status(path)
    return status and (status.st_dev, status.st_ino)


def _stamp(path: Path) -> tuple[int, int] | None:
    status = _status(path)
    return status and (status.st_size, status.st_mtime_ns)


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None
