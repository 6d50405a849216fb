"""What a cell holds. Its value decides and not its type, so that every format agrees."""

import math
import unicodedata
import zlib
from datetime import timedelta
from functools import lru_cache

import numpy as np

MAX_VALUE_CHARACTERS = 256
"""Longer text is cut."""
NESTED = "(a list or an object)"
"""Stands for any such value, however large."""

GAP_WORDS = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", r"\n"])
"""How tools write a missing value, in lower case. Labels share them."""

_GAPS = GAP_WORDS | {"nat"}
# "None" is a gap among numbers, but may well be a category.
_NUMBERS = {"true": 1.0, "false": 0.0, "none": math.nan}
_HASH_BITS = 23
_CONTAINERS = (list, dict, tuple, set, np.ndarray)


def word_of(value: object) -> str | None:
    """The value as a category, or None for a gap."""
    if type(value) is str:
        return _tidied(value[:MAX_VALUE_CHARACTERS])
    if value is None:
        return None
    if isinstance(value, _CONTAINERS):
        return NESTED
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    elif isinstance(value, bytes):
        value = value.decode(errors="replace")
    return _tidied(str(value)[:MAX_VALUE_CHARACTERS])


def number_of(value: object) -> float | None:
    """NaN for a gap, and None for text."""
    if (word := word_of(value)) is None:
        return math.nan
    try:
        return float(word)
    except ValueError:
        return _NUMBERS.get(word.lower())


def hash_of(word: str) -> float:
    """In [0, 1), and exact in float32. Bundles depend on it, so it can never change."""
    return (zlib.crc32(word.encode()) >> (32 - _HASH_BITS)) / (1 << _HASH_BITS)


@lru_cache(maxsize=16_384)
def _tidied(text: str) -> str | None:
    word = unicodedata.normalize("NFC", text.strip()).encode(errors="replace").decode()
    return None if word.lower() in _GAPS else word
