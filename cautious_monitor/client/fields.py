"""A caller's values to Arrow tables.

`to_batch` goes there directly, for a caller who waits. `log` takes two steps, so that many calls
can share a request: `to_records` in the caller's thread, and `to_tables` later. Both ways copy
every value, so that the caller may reuse its arrays. `to_records` finds every fault of type, so
that `to_tables` cannot fail a whole batch.
"""

import reprlib
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cautious_monitor.client.converters import (
    ANY_SCORES,
    CONVERTER_OF,
    Converter,
    since_1970,
    to_seconds,
)
from cautious_monitor.errors import InputError
from cautious_monitor.records.features.frames import read_features
from cautious_monitor.records.fields import SCORE_FIELDS, SHARED_FIELDS, TRUTH_FIELDS
from cautious_monitor.records.names import fill_ids
from cautious_monitor.records.scores.batches import by_record
from cautious_monitor.records.scores.forms import ENTRIES, Entry

Record = dict[str, Any]
_Column = TypeVar("_Column", bound=Sized)

_BAD_VALUES = (AttributeError, OverflowError, RuntimeError, TypeError, ValueError, struct.error)
_RECORD_BYTES = 500  # the dict, its id and its numbers
_ITEM_BYTES = 150  # a choice, or a score with its class
_PLAIN_TYPES = {str, int, float, bool}


def split_truth(fields: Mapping[str, Any]) -> tuple[Mapping[str, Any], dict[str, Any]]:
    """The prediction's fields, and any truth that was given with them."""
    if fields.keys().isdisjoint(TRUTH_FIELDS):
        return fields, {}
    truth = {name: fields[name] for name in TRUTH_FIELDS if fields.get(name) is not None}
    return {name: value for name, value in fields.items() if name not in TRUTH_FIELDS}, truth


def to_batch(
    values: Mapping[str, Any], known: Sequence[str], *, copy: bool = True
) -> tuple[list[pa.Table], bool]:
    """The records as tables, in order, and whether they were given as a batch.

    There is one table, unless the batch is empty or gives classes both by name and by index.
    Each has a string column `id`, which is null where none was given. Without `copy`, the
    tables may share the caller's arrays.
    """
    single, columns = _copy_fields(values, known, partial(_copy_column, copy=copy))
    is_batch = bool(columns)
    count = _count(single, columns) if is_batch else 1
    columns = {"id": [None] * count} | {name: [v] * count for name, v in single.items()} | columns
    tables = [
        pa.table({name: _column(name, column[run]) for name, column in columns.items()})
        for run in _runs(columns.get("label", columns.get("prediction", ())), count)
    ]
    return tables, is_batch


def with_ids(table: pa.Table) -> pa.Table:
    """A table of `to_batch`, with a new id for each that is missing or empty."""
    ids = table["id"].combine_chunks()
    if ids.null_count < len(ids):
        is_given = pc.binary_length(ids).cast(pa.bool_())
        ids = pc.if_else(is_given, ids, pa.scalar(None, ids.type))
    return table.set_column(table.column_names.index("id"), "id", fill_ids(ids))


def ids_of(tables: Sequence[pa.Table]) -> list[str]:
    return [id for table in tables for id in table["id"].to_numpy().tolist()]


def to_records(values: Mapping[str, Any], known: Sequence[str]) -> tuple[list[Record], bool]:
    """The records, and whether they were given as a batch."""
    single, columns = _copy_fields(values, known, _copy_each)
    if not columns:
        return [single], False
    _count(single, columns)
    rows = zip(*columns.values(), strict=True)
    return [dict(zip(columns, row, strict=True), **single) for row in rows], True


def size_bytes(record: Record) -> int:
    size = _RECORD_BYTES
    for value in record.values():
        if isinstance(value, (bytes, str)):
            size += len(value)
        elif isinstance(value, list):
            size += sum(map(len, value)) + _ITEM_BYTES * len(value)
    return size


def to_tables(records: Sequence[Record]) -> Iterator[pa.Table]:
    """The records as tables, in order.

    A column has one type, so a new table starts wherever classes change between names and indices.
    """
    for _, run in groupby(records, lambda r: isinstance(r.get("label", r.get("prediction")), str)):
        group = list(run)
        names = sorted(set().union(*group))
        yield pa.table({name: _column(name, [r.get(name) for r in group]) for name in names})


def _copy_fields(
    values: Mapping[str, Any],
    known: Sequence[str],
    copy_batch: Callable[[Any, Converter], _Column],
) -> tuple[Record, dict[str, _Column]]:
    """The fields that hold one value, and those that hold a batch of them."""
    single: Record = {}
    columns: dict[str, _Column] = {}
    scores: list[str] = []
    by_row = copy_batch is _copy_each
    for name, given in values.items():
        if given is None or name not in known:
            continue
        converter = CONVERTER_OF[name]
        try:
            value = _unwrapped(given) if _is_tensor(given) else given
            is_numbers = converter.is_list and name != "logprobs" and _is_numbers(value)
            if is_numbers and (type(value) is list or value.ndim == 1):
                single[name] = converter.copy(value)
                continue
            if not is_numbers and name in SCORE_FIELDS:
                scores.append(name)
                continue
            value = read_features(value, by_row=by_row) if name == "features" else _unwrapped(value)
            if _is_batch(value, converter):
                columns[name] = copy_batch(value, converter)
            else:
                single[name] = converter.copy(value)
        except InputError:
            raise
        except _BAD_VALUES:
            raise _bad_value(name, given) from None
    if columns:  # a flat list beside a batch may have a score for each record
        scores += [name for name in SCORE_FIELDS if single.pop(name, None) is not None]
    for name in scores:
        given = values[name]
        try:
            records = max(map(len, columns.values()), default=1)
            rows, is_batch = by_record(_unwrapped(given) if _is_tensor(given) else given, records)
            if not is_batch:
                single[name] = ANY_SCORES.copy(rows[0])
            elif isinstance(rows, np.ndarray):
                columns[name] = copy_batch(rows, CONVERTER_OF[name])
            else:
                columns[name] = copy_batch(rows, ANY_SCORES)
        except _BAD_VALUES:
            raise _bad_value(name, given) from None
    return single, columns


def _is_numbers(value: Any) -> bool:
    """Whether a vector or a matrix is in the usual form, which needs no further look."""
    if type(value) is np.ndarray:
        return value.ndim > 0 and not value.dtype.hasobject
    return type(value) is list and len(value) > 0 and type(value[0]) is float


def _is_tensor(value: object) -> bool:
    return hasattr(value, "detach")  # torch, without importing it


def _bad_value(name: str, given: Any) -> InputError:
    shape = getattr(given, "shape", None)
    got = f"{type(given).__name__} of shape {tuple(shape)}" if shape else reprlib.repr(given)
    return InputError(f"{name}: expected {CONVERTER_OF[name].wanted}, or a batch, got {got}")


def _count(single: Record, columns: Mapping[str, Sized]) -> int:
    """The number of records in a batch, on which its fields must agree."""
    lengths = {name: len(column) for name, column in columns.items()}
    lengths |= dict.fromkeys(sorted(single.keys() - SHARED_FIELDS), 1)
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise InputError(f"the fields differ in their number of records: {counts}")
    return max(lengths.values())


def _runs(classes: Sequence[object], count: int) -> Iterator[slice]:
    """Stretches of a batch whose classes are all names or all indices."""
    lengths = [count] if count else []
    if len(set(map(type, classes)) - {type(None)}) > 1:
        lengths = [len(list(run)) for _, run in groupby(classes, lambda c: isinstance(c, str))]
    start = 0
    for length in lengths:
        yield slice(start, start + length)
        start += length


def _column(name: str, values: list[Any] | pa.Array) -> pa.Array:
    if isinstance(values, pa.Array):
        return values
    converter = CONVERTER_OF[name]
    if not isinstance(converter.arrow_type, pa.LargeListType):
        return pa.array(values, converter.arrow_type)
    dtype = _item_dtype(converter.arrow_type)
    if name in SCORE_FIELDS and list in set(map(type, values)):
        return pa.array([_unpacked(v) if isinstance(v, bytes) else v for v in values], ENTRIES)
    packed = [value or b"" for value in values]
    return pa.LargeListArray.from_arrays(
        np.cumsum([0, *map(len, packed)]) // dtype.itemsize,
        np.frombuffer(b"".join(packed), dtype),
        mask=pa.array([value is None for value in values], pa.bool_()),
    )


def _unpacked(scores: bytes) -> list[Entry]:
    return [Entry(None, None, score) for score in np.frombuffer(scores).tolist()]


def _item_dtype(vector_type: pa.LargeListType) -> np.dtype[Any]:
    return np.dtype(f"f{vector_type.value_type.byte_width}")


def _unwrapped(value: Any) -> Any:
    """Tensors and series as NumPy arrays, and arrays of no dimension as Python values."""
    if isinstance(value, (str, bytes, int, float, list, tuple, dict)):
        return value
    if not isinstance(value, np.ndarray):
        if _is_tensor(value):
            is_narrow = value.element_size() < 4 and value.is_floating_point()
            value = (value.float() if is_narrow else value).numpy(force=True)
        elif hasattr(value, "__array__") or isinstance(value, range):
            value = np.asarray(value)
        else:
            return value
    if value.ndim:
        return value
    return value[()] if value.dtype.kind == "M" else value.item()


def _is_batch(value: Any, converter: Converter) -> bool:
    if isinstance(value, pa.Array):
        return True
    if isinstance(value, np.ndarray):
        if not (converter.is_list and value.dtype.hasobject):  # such rows are arrays of their own
            return value.ndim > converter.is_list
    elif not isinstance(value, (list, tuple)):
        return False
    if not converter.is_list or len(value) == 0:
        return True
    return value[0] is None or isinstance(_unwrapped(value[0]), (list, tuple, np.ndarray))


def _copy_column(values: Any, converter: Converter, copy: bool) -> list[object] | pa.Array:
    """Like `_copy_each`, but a matrix of numbers is taken in one piece."""
    if isinstance(values, pa.Array):
        return pa.concat_arrays([values]) if copy else values
    is_matrix = type(values) is np.ndarray and values.ndim == 2 and values.dtype.kind in "fiub"
    if not (is_matrix and isinstance(converter.arrow_type, pa.LargeListType)):
        return _copy_each(values, converter)
    count, width = values.shape
    matrix = values.astype(_item_dtype(converter.arrow_type), order="C", copy=copy)
    return pa.LargeListArray.from_arrays(np.arange(count + 1) * width, matrix.ravel())


def _copy_each(values: Any, converter: Converter) -> list[object]:
    if isinstance(values, pa.LargeListArray):
        values = values.to_pylist()
    if isinstance(values, np.ndarray) and not converter.is_list:
        if values.shape[1:] == (1,):  # as argmax gives with keepdim
            values = values[:, 0]
        if values.dtype.kind != "M":
            values = values.tolist()
        elif converter.copy is to_seconds:
            values = since_1970(values).tolist()
    if not converter.is_list and set(map(type, values)) <= _PLAIN_TYPES:
        return list(map(converter.copy, values))
    return [None if value is None else converter.copy(_unwrapped(value)) for value in values]
