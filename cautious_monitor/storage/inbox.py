"""Logged events that are acknowledged but not yet journalled, in an SQLite file of their own.

Only the `serve` that holds the state folder's lock opens it, from one thread at a time.
"""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from cautious_monitor.errors import RetryLaterError
from cautious_monitor.storage.checksums import seal, unseal
from cautious_monitor.storage.file_guard import FileGuard
from cautious_monitor.storage.formats import INBOX
from cautious_monitor.storage.receipt import Receipt

# Charged beside each body, so that the limit on bytes also bounds the entries held in memory.
ENTRY_BYTES = 4096
_FREE_PAGES_KEPT = 4096

_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN;
{INBOX.stamp}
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


def pairing_key(scope: str, id: str) -> bytes:
    """It is stored, so it must come out the same on every Python and in every release."""
    parts = (part.encode(errors="surrogatepass") for part in (scope, id))
    return hashlib.blake2b(b"\xff".join(parts), digest_size=16).digest()  # no UTF-8 holds 0xff


class Inbox:
    """The file is made when the first event comes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None
        self._guard: FileGuard | None = None
        self._receipt = Receipt(path, numbers=1)
        self.lost = 0
        """How many acknowledged events the file was found to lack when it was opened."""

    def fault(self) -> str | None:
        """Why events are refused, if the file is not the one at its path. Any thread may ask."""
        return self._guard.fault() if self._guard else None

    def entries(self) -> list[Entry]:
        """In order of arrival."""
        if not self._path.exists():
            return []
        query = "SELECT number, key, kind, received, length(body) + ? FROM events ORDER BY 1"
        with suppress(RetryLaterError), self._opened() as database:
            return [Entry(*row) for row in database.execute(query, [ENTRY_BYTES])]
        # The disk may be full until the journal has made room. A sole reader needs no space.
        with INBOX.explained(self._path), closing(sqlite3.connect(self._path)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            INBOX.check(database, self._path)
            return [Entry(*row) for row in database.execute(query, [ENTRY_BYTES])]

    def add(self, events: Sequence[tuple[bytes | None, str, bytes]], now: float) -> list[Entry]:
        """Takes each event's key, kind and body. All are on the disk when this returns."""
        entries = []
        with self._opened(adding=True) as database:
            for key, kind, body in events:
                values = key, kind, now, (sealed := seal(body))
                added = database.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?)", values)
                entries.append(Entry(added.lastrowid or 0, *values[:3], len(sealed) + ENTRY_BYTES))
        if entries:
            self._receipt.write([entries[-1].number])
        return entries

    def bodies(self, entries: Sequence[Entry]) -> list[bytes | None]:
        """None for one whose checksum is wrong."""
        with self._opened() as database:
            query = "SELECT body FROM events WHERE number = ?"
            rows = [database.execute(query, [entry.number]).fetchone() for entry in entries]
        bodies = (unseal(row and row[0]) for row in rows)
        return [None if body is None else bytes(body) for body in bodies]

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
            self._connection = self._guard = None

    @contextmanager
    def _opened(self, *, adding: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction. Events in a file that was deleted can still be read, and so scored."""
        with INBOX.explained(self._path):
            connection = self._connection or self._open()
            guard = self._guard if adding or not self.fault() else None
            with guard.writing() if guard else nullcontext(), connection:
                yield connection

    def _open(self) -> sqlite3.Connection:
        existed = self._path.exists()
        self._connection = connection = self._connect()
        (last_number,) = connection.execute(INBOX.progress).fetchone()
        self.lost = max(0, int(self._receipt.read()[0]) - last_number) if existed else 0
        self._receipt.write([last_number])
        self._guard = FileGuard(connection, self._path, INBOX)
        return connection

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, check_same_thread=False)
        try:
            traces = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
            if not any(connection.execute(traces).fetchone()):
                connection.executescript(_SCHEMA)
            INBOX.check(connection, self._path)
            connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
                f"PRAGMA journal_size_limit = {32 << 20}"
            )
        except BaseException:
            connection.close()
            raise
        return connection
