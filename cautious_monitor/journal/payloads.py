"""The newest records' embeddings, model outputs and raw inputs, within a byte budget."""

import numpy as np
import pyarrow as pa

from cautious_monitor.arrays import Floats
from cautious_monitor.journal.database import WritableDatabase, seal
from cautious_monitor.records import Records

_PLAIN_COLUMNS = ("class_counts", "raw_confidences")


class Payloads:
    """Changes go inside a transaction of the database, and a rollback calls for a new object."""

    def __init__(self, database: WritableDatabase, max_bytes: int) -> None:
        self._database = database
        self._max_bytes = max_bytes
        self.nbytes = int(database.value("SELECT total(length(body)) FROM payloads"))

    def append(self, first_row: int, records: Records) -> None:
        if records.embeddings.nbytes > self._max_bytes:
            return
        body = seal(_encode(records))
        if len(body) <= self._max_bytes:
            self.trim(first_kept_row=0, room=len(body))  # first, so that the pages are reused
            self._database.execute("INSERT INTO payloads VALUES (?, ?)", first_row, body)
            self.nbytes += len(body)

    def trim(self, first_kept_row: int, room: int = 0) -> None:
        """Drops the payloads of forgotten records, and the oldest until there is `room`."""
        last_dropped = None
        oldest = self._database.execute("SELECT first_row, length(body) FROM payloads ORDER BY 1")
        for first_row, size in oldest:
            if first_row >= first_kept_row and self.nbytes + room <= self._max_bytes:
                break
            last_dropped, self.nbytes = first_row, self.nbytes - size
        oldest.close()
        if last_dropped is not None:
            self._database.execute("DELETE FROM payloads WHERE first_row <= ?", last_dropped)


def _encode(records: Records) -> pa.Buffer:
    columns = {
        "embeddings": _as_lists(records.embeddings),
        "probabilities": _as_lists(records.probabilities.astype(np.float32)),
        **{name: getattr(records, name) for name in _PLAIN_COLUMNS},
    }
    if records.inputs is not None:
        columns["inputs"] = records.inputs
    batch, sink = pa.record_batch(columns), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def decode_payload(body: memoryview) -> pa.RecordBatch:
    return pa.ipc.open_stream(body).read_next_batch()


def _as_lists(matrix: Floats) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.ravel()), matrix.shape[1])
