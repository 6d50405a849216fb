"""A folder that holds one table in many files, as Spark, Hive, Dask and Hugging Face write it."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from cautious_monitor.errors import InputError
from cautious_monitor.formats.files import arrow, folder
from cautious_monitor.formats.files.readers import Reader, reader_of, why_unread
from cautious_monitor.records import Rows
from cautious_monitor.records.column_map import ColumnMap

# These keep the files of rows that were deleted or replaced, and only their logs say which.
_VERSIONED = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


@dataclass(frozen=True)
class Part:
    path: Path
    reader: Reader
    keys: dict[str, str | None] = field(default_factory=dict)
    """The columns that its folders' names give, such as `day=3`."""

    def read(self, batch_rows: int, columns: ColumnMap) -> Iterator[Rows]:
        for rows in self.reader(self.path, batch_rows, columns):
            yield self._with_keys(rows) if self.keys else rows

    def _with_keys(self, rows: Rows) -> Rows:
        if not isinstance(rows, pa.Table):
            return [self.keys | row if isinstance(row, dict) else row for row in rows]
        table = rows
        for name, value in self.keys.items():
            if name not in table.column_names:
                column = pa.repeat(pa.scalar(value, pa.string()), len(table))
                table = table.append_column(name, column)
        with_keys: Rows = table
        return with_keys


def find_parts(root: Path) -> tuple[list[Part], list[Path]]:
    """The parts in order, and the files that are left out and might have held records."""
    _check_is_one_table(root)
    readers, skipped = {}, []
    for path in _listed(root) or sorted(folder.files(root), key=_by_number):
        reader = reader_of(path) if path.is_file() else None
        # Such as _SUCCESS, or the unfinished work in _temporary.
        is_private = any(n[0] == "_" and "=" not in n for n in path.relative_to(root).parts)
        if reader and not is_private:
            readers[path] = reader
        elif not is_private or (reader and path.suffix):
            skipped.append(path)
    if {arrow.read_parquet, arrow.read_ipc} & set(readers.values()):
        skipped += [path for path in readers if path.suffix == ".json"]  # these describe the rest
        readers = {path: each for path, each in readers.items() if path.suffix != ".json"}
    if not readers:
        why = f" ({skipped[0].name}: {why_unread(skipped[0])})" if skipped else ""
        raise InputError(f"holds no images, and no files of records{why}")
    paths = [path for path in readers if path.stat().st_size]  # Spark writes empty parts
    keys = _partition_keys([path.parent.relative_to(root) for path in paths])
    return [
        Part(path, readers[path], each) for path, each in zip(paths, keys, strict=True)
    ], skipped


def _check_is_one_table(root: Path) -> None:
    if (root / "dataset_dict.json").is_file():
        splits = ", ".join(sorted(path.name for path in root.iterdir() if path.is_dir()))
        raise InputError(f"holds a data set's splits ({splits}); name the subfolder of one")
    for pattern, kind in _VERSIONED.items():
        if any(root.glob(pattern)):
            raise InputError(
                f"is a table of {kind}, whose files include deleted rows; write it out as Parquet"
            )


def _listed(root: Path) -> list[Path]:
    """The files of Hugging Face's `save_to_disk`, which may have cached copies beside them."""
    if not ((root / "state.json").is_file() and (root / "dataset_info.json").is_file()):
        return []
    try:
        files = json.loads((root / "state.json").read_bytes())["_data_files"]
        paths = [root / Path(each["filename"]).name for each in files]
    except (LookupError, TypeError) as error:
        raise ValueError("state.json lists no files") from error
    return [path for path in paths if path.stat()]  # raises for one that is gone


def _by_number(path: Path) -> list[list[tuple[int, str]]]:
    """So that `day=2` comes before `day=10`: the rows' order may be their time."""
    pieces = (re.split(r"([0-9]+)", name) for name in path.parts)
    return [
        [(n % 2 and len(p.lstrip("0")), p.lstrip("0")) for n, p in enumerate(each)]
        for each in pieces
    ]


def _partition_keys(folders: Sequence[Path]) -> list[dict[str, str | None]]:
    """As text, like a CSV file's cells, so that `007` stays as it is."""
    levels = (level for path in folders for level in path.parts if "=" in level)
    if not (names := dict.fromkeys(unquote(level.partition("=")[0]) for level in levels)):
        return [{} for _ in folders]
    # It is given names only, and no path that it could take for a cloud's address.
    from pyarrow import dataset

    hive = dataset.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    return [dataset.get_partition_keys(hive.parse(f"{path.as_posix()}/")) for path in folders]
