"""Fits the encoder: decides what each column is, and leaves out those that cannot be watched."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.errors import InputError
from cautious_monitor.fitting.table.sample import FeatureSample
from cautious_monitor.records.features.cells import plain_numbers
from cautious_monitor.records.features.encoder import Categorical, Column, Encoder, Numeric
from cautious_monitor.records.features.values import NESTED, number_of, word_of

_KNOTS = 33
_NAMED_VALUES, _COPIES_TO_NAME = 40, 5
_NUMERIC_SHARE = 0.95
# As "?" or "unknown" among many different numbers.
_MAX_PLACEHOLDERS, _MANY_NUMBERS = 3, 20
_MIN_ROWS_TO_JUDGE = 30
_LONG_CHARACTERS, _MANY_TEXTS = 60, 100
_EPOCH_SECONDS = 1e9
_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})(\D|$)")
_LIKE_AN_ID = re.compile(r"(?i:(^|[\W_])(id|uuid|key|index)$)|[a-z]I[dD]$")
_COLUMNS_NAMED = 8

_IDS = "unique ids or free text"
_TIMES = "dates or times, which will all be new"


def fit_encoder(sample: FeatureSample) -> tuple[Encoder, dict[str, str]]:
    """Also says what each column holds that is left out. Raises InputError if none is left."""
    found = {name: _column(name, values, sample.rows) for name, values in sample.values.items()}
    left_out = {name: why for name, why in found.items() if isinstance(why, str)}
    columns = tuple(column for column in found.values() if not isinstance(column, str))
    check_some_left(columns, left_out)
    return Encoder(columns, tuple(found)), left_out


def check_some_left(columns: Sequence[Column], left_out: Mapping[str, str]) -> None:
    if not columns:
        raise InputError(" ".join(["features: has no usable column.", *about_left_out(left_out)]))


def about_left_out(left_out: Mapping[str, str]) -> list[str]:
    """A warning for each reason."""
    warnings = []
    for why in dict.fromkeys(left_out.values()):
        names = [repr(name) for name, own in left_out.items() if own == why]
        more = f" and {len(names) - _COLUMNS_NAMED:,} more" * (len(names) > _COLUMNS_NAMED)
        warnings.append(f"Left out {', '.join(names[:_COLUMNS_NAMED])}{more}, for holding {why}.")
    return warnings


def _column(name: str, values: list[Any], rows: int) -> Column | str:
    """The column, or what it holds that makes it of no use."""
    if any(isinstance(value, list | dict) or value == NESTED for value in values):
        return "lists or objects"
    if (numbers := plain_numbers(values)) is None:
        words = Counter(filter(None, map(word_of, values)))
        read = {word: number_of(word) for word in words}
        texts = Counter({word: count for word, count in words.items() if read[word] is None})
        has_placeholders = len(texts) <= _MAX_PLACEHOLDERS and len(words) > _MANY_NUMBERS
        if texts.total() > (1 - _NUMERIC_SHARE) * words.total() and not has_placeholders:
            return _categorical(name, words, len(values))
        numbers = np.array([read.get(word_of(value) or "") for value in values], np.float64)
    return _numeric(name, numbers, rows)


def _categorical(name: str, words: Counter[str], rows: int) -> Categorical | str:
    total = words.total()
    if sum(count for word, count in words.items() if _DATE.match(word)) > _NUMERIC_SHARE * total:
        return _TIMES
    # The share of values that are seen once is the share of later ones that will be new.
    once = sum(count == 1 for count in words.values())
    is_long = len(words) > _MANY_TEXTS and sum(map(len, words)) > _LONG_CHARACTERS * len(words)
    if is_long or (total >= _MIN_ROWS_TO_JUDGE and once > total / 2):
        return _IDS
    if len(words) == 1 and total == rows:
        return "one value throughout"
    common = words.most_common(_NAMED_VALUES)
    return Categorical(name, tuple(word for word, count in common if count >= _COPIES_TO_NAME))


def _numeric(name: str, numbers: Floats, rows: int) -> Numeric | str:
    finite = numbers[np.abs(numbers) < np.finfo(np.float32).max]
    if len(finite) == 0:
        return "no values"
    if len(finite) >= _MIN_ROWS_TO_JUDGE and _are_serial(name, finite, rows):
        return _IDS if finite.min() < _EPOCH_SECONDS else "ids or times"
    finite = finite.astype(np.float32).astype(np.float64)
    knots = np.unique(finite)
    if len(knots) == 1 and len(finite) == len(numbers):
        return "one value throughout"
    if len(knots) > _KNOTS:
        knots = np.unique(np.quantile(finite, np.linspace(0, 1, _KNOTS), method="inverted_cdf"))
    return Numeric(name, knots)


def _are_serial(name: str, numbers: Floats, rows: int) -> bool:
    """Whether they count rows or seconds, so that later ones will lie outside their range."""
    if len(np.unique(numbers)) < 0.99 * len(numbers):
        return False
    steps = np.diff(numbers)
    are_sorted = max((steps >= 0).mean(), (steps <= 0).mean()) > 0.99
    if (numbers % 1).any():
        return bool(are_sorted and numbers.min() > _EPOCH_SECONDS)
    return bool(are_sorted or np.ptp(numbers) < 10 * rows or _LIKE_AN_ID.search(name))
