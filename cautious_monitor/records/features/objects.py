"""One table row as an object of plain values, and as JSON text."""

import json
import math
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from cautious_monitor.records.features.values import MAX_VALUE_CHARACTERS, word_of

Row = dict[str, Any]

# In a list or in JSON text, which take many times their size once they are objects.
_MAX_VALUES = 100_000
PLAIN_TYPES = {str, int, float, bool, type(None)}
_INFINITIES = {math.inf, -math.inf}


def as_object(value: object) -> Row:
    """Values without names are named by their places. Raises TypeError or ValueError."""
    if isinstance(value, dict):
        return value
    if isinstance(value, str):
        return _parsed(value)
    if not isinstance(value, list | tuple | np.ndarray):
        raise TypeError
    if len(value) > _MAX_VALUES:
        raise ValueError
    if all(isinstance(item, tuple) and len(item) == 2 for item in value):  # an Arrow map
        return dict(list(value))
    return dict(zip(places_as_names(len(value)), value, strict=True))


@lru_cache(maxsize=1)
def places_as_names(width: int) -> tuple[str, ...]:
    return tuple(map(str, range(width)))


def row_as_json(value: object) -> str:
    """JSON is the one type that holds rows whose values differ in type."""
    row = as_object(value)
    if set(map(type, values := row.values())) <= PLAIN_TYPES:  # as usual, and far quicker
        with suppress(orjson.JSONEncodeError):
            text = orjson.dumps(row)
            # An infinity would be written as null.
            is_exact = b"null" not in text or _INFINITIES.isdisjoint(values)
            if is_exact and len(text) <= MAX_VALUE_CHARACTERS * len(row):
                return text.decode()
    return orjson.dumps(plain_row(row)).decode()


def plain_row(row: Row) -> Row:
    return {str(name): plain_value(value) for name, value in row.items()}


def plain_value(value: Any) -> object:
    """A value of bounded size that JSON holds exactly, and that is read as the given one is."""
    kind = type(value)
    if kind is str:
        text = value[:MAX_VALUE_CHARACTERS]
        return text if text.isascii() else text.encode(errors="replace").decode()
    if kind is float:
        return value if math.isfinite(value) else word_of(value)
    if value is None or kind is bool or (kind is int and abs(value) < 2**63):
        return value
    if isinstance(value, Enum):
        return plain_value(value.value)
    if isinstance(value, np.datetime64 | np.timedelta64) and "ns" in value.dtype.name:
        value = value.astype(value.dtype.name.replace("ns", "us"))  # or its item is an integer
    if getattr(value, "ndim", None) == 0 and type(item := value.item()) is not type(value):
        return plain_value(item)
    return word_of(value)


def _parsed(text: str) -> Row:
    if len(text) > _MAX_VALUES and sum(map(text.count, ",[{")) > _MAX_VALUES:
        raise ValueError
    try:
        value = orjson.loads(text)
    except ValueError:
        try:
            value = json.loads(text)  # which takes the NaN that Python's own encoder writes
        except RecursionError:
            raise ValueError from None
    if isinstance(value, str):
        raise TypeError
    is_flat = text.count("{") + text.count("[") == 1
    return as_object(value) if is_flat else plain_row(as_object(value))
