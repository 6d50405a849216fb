"""Parquet, and Arrow IPC files and streams."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cautious_monitor.records.column_map import ColumnMap

# Without a buffer, Arrow reads a whole row group at once, and that is often the whole file.
_BUFFER_BYTES = 1 << 20
_IPC_FILE_MAGIC = b"ARROW1"
CLASSES_KEY = b"cautious_monitor.classes"
"""In a Parquet file's metadata: the class names in their order, as a JSON list."""


def read_parquet(path: Path, batch_rows: int, _: ColumnMap) -> Iterator[pa.Table]:
    for part in parquet_parts(path):
        with (
            _open(part) as file,
            pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False) as parquet,
        ):
            yield from _tables(parquet.iter_batches(batch_rows, use_threads=False), batch_rows)


def count_parquet(path: Path) -> int:
    count = 0
    for part in parquet_parts(path):
        with _open(part) as file:
            count += pq.read_metadata(file).num_rows
    return count


def parquet_classes(path: Path) -> tuple[str, ...]:
    with _open(path) as file:
        names = json.loads((pq.read_metadata(file).metadata or {}).get(CLASSES_KEY, "[]"))
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise ValueError(f"{CLASSES_KEY.decode()} in its metadata is no list of names")
    return tuple(names)


def parquet_parts(path: Path) -> list[Path]:
    """The file itself, or those of a folder as Spark and Dask write it."""
    if not path.is_dir():
        return [path]
    return sorted(part for part in path.glob("[!._]*.parquet") if part.is_file())


def read_ipc(path: Path, batch_rows: int, _: ColumnMap) -> Iterator[pa.Table]:
    return _tables(_ipc_batches(path), batch_rows)


def count_ipc(path: Path) -> int:
    return sum(map(len, _ipc_batches(path)))


def _ipc_batches(path: Path) -> Iterator[pa.RecordBatch]:
    with _open(path) as file:
        is_stream = file.read(len(_IPC_FILE_MAGIC)) != _IPC_FILE_MAGIC
        file.seek(0)
        if is_stream:
            yield from pa.ipc.open_stream(file)
        else:
            reader = pa.ipc.open_file(file)
            yield from map(reader.get_batch, range(reader.num_record_batches))


def _open(path: Path) -> pa.NativeFile:
    path.open("rb").close()  # Python words a refused permission better than Arrow does
    return pa.OSFile(os.fsencode(path))


def _tables(batches: Iterable[pa.RecordBatch], batch_rows: int) -> Iterator[pa.Table]:
    for batch in batches:
        batch.validate(full=True)  # damaged offsets would otherwise crash the process later
        for start in range(0, len(batch), batch_rows):
            yield pa.Table.from_batches([batch.slice(start, batch_rows)])
