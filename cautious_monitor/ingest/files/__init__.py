"""Files and image folders as batches of rows, in memory that does not grow with the file."""

from collections.abc import Iterator
from pathlib import Path

from cautious_monitor.ingest.files import arrow, folder
from cautious_monitor.records import Rows


def read_rows(path: Path, batch_rows: int = 1024) -> Iterator[Rows]:
    if path.is_dir():
        return folder.read(path, batch_rows)
    return (arrow.read_parquet if path.suffix == ".parquet" else arrow.read_ipc)(path, batch_rows)


def count_rows(path: Path) -> int | None:
    return arrow.count_parquet(path) if path.suffix == ".parquet" else None


def folder_classes(path: Path) -> tuple[str, ...]:
    return folder.classes(path) if path.is_dir() else ()
