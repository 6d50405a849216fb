"""A Python caller's table as one Arrow column, without importing pandas or Polars."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from cautious_monitor.errors import InputError
from cautious_monitor.records.columns import row_as_json
from cautious_monitor.records.features.values import word_of

_WANTED = "a pandas, Polars or Arrow table, a dict of columns, or a list of dicts"


def features_column(table: Any) -> pa.Array:
    """A struct, or JSON text for dicts. A dict of plain values is one row."""
    if isinstance(table, Mapping) and not any(np.ndim(each) for each in table.values()):
        table = [table]
    try:
        if isinstance(table, list | tuple):
            texts = [None if row is None else row_as_json(row) for row in table]
            return pa.array(texts, pa.large_string())
        names, columns = zip(*_named_columns(table), strict=True)
        if len(set(names)) < len(names):
            raise InputError(f"features: has two columns named {max(names, key=names.count)!r}")
        return pa.StructArray.from_arrays(columns, names)
    except InputError:
        raise
    except (AttributeError, TypeError, ValueError) as error:
        got = f"{type(table).__name__} ({error})" if str(error) else type(table).__name__
        raise InputError(f"features: expected {_WANTED}, got {got}") from None


def _named_columns(table: Any) -> list[tuple[str, pa.Array]]:
    if hasattr(table, "to_arrow"):
        table = table.to_arrow()
    if isinstance(table, pa.Table | pa.RecordBatch):
        return list(zip(table.column_names, map(_array, table.columns), strict=True))
    if getattr(table, "ndim", 2) != 2:
        raise TypeError("a table has two dimensions")
    named = enumerate(table.T) if isinstance(table, np.ndarray) else table.items()
    return [(str(name), _array(column)) for name, column in named]


def _array(column: Any) -> pa.Array:
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        try:
            column = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError, UnicodeError):  # its values are of mixed types
            column = pa.array([word_of(value) for value in column], pa.string())
    if column.type == pa.string_view():  # from which Arrow cannot select rows
        column = column.cast(pa.large_string())
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
