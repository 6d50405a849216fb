"""A model's running state in the journal: window sums, and named JSON documents."""

from collections.abc import Mapping

import numpy as np
import orjson

from cautious_monitor.arrays import Floats
from cautious_monitor.storage.checksums import seal
from cautious_monitor.storage.database import Database, WritableDatabase
from cautious_monitor.windows.sum_table import Key

_SUM = np.dtype("<f8")
_LATEST: Key = "", 0, 0


def read_document(database: Database, name: str) -> bytes | None:
    sealed = database.value("SELECT body FROM documents WHERE name = ?", name)
    return None if sealed is None else bytes(database.unseal(sealed, f"the document {name}"))


def write_document(database: WritableDatabase, name: str, body: bytes) -> None:
    database.execute(
        "INSERT INTO documents VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET body = excluded.body",
        *(name, seal(body)),
    )


class StoredSums:
    """A row for each vector, but one for all that changed last, which overrides theirs.

    The next batch nearly always changes the same twenty again, and one row costs far less. Write
    inside a transaction of the database. A rollback calls for a new object.
    """

    def __init__(self, database: WritableDatabase) -> None:
        self._database = database
        self._latest: dict[Key, Floats] = {}
        statement = "SELECT body FROM sums WHERE name = ? AND seconds = ? AND bucket = ?"
        if (sealed := database.value(statement, *_LATEST)) is not None:
            self._latest = _split(bytes(database.unseal(sealed, "the latest sums")))

    def read(self) -> dict[Key, Floats]:
        rows = {
            key: np.frombuffer(self._database.unseal(sealed, "a window's sums"), _SUM)
            for name, seconds, bucket, sealed in self._database.execute("SELECT * FROM sums")
            if (key := (name, seconds, bucket)) != _LATEST
        }
        return rows | self._latest

    def write(self, changes: Mapping[Key, Floats | None]) -> None:
        """None removes a vector."""
        if not changes:
            return
        left = [(key, _bytes(sums)) for key, sums in self._latest.items() if key not in changes]
        self._latest = {key: sums for key, sums in changes.items() if sums is not None}
        self._database.execute_many(
            "INSERT INTO sums VALUES (?, ?, ?, ?) "
            "ON CONFLICT (name, seconds, bucket) DO UPDATE SET body = excluded.body",
            [(*key, seal(body)) for key, body in (*left, (_LATEST, _joined(self._latest)))],
        )
        if len(self._latest) < len(changes):
            self._database.execute_many(
                "DELETE FROM sums WHERE name = ? AND seconds = ? AND bucket = ?",
                [key for key, sums in changes.items() if sums is None],
            )


def _bytes(sums: Floats) -> bytes:
    return sums.astype(_SUM, copy=False).tobytes()


def _joined(vectors: Mapping[Key, Floats]) -> bytes:
    """A line of JSON with each one's key and length, and then their values."""
    head = orjson.dumps([(key, len(sums)) for key, sums in vectors.items()])
    return b"".join([head, b"\n", *map(_bytes, vectors.values())])


def _split(body: bytes) -> dict[Key, Floats]:
    head, _, rest = body.partition(b"\n")
    vectors: dict[Key, Floats] = {}
    values = np.frombuffer(rest, _SUM)
    for (name, seconds, bucket), length in orjson.loads(head):
        vectors[name, seconds, bucket], values = values[:length], values[length:]
    return vectors
