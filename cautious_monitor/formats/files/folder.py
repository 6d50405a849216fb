"""A folder of images, with one subfolder per class or none."""

import os
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from cautious_monitor.formats.files.batching import batched
from cautious_monitor.records import Rows, Unreadable
from cautious_monitor.records.column_map import ColumnMap

_IMAGE_SUFFIXES = {
    *(".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pbm"),
    *(".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
}
_SCHEMA = pa.schema({"id": pa.string(), "image": pa.large_binary(), "label": pa.string()})


def read(root: Path, batch_rows: int, _: ColumnMap) -> Iterator[Rows]:
    for rows in batched((_row(root, path) for path in _images(root)), batch_rows):
        has_gaps = any(isinstance(row, Unreadable) for row in rows)
        yield rows if has_gaps else pa.Table.from_pylist(rows, _SCHEMA)


def has_images(folder: Path) -> bool:
    return any(_images(folder))


def count(root: Path) -> int:
    return sum(1 for _ in _images(root))


def classes(root: Path) -> tuple[str, ...]:
    return tuple(_text(path.name) for path in _entries(root) if path.is_dir() and has_images(path))


def _row(root: Path, path: Path) -> tuple[object, int]:
    name = _text(path.relative_to(root).as_posix())
    try:
        image = path.read_bytes()
    except OSError as error:
        return Unreadable(f"cannot read {name}: {error.strerror}"), 0
    label = name.partition("/")[0] if "/" in name else None
    return {"id": name, "image": image, "label": label}, len(image)


def _images(folder: Path) -> Iterator[Path]:
    return (p for p in files(folder) if p.suffix.lower() in _IMAGE_SUFFIXES and not p.is_fifo())


def files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """At any depth, less the hidden ones. A broken link is among them."""
    real = folder.resolve()
    if real in above:  # a link back up the tree
        return
    for path in _entries(folder):
        if path.is_dir():
            yield from files(path, (*above, real))
        else:
            yield path


def _entries(folder: Path) -> Iterator[Path]:
    """In order of name, without what editors and archivers leave behind."""
    names = sorted(path.name for path in folder.iterdir())
    return (folder / name for name in names if not name.startswith(".") and name != "__MACOSX")


def _text(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
