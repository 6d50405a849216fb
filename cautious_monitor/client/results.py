"""What `score` gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, make_dataclass
from itertools import repeat
from typing import Any, Literal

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
    action: Literal["accept", "review"] | None = None
    audit: bool | None = None
    audit_chance: float | None = None
    calibrated: bool | None = None
    strange_columns: list[dict[str, str]] | None = field(default=None, hash=False)


_NAMES = tuple(each.name for each in fields(Result))
_Unfrozen = make_dataclass("Unfrozen", _NAMES)


def results_of(table: pa.Table) -> list[Result]:
    """One for each row. A column that `Result` lacks, as a newer server may send, is ignored."""
    names = set(table.column_names).intersection(_NAMES)
    return results_from({name: _values(table[name]) for name in names})


def results_from(values: Mapping[str, list[Any]]) -> list[Result]:
    """From a list for `id`, and for any other field."""
    columns = [values.get(name, repeat(None)) for name in _NAMES]
    # Result's own constructor takes five times as long, because the class is frozen.
    results: list[Any] = list(map(_Unfrozen, *columns))
    for result in results:
        result.__class__ = Result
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
    if pa.types.is_list(column.type):
        return list(column.to_pylist())
    keeps_nulls = column.null_count == 0 or pa.types.is_string(column.type)
    values: list[Any] = column.to_numpy().tolist() if keeps_nulls else column.to_pylist()
    return values
