"""A model's running state in the journal: window sums, and named JSON documents."""

from collections.abc import Mapping

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.storage.checksums import seal
from cautious_monitor.storage.database import Database, WritableDatabase
from cautious_monitor.windows.sum_table import Key


def read_document(database: Database, name: str) -> bytes | None:
    sealed = database.value("SELECT body FROM documents WHERE name = ?", name)
    return None if sealed is None else bytes(database.unseal(sealed, f"the document {name}"))


def write_document(database: WritableDatabase, name: str, body: bytes) -> None:
    database.execute(
        "INSERT INTO documents VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET body = excluded.body",
        *(name, seal(body)),
    )


def read_sums(database: Database) -> dict[Key, Floats]:
    return {
        (name, seconds, bucket): np.frombuffer(database.unseal(sealed, "a window's sums"), "<f8")
        for name, seconds, bucket, sealed in database.execute("SELECT * FROM sums")
    }


def write_sums(database: WritableDatabase, changes: Mapping[Key, Floats | None]) -> None:
    database.execute_many(
        "INSERT INTO sums VALUES (?, ?, ?, ?) "
        "ON CONFLICT (name, seconds, bucket) DO UPDATE SET body = excluded.body",
        [
            (*key, seal(sums.astype("<f8", copy=False).tobytes()))
            for key, sums in changes.items()
            if sums is not None
        ],
    )
    database.execute_many(
        "DELETE FROM sums WHERE name = ? AND seconds = ? AND bucket = ?",
        [key for key, sums in changes.items() if sums is None],
    )
