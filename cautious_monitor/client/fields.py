"""A caller's values to plain records, and records to Arrow.

The first step runs in the caller's thread. It copies every value, so that the caller may reuse
its arrays, and it finds every fault of type, so that the second step cannot fail a whole batch.
"""

import operator
import reprlib
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from cautious_monitor.errors import InputError

Record = dict[str, Any]

_RECORD_BYTES = 500  # the dict, its id and its numbers


@dataclass(frozen=True)
class _Field:
    copy: Callable[[Any], object]
    wanted: str
    arrow_type: pa.DataType | None
    """None for a class, which is an index or a name."""
    is_list: bool = False


def _packer(code: str) -> Callable[[Any], bytes]:
    dtype = np.dtype(code)

    def pack(values: Any) -> bytes:
        if isinstance(values, (list, tuple)):
            return struct.Struct(f"{len(values)}{code}").pack(*values)  # faster than NumPy
        if values.ndim != 1 or values.dtype.kind not in "fiub":
            raise TypeError
        packed: bytes = values.astype(dtype, copy=False).tobytes()
        return packed

    return pack


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    if not value.isascii():
        value.encode()  # a lone surrogate cannot be sent
    return value


def _texts(values: Any) -> list[str]:
    if not isinstance(values, list | tuple | np.ndarray):
        raise TypeError
    return [_text(value) for value in values]


def _integer(value: Any) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return int(operator.index(value))


def _name(value: Any) -> str:
    if isinstance(value, str):
        return _text(value)
    return str(value if isinstance(value, UUID) else _integer(value))


def _class(value: Any) -> str | int:
    if isinstance(value, str):
        return _text(value)
    if abs(index := _integer(value)) >= 2**63:
        raise OverflowError
    return index


def _flag(value: Any) -> bool:
    if value not in (0, 1):
        raise ValueError
    return bool(value)


def _seconds(value: Any) -> float:
    if isinstance(value, float):
        return value
    if isinstance(value, np.datetime64):
        return float((value - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    if isinstance(value, str):
        value = datetime.fromisoformat(value)
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    return float(value)


def _image(value: Any) -> bytes:
    if not isinstance(value, bytes | bytearray | memoryview):
        raise TypeError
    return bytes(value)


_SCORES = _Field(_packer("d"), "a list of numbers", pa.large_list(pa.float64()), is_list=True)
_NAME = _Field(_name, "a string or an integer", pa.string())
_CLASS = _Field(_class, "a class index or name", None)
_FLAG = _Field(_flag, "true or false", pa.bool_())
_TEXT = _Field(_text, "a string", pa.large_string())

PREDICTION_FIELDS = {
    "id": _NAME,
    "embedding": _Field(_packer("f"), _SCORES.wanted, pa.large_list(pa.float32()), is_list=True),
    "image": _Field(_image, "the bytes of an image file", pa.large_binary()),
    "text": _TEXT,
    "question": _TEXT,
    "choices": _Field(_texts, "a list of strings", pa.list_(pa.string()), is_list=True),
    "probabilities": _SCORES,
    "logits": _SCORES,
    "prediction": _CLASS,
    "confidence": _Field(float, "a number", pa.float64()),
    "timestamp": _Field(_seconds, "a datetime or seconds since 1970", pa.float64()),
    "segment": _NAME,
}
LABEL_FIELDS = {"id": _NAME, "label": _CLASS, "correct": _FLAG, "ood": _FLAG, "selected": _FLAG}
TRUTH = ("label", "correct", "ood")
_FIELDS = PREDICTION_FIELDS | LABEL_FIELDS
_SHARED_BY_A_BATCH = {"timestamp", "segment", "choices", "selected", *TRUTH}


def to_records(values: Mapping[str, Any], known: Mapping[str, _Field]) -> tuple[list[Record], bool]:
    """The records, and whether they were given as a batch."""
    single: Record = {}
    columns: dict[str, list[object]] = {}
    for name, given in values.items():
        if name not in known:
            raise InputError(f"{name}: no such field; expected one of {', '.join(known)}")
        if given is None:
            continue
        field = known[name]
        try:
            value = _unwrapped(given)
            if _is_batch(value, field):
                columns[name] = _copy_each(value, field)
            else:
                single[name] = field.copy(value)
        except (AttributeError, OverflowError, RuntimeError, TypeError, ValueError, struct.error):
            shape = getattr(given, "shape", None)
            got = (
                f"{type(given).__name__} of shape {tuple(shape)}" if shape else reprlib.repr(given)
            )
            raise InputError(f"{name}: expected {field.wanted}, or a batch, got {got}") from None
    if not columns:
        return [single], False
    lengths = {name: len(column) for name, column in columns.items()}
    lengths |= dict.fromkeys(sorted(single.keys() - _SHARED_BY_A_BATCH), 1)
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise InputError(f"the fields differ in their number of records: {counts}")
    rows = zip(*columns.values(), strict=True)
    return [dict(zip(columns, row, strict=True), **single) for row in rows], True


def size_bytes(record: Record) -> int:
    size = _RECORD_BYTES
    for value in record.values():
        if isinstance(value, (bytes, str)):
            size += len(value)
        elif isinstance(value, list):
            size += sum(map(len, value))
    return size


def to_tables(records: Sequence[Record]) -> Iterator[pa.Table]:
    """In order. Classes given by name and by index cannot share a column, and so a table."""
    for _, run in groupby(records, lambda r: isinstance(r.get("label", r.get("prediction")), str)):
        group = list(run)
        names = sorted(set().union(*group))
        yield pa.table({name: _column(name, [r.get(name) for r in group]) for name in names})


def _column(name: str, values: list[Any]) -> pa.Array:
    field = _FIELDS[name]
    if not isinstance(field.arrow_type, pa.LargeListType):
        return pa.array(values, field.arrow_type)
    dtype = np.dtype(f"f{field.arrow_type.value_type.byte_width}")
    packed = [value or b"" for value in values]
    return pa.LargeListArray.from_arrays(
        np.cumsum([0, *map(len, packed)]) // dtype.itemsize,
        np.frombuffer(b"".join(packed), dtype),
        mask=pa.array([value is None for value in values]),
    )


def _unwrapped(value: Any) -> Any:
    """Tensors and series as NumPy arrays, and arrays of no dimension as Python values."""
    if isinstance(value, (str, bytes, int, float, list, tuple)):
        return value
    if not isinstance(value, np.ndarray):
        if hasattr(value, "detach"):  # torch, without importing it
            is_narrow = value.element_size() < 4 and value.is_floating_point()
            value = (value.float() if is_narrow else value).numpy(force=True)
        elif hasattr(value, "__array__") or isinstance(value, range):
            value = np.asarray(value)
        else:
            return value
    if value.ndim:
        return value
    return value[()] if value.dtype.kind == "M" else value.item()


def _is_batch(value: Any, field: _Field) -> bool:
    if isinstance(value, np.ndarray):
        if not (field.is_list and value.dtype.hasobject):  # such rows are arrays of their own
            return value.ndim > field.is_list
    elif not isinstance(value, (list, tuple)):
        return False
    if not field.is_list or len(value) == 0:
        return True
    return value[0] is None or isinstance(_unwrapped(value[0]), (list, tuple, np.ndarray))


def _copy_each(values: Any, field: _Field) -> list[object]:
    if isinstance(values, np.ndarray) and not field.is_list:
        if values.shape[1:] == (1,):  # as argmax gives with keepdim
            values = values[:, 0]
        if values.dtype.kind != "M":
            values = values.tolist()
    return [None if value is None else field.copy(_unwrapped(value)) for value in values]
