"""The newest records' embeddings, model outputs and raw inputs, within a byte budget.

They are appended to plain files, and the database says where. Through SQLite they took two thirds
of the aggregator's time. They are not synced: a power cut may cost the last few, and nothing else.
"""

import logging
import os
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

import numpy as np
import pyarrow as pa

from cautious_monitor.arrays import Floats, as_ipc_stream
from cautious_monitor.config import JournalSettings
from cautious_monitor.records import Records
from cautious_monitor.storage.checksums import CHECKSUM_BYTES, checksum, unseal
from cautious_monitor.storage.database import Database, WritableDatabase

# Space is freed a file at a time, so each holds a small part of the budget and of the horizon.
_FILES = 16
_NO_FILE = -1
_SLOW_WRITE_BYTES = 512 << 10

log = logging.getLogger(__name__)


class Payloads:
    """Changes go inside a transaction of the database, and a rollback calls for a new object."""

    def __init__(self, database: WritableDatabase, settings: JournalSettings) -> None:
        self._database = database
        self._max_bytes = settings.max_payload_bytes
        self._file_seconds = settings.horizon_seconds / _FILES
        self._files = database.payload_files
        self._sizes = self._files.sizes()
        # Never an earlier writer's file: its end may be missing, with rows still pointing there.
        self._open_file = _NO_FILE
        self._opened = 0.0
        self._writing: Future[None] | None = None

    @property
    def nbytes(self) -> int:
        return sum(self._sizes.values())

    def append(self, first_row: int, records: Records, now: float) -> None:
        if records.embeddings.nbytes > self._max_bytes:
            return
        body = _encode(records)
        if (size := len(body) + CHECKSUM_BYTES) > self._max_bytes:
            return
        self.trim(room=size)
        if not self._has_open_file(now):
            self._open_file, self._opened, self._sizes[first_row] = first_row, now, 0
        file, offset = self._open_file, self._sizes[self._open_file]
        if size < _SLOW_WRITE_BYTES:
            self._write(file, body, offset)
        else:
            self._writing = _writer(os.getpid()).submit(self._write, file, body, offset)
        self._database.execute(
            "INSERT INTO payloads VALUES (?, ?, ?, ?)", first_row, file, offset, size
        )
        self._sizes[file] += size

    def finish(self) -> None:
        """Waits for a large write, which runs beside the rest of the transaction."""
        writing, self._writing = self._writing, None
        if writing is not None:
            writing.result()

    def forget_before(self, row: int) -> None:
        self._database.execute("DELETE FROM payloads WHERE first_row < ?", row)
        oldest = self._database.value("SELECT file FROM payloads ORDER BY first_row LIMIT 1")
        for file in [file for file in self._sizes if oldest is None or file < oldest]:
            self._drop(file)

    def trim(self, room: int = 0) -> None:
        """Drops the oldest files until there is `room` within the budget."""
        while self._sizes and self.nbytes + room > self._max_bytes:
            self._drop(min(self._sizes))
            first_kept = min(self._sizes, default=1 << 62)
            self._database.execute("DELETE FROM payloads WHERE first_row < ?", first_kept)

    def _write(self, file: int, body: pa.Buffer, offset: int) -> None:
        try:
            self._files.append(file, [body, checksum(body)], new=offset == 0)
        except OSError as error:  # the commit decides whether the records are still accepted
            log.warning("some embeddings are not kept: %s", error)
            self._open_file = _NO_FILE

    def _has_open_file(self, now: float) -> bool:
        size = self._sizes.get(self._open_file, self._max_bytes)
        return size * _FILES < self._max_bytes and now - self._opened < self._file_seconds

    def _drop(self, file: int) -> None:
        del self._sizes[file]
        self._files.delete(file)


def read_payload(database: Database, first_row: int) -> pa.RecordBatch | None:
    """None if the batch's payload is no longer kept, or is damaged."""
    with database.explained():
        statement = "SELECT file, start, size FROM payloads WHERE first_row = ?"
        if (place := database.execute(statement, first_row).fetchone()) is None:
            return None
    try:
        body = unseal(database.payload_files.read(*place))
    except FileNotFoundError:
        return None
    except OSError:
        body = None
    if body is None:
        name = database.payload_files.name(place[0])
        log.warning("%s is damaged; the embeddings in that part are left out", name)
        return None
    return pa.ipc.open_stream(body).read_next_batch()


@cache
def _writer(pid: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child would inherit the pool without its thread."""
    return ThreadPoolExecutor(1, "payloads")


def _encode(records: Records) -> pa.Buffer:
    columns = {
        "embeddings": _as_lists(records.embeddings),
        "probabilities": _as_lists(records.probabilities.astype(np.float32)),
        "class_counts": records.class_counts,
        "raw_confidences": records.raw_confidences,
    }
    if records.inputs is not None:
        columns["inputs"] = records.inputs
    return as_ipc_stream(pa.record_batch(columns))


def _as_lists(matrix: Floats) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.ravel()), matrix.shape[1])
