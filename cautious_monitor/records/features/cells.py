"""A batch's `features`, column by column."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import orjson
import pyarrow as pa

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.records.columns import Columns, is_present
from cautious_monitor.records.fields import Kind

Cells: TypeAlias = pa.Array | Sequence[Any]
"""One column's values, of any type."""


class FeatureRows:
    """From an Arrow struct, or from objects. A column that a row lacks is a gap."""

    def __init__(self, columns: Columns) -> None:
        rows = columns.typed("features", Kind.ROW)
        self.present: Bools = is_present(rows)
        self._fields: dict[str, pa.Array] = {}
        self._objects: list[dict[str, Any]] = []
        if pa.types.is_struct(rows.type):
            self._fields = dict(zip(rows.type.names, rows.flatten(), strict=True))
        else:
            self._objects = [orjson.loads(text or "{}") for text in rows.to_pylist()]

    @property
    def names(self) -> list[str]:
        return list(self._fields or {name: None for row in self._objects for name in row})

    def having_any(self, names: frozenset[str]) -> Bools:
        if self._objects:
            return np.array([not names.isdisjoint(row) for row in self._objects])
        return self.present & (not names.isdisjoint(self._fields))

    def cells(self, name: str) -> Cells:
        if self._objects:
            return [row.get(name) for row in self._objects]
        return self._fields[name] if name in self._fields else pa.nulls(len(self.present))


def plain_numbers(cells: Cells) -> Floats | None:
    """The cells at once, with NaN for gaps, if none needs reading by itself."""
    if isinstance(cells, pa.Array):
        if not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
            return None
        numbers: Floats = cells.to_numpy(zero_copy_only=False)
        return numbers
    try:
        numbers = np.array(cells, np.float64)
    except (OverflowError, TypeError, ValueError):
        return None
    return numbers if numbers.ndim == 1 else None


def distinct(cells: Cells) -> tuple[Sequence[Any], Ints]:
    """Values to read one by one, and each cell's place among them."""
    if not isinstance(cells, pa.Array):
        return cells, np.arange(len(cells))
    try:
        encoded = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
    except pa.ArrowNotImplementedError:  # nested values
        return as_values(cells), np.arange(len(cells))
    values, places = as_values(encoded.dictionary), encoded.indices.cast(pa.int64())
    return [*values, None], places.fill_null(len(values)).to_numpy()


def as_values(cells: Cells) -> Sequence[Any]:
    if not isinstance(cells, pa.Array):
        return cells
    try:
        values: list[Any] = cells.to_pylist()
    except (KeyError, OverflowError, ValueError):  # such as a date that Python has no year for
        return [str(cells.type)] * len(cells)
    return values
