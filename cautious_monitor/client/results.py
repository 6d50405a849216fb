"""What `score` gives back."""

from dataclasses import dataclass, fields
from itertools import repeat
from typing import Any

import pyarrow as pa

from cautious_monitor.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Result:
    """One record's scores. In a batch, a refused record has only `id` and `error`."""

    id: str
    prediction: int | None = None
    predicted_class: str | None = None
    confidence: float | None = None
    ood_probability: float | None = None
    cautious_confidence: float | None = None
    p_value: float | None = None
    ood_score: float | None = None
    bundle_version: str | None = None
    error: str | None = None


_NAMES = tuple(field.name for field in fields(Result))


def results_of(table: pa.Table) -> list[Result]:
    """One for each row. A column that `Result` lacks, as a newer server may send, is ignored."""
    present = set(table.column_names)
    columns = [_values(table[name]) if name in present else repeat(None) for name in _NAMES]
    # A frozen dataclass's constructor sets each field by a call, which takes three times as long.
    results = [object.__new__(Result) for _ in range(len(table))]
    for result, row in zip(results, zip(*columns, strict=False), strict=False):
        result.__dict__.update(zip(_NAMES, row, strict=True))
    return results


def one_or_all(results: list[Result], is_batch: bool) -> Result | list[Result]:
    """A batch's results as they are. A single record's alone, or an InputError if it is refused."""
    if is_batch:
        return results
    if results[0].error:
        raise InputError(results[0].error)
    return results[0]


def _values(column: pa.ChunkedArray) -> list[Any]:
    # NumPy makes Python values faster than Arrow does, but would turn a null number into NaN.
    keeps_nulls = column.null_count == 0 or pa.types.is_string(column.type)
    values: list[Any] = column.to_numpy().tolist() if keeps_nulls else column.to_pylist()
    return values
