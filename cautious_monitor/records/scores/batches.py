"""A caller's scores, for one record or for a batch, divided among the records."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cautious_monitor.records.scores.forms import ENTRIES, entries_of, frame_entries, is_entry


def by_record(value: Any, records: int) -> tuple[Any, bool]:
    """A sequence with a row for each record, and whether the value was a batch.

    A flat list of numbers or of {label, score} could be one record's, or have an item for each.
    `records` decides, which is how many the other fields have.
    """
    if (frame := frame_entries(value)) is not None:
        return frame, True
    if isinstance(value, pa.Array | pa.ChunkedArray):
        value = value.to_pylist()
    elif getattr(getattr(value, "dtype", None), "fields", None) and hasattr(value, "to_list"):
        value = value.to_list()  # as an array, a Polars struct would lose its names
    elif hasattr(value, "__array__"):
        value = np.asarray(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        if value.ndim > 1 or value.size == 0:
            return value, True
        is_batch = value.size == records != 1
        return value.reshape((-1, 1) if is_batch else (1, -1)), is_batch
    if not isinstance(value, list | tuple | np.ndarray):
        return [value if _is_object(value) else [value]], False
    if _are_of_one_record(value) and (records == 1 or len(value) != records):
        return [value], False
    return [row if _is_row(row) else [row] for row in value], True


def keyed_column(rows: Any) -> pa.Array | None:
    """Of the rows that `by_record` gives, or None if they are all lists of numbers."""
    if isinstance(rows, pa.Array):
        return rows
    if isinstance(rows, np.ndarray) or not any(map(is_keyed, rows)):
        return None
    return pa.array([None if row is None else entries_of(row) for row in rows], ENTRIES)


def is_keyed(row: Any) -> bool:
    first = row[0] if isinstance(row, list | tuple | np.ndarray) and len(row) else row
    return _is_object(first) or _is_pair(first)


def _are_of_one_record(items: Sequence[Any] | np.ndarray[Any, Any]) -> bool:
    first: Any = next((item for item in items if item is not None), () if len(items) else 0)
    if _is_object(first):
        first = first.model_dump() if hasattr(first, "model_dump") else first
        return is_entry(first) or "token" in first
    return _is_pair(first) or not _is_row(first)


def _is_object(value: object) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "model_dump")


def _is_pair(value: object) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], str)


def _is_row(value: object) -> bool:
    is_sequence = isinstance(value, list | tuple) or bool(getattr(value, "shape", ()))
    return is_sequence or value is None or _is_object(value)
