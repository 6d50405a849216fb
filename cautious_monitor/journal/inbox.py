"""Logged events that are acknowledged but not yet journalled, in an SQLite file of their own.

Only the `serve` that holds the state folder's lock opens it, from one thread at a time.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cautious_monitor.errors import DeploymentError, RetryLaterError
from cautious_monitor.journal.database import seal

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"CauI")
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
# Charged beside each body, so that the limit on bytes also bounds the entries held in memory.
ENTRY_BYTES = 4096
_FREE_PAGES_KEPT = 4096

_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE events (
    number INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB, kind TEXT NOT NULL,
    received REAL NOT NULL, body BLOB NOT NULL
);
COMMIT;
"""


@dataclass(frozen=True, slots=True)
class Entry:
    number: int
    key: bytes | None
    """What it shares with its other half, or None if it needs none."""
    kind: str
    received: float
    size: int


class Inbox:
    """The file is made when the first event comes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None

    def entries(self) -> list[Entry]:
        """In order of arrival."""
        if not self._path.exists():
            return []
        with self._opened() as database:
            query = "SELECT number, key, kind, received, length(body) + ? FROM events ORDER BY 1"
            return [Entry(*row) for row in database.execute(query, [ENTRY_BYTES])]

    def add(self, events: Sequence[tuple[bytes | None, str, bytes]], now: float) -> list[Entry]:
        """Takes each event's key, kind and body. All are on the disk when this returns."""
        entries = []
        with self._opened() as database:
            for key, kind, body in events:
                values = key, kind, now, (sealed := seal(body))
                added = database.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?)", values)
                entries.append(Entry(added.lastrowid or 0, *values[:3], len(sealed) + ENTRY_BYTES))
        return entries

    def bodies(self, entries: Sequence[Entry]) -> list[bytes | None]:
        """None for one whose checksum is wrong."""
        with self._opened() as database:
            query = "SELECT body FROM events WHERE number = ?"
            rows = [database.execute(query, [entry.number]).fetchone() for entry in entries]
        return [_unsealed(row and row[0]) for row in rows]

    def remove(self, entries: Sequence[Entry]) -> None:
        with self._opened() as database:
            database.executemany(
                "DELETE FROM events WHERE number = ?", [[e.number] for e in entries]
            )
            free = database.execute("PRAGMA freelist_count").fetchone()[0]
            if free > 2 * _FREE_PAGES_KEPT:
                database.executescript(f"PRAGMA incremental_vacuum({free - _FREE_PAGES_KEPT})")

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """One transaction, whose errors say whether trying again can help."""
        try:
            self._connection = self._connection or self._connect()
            with self._connection:
                yield self._connection
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE:
                raise self._damaged(str(error)) from error
            raise RetryLaterError(f"cannot use the inbox {self._path}: {error}") from error

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, check_same_thread=False)
        try:
            application, version, tables = connection.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_schema) "
                "FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if not (application or tables):
                connection.executescript(_SCHEMA)
            elif application != _APPLICATION_ID:
                raise self._damaged("it does not begin like an inbox")
            elif version > FORMAT_VERSION:
                raise DeploymentError(
                    f"the inbox {self._path} has format {version}, and this release reads up to "
                    f"{FORMAT_VERSION}; upgrade cautious-monitor"
                )
            connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
                f"PRAGMA journal_size_limit = {32 << 20}"
            )
        except BaseException:
            connection.close()
            raise
        return connection

    def _damaged(self, how: str) -> DeploymentError:
        return DeploymentError(
            f"the inbox {self._path} is damaged ({how}); move it away, which loses only the logged "
            "events that were not yet scored"
        )


def _unsealed(sealed: object) -> bytes | None:
    if isinstance(sealed, bytes) and seal(body := sealed[:-4]) == sealed:
        return body
    return None
