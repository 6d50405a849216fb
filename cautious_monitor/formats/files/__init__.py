"""Files and image folders as batches of rows, in memory that does not grow with the file."""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa

from cautious_monitor.errors import InputError
from cautious_monitor.formats.files import arrow, delimited, folder, json_lines, mapping, npz
from cautious_monitor.formats.files.normalising import normalise
from cautious_monitor.formats.files.text_values import TextParser
from cautious_monitor.records import Rows
from cautious_monitor.records.column_map import NO_MAP, ColumnMap

__all__ = ["count_rows", "folder_classes", "listed_classes", "read_rows", "resolve_map"]

_Reader = Callable[[Path, int, ColumnMap], Iterator[Rows]]
"""It takes the map only to find a header, or to skip what is not read."""
_BATCH_ROWS = 1024
_TEXT_READERS: dict[str, _Reader] = {
    **dict.fromkeys([".csv", ".tsv"], delimited.read),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], json_lines.read),
}
_READERS: dict[str, _Reader] = {
    **dict.fromkeys([".parquet", ".pq"], arrow.read_parquet),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], arrow.read_ipc),
    **_TEXT_READERS,
    ".npz": npz.read,
}
_COUNTERS: dict[_Reader, Callable[[Path], int]] = {
    arrow.read_parquet: arrow.count_parquet,
    arrow.read_ipc: arrow.count_ipc,
    folder.read: folder.count,
}
# What the libraries raise for a file that is damaged, or is not what its name says.
_DAMAGED_FILE_ERRORS = (
    *(EOFError, NotImplementedError, OSError, OverflowError, ValueError),
    *(pa.ArrowException, zipfile.BadZipFile, zlib.error),
)


def read_rows(
    path: Path, batch_rows: int = _BATCH_ROWS, columns: ColumnMap = NO_MAP
) -> Iterator[Rows]:
    """Batches of at most `batch_rows`, under our field names.

    A bad row keeps its place, for validation to refuse. A fault of the whole file, such as dates
    that could be read two ways, is an `InputError`.
    """
    with _errors_naming(path):
        read = partial(_reader(path), path, batch_rows, columns)
    return _normalised_batches(path, lambda: (mapping.apply_map(rows, columns) for rows in read()))


def resolve_map(given: ColumnMap, paths: Sequence[Path]) -> ColumnMap:
    """The user's settings as exact names. Raises InputError for one that none of the files has."""
    if not given:
        return given
    names: dict[str, None] = {}
    for path in paths:
        with _errors_naming(path):
            names |= dict.fromkeys(_column_names(path, given))
    if not names:
        raise InputError(f"no records in {', '.join(map(str, paths))}")
    with _errors_naming(paths[0]):
        return mapping.resolved(given, list(names))


def count_rows(path: Path, columns: ColumnMap = NO_MAP) -> int | None:
    """None if counting would take reading the whole file."""
    with _errors_naming(path):
        if (reader := _reader(path)) is npz.read:
            return npz.count(path, columns)
        counter = _COUNTERS.get(reader)
        return counter(path) if counter else None


def folder_classes(path: Path) -> tuple[str, ...]:
    """The sorted class names of an image folder, and none for anything else."""
    with _errors_naming(path):
        return folder.classes(path) if path.is_dir() else ()


def listed_classes(path: Path) -> tuple[str, ...]:
    """The class names in their order, if it is a Parquet file that lists them."""
    with _errors_naming(path):
        is_parquet = path.is_file() and _reader(path) is arrow.read_parquet
        return arrow.parquet_classes(path) if is_parquet else ()


def _normalised_batches(path: Path, read: Callable[[], Iterator[Rows]]) -> Iterator[Rows]:
    parser = TextParser(read)
    with _errors_naming(path):
        for rows in read():
            yield normalise(rows, parser)


def _column_names(path: Path, given: ColumnMap) -> Iterator[str]:
    if _reader(path) is npz.read:
        yield from npz.names(path)
        return
    for rows in _reader(path)(path, _BATCH_ROWS, given):
        if isinstance(rows, pa.Table):
            yield from rows.column_names
            return
        yield from mapping.keys_of(rows)  # any later object may have more


def _reader(path: Path) -> _Reader:
    if path.is_dir():
        is_parquet = arrow.parquet_parts(path) and not folder.has_images(path)
        return arrow.read_parquet if is_parquet else folder.read
    if not path.is_file():
        raise InputError("not a regular file" if path.exists() else "no such file or folder")
    name = Path(path.name.lower())
    is_gzip = name.suffix == ".gz"
    reader = _TEXT_READERS.get(Path(name.stem).suffix) if is_gzip else _READERS.get(name.suffix)
    if reader is None:
        raise InputError(f"unknown format; expected {', '.join(_READERS)} or a folder of images")
    return reader


@contextmanager
def _errors_naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except _DAMAGED_FILE_ERRORS as error:
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"{error.filename}: {error.strerror}") from error
        cause = "".join(c if c.isprintable() else " " for c in str(error)[:200]).strip()
        raise InputError(f"{path}: damaged, or not what its name says ({cause})") from error
