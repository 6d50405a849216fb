"""Parquet, and Arrow IPC files and streams."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cautious_monitor.records.column_map import ColumnMap

# Without a buffer, Arrow reads a whole row group at once, and that is often the whole file.
_BUFFER_BYTES = 1 << 20
_PARQUET_MAGIC = b"PAR1"
_IPC_FILE_MAGIC = b"ARROW1"
CLASSES_KEY = b"cautious_monitor.classes"
"""In a Parquet file's metadata: the class names in their order, as a JSON list."""


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC


def read_parquet(path: Path, batch_rows: int, _: ColumnMap) -> Iterator[pa.Table]:
    with (
        _open(path) as file,
        pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False) as parquet,
    ):
        tables = _tables(parquet.iter_batches(batch_rows, use_threads=False), batch_rows)
        yield from _with_index(tables, lambda: parquet.metadata.num_rows)


def count_parquet(path: Path) -> int:
    with _open(path) as file:
        return int(pq.read_metadata(file).num_rows)


def parquet_classes(path: Path) -> tuple[str, ...]:
    with _open(path) as file:
        names = json.loads((pq.read_metadata(file).metadata or {}).get(CLASSES_KEY, "[]"))
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise ValueError(f"{CLASSES_KEY.decode()} in its metadata is no list of names")
    return tuple(names)


def read_ipc(path: Path, batch_rows: int, _: ColumnMap) -> Iterator[pa.Table]:
    return _with_index(_tables(_ipc_batches(path), batch_rows), lambda: count_ipc(path))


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


def _with_index(tables: Iterable[pa.Table], count: Callable[[], int]) -> Iterator[pa.Table]:
    """Adds a pandas index of evenly spaced integers, which is stored only as its ends and step."""
    index, done = None, 0
    for table in tables:
        if not done and (index := _range_index(table.schema)) and len(index[1]) != count():
            index = None  # rows were taken or added since, and pandas would ignore it too
        if index:
            values = pa.array(index[1][done : done + len(table)], pa.int64())
            table = table.append_column(index[0], values)
        done += len(table)
        yield table


def _range_index(schema: pa.Schema) -> tuple[str, range] | None:
    match json.loads((schema.metadata or {}).get(b"pandas", "{}")):
        case {
            "index_columns": [
                {"name": str(name), "start": int(), "stop": int(), "step": int()} as ends
            ]
        }:
            if name not in schema.names:
                return name, range(ends["start"], ends["stop"], ends["step"])
    return None
