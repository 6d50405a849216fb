"""Parquet, and Arrow IPC files and streams."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

# Without a buffer, Arrow reads a whole row group at once, and that is often the whole file.
_BUFFER_BYTES = 1 << 20
_IPC_FILE_MAGIC = b"ARROW1"


def read_parquet(path: Path, batch_rows: int) -> Iterator[pa.Table]:
    with (
        path.open("rb") as file,
        pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False) as parquet,
    ):
        yield from _tables(parquet.iter_batches(batch_rows, use_threads=False), batch_rows)


def count_parquet(path: Path) -> int:
    with path.open("rb") as file:
        return int(pq.read_metadata(file).num_rows)


def read_ipc(path: Path, batch_rows: int) -> Iterator[pa.Table]:
    with path.open("rb") as file:
        is_stream = file.read(len(_IPC_FILE_MAGIC)) != _IPC_FILE_MAGIC
    # Mapped, so that a file holding one huge batch is paged in as it is used.
    with pa.memory_map(str(path)) as source:
        if is_stream:
            yield from _tables(pa.ipc.open_stream(source), batch_rows)
        else:
            reader = pa.ipc.open_file(source)
            yield from _tables(map(reader.get_batch, range(reader.num_record_batches)), batch_rows)


def _tables(batches: Iterable[pa.RecordBatch], batch_rows: int) -> Iterator[pa.Table]:
    for batch in batches:
        batch.validate(full=True)  # damaged offsets would otherwise crash the process later
        for start in range(0, len(batch), batch_rows):
            yield pa.Table.from_batches([batch.slice(start, batch_rows)])
