"""Which reader a file needs, or how to convert one that has none."""

from collections.abc import Callable, Iterator
from pathlib import Path

from cautious_monitor.formats.files import arrow, delimited, json_lines, npz
from cautious_monitor.records import Rows
from cautious_monitor.records.column_map import ColumnMap

Reader = Callable[[Path, int, ColumnMap], Iterator[Rows]]
"""It takes the map only to find a header, or to skip what is not read."""

_TEXT_READERS: dict[str, Reader] = {
    **dict.fromkeys([".csv", ".tsv"], delimited.read),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], json_lines.read),
}
_READERS: dict[str, Reader] = {
    **dict.fromkeys([".parquet", ".pq"], arrow.read_parquet),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], arrow.read_ipc),
    **_TEXT_READERS,
    ".npz": npz.read,
}
_CONVERSIONS = {
    ".npy": "a .npy file holds one array, and no names; put all the arrays in one file: "
    'numpy.savez("records.npz", embedding=..., probabilities=..., label=...)',
    **dict.fromkeys(
        [".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"],
        "spreadsheets are not read; save the sheet as CSV UTF-8, or convert it with "
        'pandas.read_excel(path).to_parquet("records.parquet")',
    ),
    **dict.fromkeys(
        [".pkl", ".pickle", ".joblib", ".pt", ".pth"],
        "a pickle is not safe to load; save a frame with .to_parquet, or arrays with numpy.savez",
    ),
}


def reader_of(file: Path) -> Reader | None:
    name = Path(file.name.lower())
    is_gzip = name.suffix == ".gz"
    reader = _TEXT_READERS.get(Path(name.stem).suffix) if is_gzip else _READERS.get(name.suffix)
    # Hive and Athena give Parquet files no extension.
    return reader or (arrow.read_parquet if arrow.is_parquet(file) else None)


def why_unread(file: Path) -> str:
    unknown = f"unknown format; expected {', '.join(_READERS)}, or a folder of those or of images"
    return _CONVERSIONS.get(file.suffix.lower(), unknown)
