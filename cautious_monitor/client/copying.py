"""Tells a caller's single values from batches, and checks and copies both."""

import reprlib
import struct
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from cautious_monitor.client.converters import (
    ANY_SCORES,
    CONVERTER_OF,
    Converter,
    since_1970,
    to_seconds,
)
from cautious_monitor.errors import InputError
from cautious_monitor.records.features.frames import read_features
from cautious_monitor.records.fields import SCORE_FIELDS, SHARED_FIELDS
from cautious_monitor.records.scores.batches import by_record

Record = dict[str, Any]
_Column = TypeVar("_Column", bound=Sized)

_BAD_VALUES = (AttributeError, OverflowError, RuntimeError, TypeError, ValueError, struct.error)
_PLAIN_TYPES = {str, int, float, bool}


def copy_fields(
    values: Mapping[str, Any],
    known: Sequence[str],
    copy_batch: Callable[[Any, Converter], _Column],
) -> tuple[Record, dict[str, _Column]]:
    """The fields that hold one value, and those that hold a batch of them."""
    single: Record = {}
    columns: dict[str, _Column] = {}
    scores: list[str] = []
    by_row = copy_batch is copy_each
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


def count_records(single: Record, columns: Mapping[str, Sized]) -> int:
    """The number of records in a batch, on which its fields must agree."""
    lengths = {name: len(column) for name, column in columns.items()}
    lengths |= dict.fromkeys(sorted(single.keys() - SHARED_FIELDS), 1)
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise InputError(f"the fields differ in their number of records: {counts}")
    return max(lengths.values())


def copy_column(values: Any, converter: Converter, copy: bool) -> list[object] | pa.Array:
    """Like `copy_each`, but a matrix of numbers is taken in one piece."""
    if isinstance(values, pa.Array):
        return pa.concat_arrays([values]) if copy else values
    is_matrix = type(values) is np.ndarray and values.ndim == 2 and values.dtype.kind in "fiub"
    if not (is_matrix and isinstance(converter.arrow_type, pa.LargeListType)):
        return copy_each(values, converter)
    count, width = values.shape
    matrix = values.astype(item_dtype(converter.arrow_type), order="C", copy=copy)
    return pa.LargeListArray.from_arrays(np.arange(count + 1) * width, matrix.ravel())


def copy_each(values: Any, converter: Converter) -> list[object]:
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


def item_dtype(vector_type: pa.LargeListType) -> np.dtype[Any]:
    return np.dtype(f"f{vector_type.value_type.byte_width}")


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
