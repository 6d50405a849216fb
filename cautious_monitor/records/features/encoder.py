"""Turns a table row into an embedding with one number, a code, for each column.

A code says all that the monitor needs of a value, and so the value itself need not be kept. Codes
do not depend on which values were seen, so a refit can learn a new category from stored rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.records.columns import Columns
from cautious_monitor.records.features.cells import Cells, FeatureRows, distinct, plain_numbers
from cautious_monitor.records.features.values import hash_of, number_of, word_of

MAX_COLUMNS = 1000
# A category's code lies within ±SPAN, as does that of a number within the reference's range.
SPAN = 2.0
FURTHEST = 8.0
MISSING = -9.0
TEXT = 9.0
"""Text in a numeric column has a code from this up."""
# Past the range, a code grows by 1 each time that the distance grows by e to this power.
FOLDS_PER_UNIT = 4
INFINITIES = ("inf", "-inf")
"""They count as text, since they come of a fault and lie at no distance that could be told."""


@dataclass(frozen=True, eq=False)
class Numeric:
    """A number's code is its place among the knots, and beyond them a logarithm of its distance."""

    name: str
    knots: Floats
    """Distinct quantiles of the reference, with its least and greatest values unless far out."""

    def encode(self, cells: Cells) -> tuple[Floats, Sequence[str | None], Ints | None]:
        """The codes. If there is text: some words or None, and each cell's place among those."""
        if (numbers := plain_numbers(cells)) is not None:
            return self._codes(numbers), (), None
        values, places = distinct(cells)
        if (numbers := plain_numbers(values)) is not None:
            return self._codes(numbers)[places], (), None
        read = [number_of(value) for value in values]
        codes = self._codes(np.array(read, np.float64))
        words = [word_of(v) if n is None else None for v, n in zip(values, read, strict=True)]
        for place, word in enumerate(words):
            if word is not None:
                codes[place] = self.code_of(word)
        return codes[places], words, places

    @staticmethod
    def code_of(word: str) -> float:
        return float(np.float32(TEXT + hash_of(word)))

    def decode(self, codes: Floats) -> Floats:
        """The numbers that the codes stand for. Gaps and text are left out."""
        codes = codes[np.abs(codes) <= FURTHEST].astype(np.float64)
        low_gap, high_gap = self._gaps
        below, above = (np.maximum(side * codes - self._places[-1], 0) for side in (-1, 1))
        numbers: Floats = (
            np.interp(codes, self._places, self.knots)
            - low_gap * np.expm1(FOLDS_PER_UNIT * below)
            + high_gap * np.expm1(FOLDS_PER_UNIT * above)
        )
        return numbers

    def _codes(self, numbers: Floats) -> Floats:
        # A value must get the same code whether it came as float32 or as float64.
        with np.errstate(over="ignore"):
            numbers = numbers.astype(np.float32).astype(np.float64)
        low, high = self.knots[0], self.knots[-1]
        codes: Floats = np.interp(numbers, self.knots, self._places)
        if not (low <= numbers.min(initial=low) and numbers.max(initial=high) <= high):
            low_gap, high_gap = self._gaps
            codes -= np.log1p(np.maximum(low - numbers, 0) / low_gap) / FOLDS_PER_UNIT
            codes += np.log1p(np.maximum(numbers - high, 0) / high_gap) / FOLDS_PER_UNIT
            codes = np.where(np.isnan(codes), MISSING, codes.clip(-FURTHEST, FURTHEST))
            if np.isinf(numbers).any():
                for word in INFINITIES:
                    codes[numbers == float(word)] = self.code_of(word)
        return codes

    @cached_property
    def zero(self) -> float:
        """The code of 0."""
        return float(np.float32(self._codes(np.zeros(1))[0]))

    @cached_property
    def least_gap(self) -> float:
        return float(min(np.diff(self.knots), default=self._gaps[0]))

    @cached_property
    def _places(self) -> Floats:
        return np.linspace(-SPAN, SPAN, len(self.knots)) * (len(self.knots) > 1)

    @cached_property
    def _gaps(self) -> tuple[float, float]:
        """The units of distance below and above the range."""
        gaps = np.diff(self.knots) if len(self.knots) > 1 else [abs(self.knots[0]) or 1]
        return float(gaps[0]), float(gaps[-1])


@dataclass(frozen=True, eq=False)
class Categorical:
    """A category's code is a hash of its text."""

    name: str
    common: tuple[str, ...]
    """The reference's commonest values, so that reports can name them."""

    def encode(self, cells: Cells) -> tuple[Floats, Sequence[str | None], Ints | None]:
        """As `Numeric.encode`. The words are those that are not common."""
        values, places = distinct(cells)
        words, known = [word_of(value) for value in values], self._codes
        codes = np.array([known.get(word) or self.code_of(word or "") for word in words])
        others = [None if word in known else word for word in words]
        return codes[places], others, places

    @staticmethod
    def code_of(word: str) -> float:
        return SPAN * (2 * hash_of(word) - 1)

    @cached_property
    def _codes(self) -> dict[str | None, float]:
        return {None: MISSING, **{word: self.code_of(word) for word in self.common}}


Column = Numeric | Categorical


@dataclass(frozen=True, eq=False)
class Encoder:
    columns: tuple[Column, ...]
    given: tuple[str, ...]
    """The reference's columns in their order, with those that were left out."""

    def rows_in(self, columns: Columns) -> FeatureRows:
        return FeatureRows(columns, self.given)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def name_set(self) -> frozenset[str]:
        return frozenset(self.names)

    @cached_property
    def is_numeric(self) -> Bools:
        return np.array([isinstance(column, Numeric) for column in self.columns])

    @cached_property
    def zeros(self) -> Floats:
        """For each column the code of 0, or NaN for categories."""
        return np.array([own.zero if isinstance(own, Numeric) else np.nan for own in self.columns])

    def encode(self, rows: FeatureRows) -> tuple[Floats, pa.Array]:
        """(n, columns) float32 codes, and for each row a list of the words that it cannot name."""
        count = len(rows.present)
        codes = np.empty((len(self.columns), count), np.float32)
        owners: list[Ints] = []
        found: list[Any] = []
        for own, column in zip(codes, self.columns, strict=True):
            own[:], words, places = column.encode(rows.cells(column.name))
            if places is not None and any(words):
                owners.append(np.flatnonzero(np.array([*map(bool, words)])[places]))
                found.append(np.array(words, object)[places[owners[-1]]])
        return np.ascontiguousarray(codes.T), _lists(owners, found, count)


def _lists(owners: list[Ints], words: list[Any], count: int) -> pa.Array:
    """Each of `count` rows' words, given the row of every word."""
    if not owners:
        return pa.nulls(count, pa.list_(pa.string()))
    rows = np.concatenate(owners)
    order = rows.argsort(kind="stable")
    offsets = rows[order].searchsorted(np.arange(count + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, pa.array(np.concatenate(words)[order], pa.string()))
