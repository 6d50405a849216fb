"""Sorts each column's codes into a few bins, which is all that g and the `features` test see."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.records.features import encoder

Binned = NDArray[np.uint8]
"""(n, columns) The bin of each cell."""


class Bin(IntEnum):
    """The bins that every column has. Its usual values have those from `FIRST` up."""

    MISSING = 0
    TEXT = 1
    """In a numeric column."""
    NEW = 2
    """None of the categories, or of a numeric column's few values."""
    LOW = 3
    HIGH = 4
    FIRST = 5
    OTHER = 31
    """The categories that are known, but too rare for a bin each."""


BINS = 32
OWN_BINS = Bin.OTHER - Bin.FIRST
MAX_CATEGORIES = 10_000
"""Rarer ones count as new."""

# Equal shares would make the far ends of a column look as usual as its middle.
_TAILS = (0.005, 0.025)
_BODY_BINS, _ROWS_PER_BIN = 12, 60
_HEAVY_SHARE, _MAX_HEAVY = 0.05, 5
_ROWS_PER_VALUE = 10
# How far a code may lie from a value's own. A number may have been rounded on its way.
NUMBER_SLACK, _CATEGORY_SLACK = 2e-5, 2.0**-23
# All columns share one list of edges, each in a stretch of this length.
_STRETCH = 32.0


@dataclass(frozen=True)
class Bins:
    edges: Floats
    """Ascending. A column's are its codes plus `_STRETCH` times its index."""
    bins: Binned
    """Of the codes from each edge up to the next."""
    is_numeric: Bools
    ranges: Floats
    """(2, columns) The least and the greatest code of a number in the reference."""

    @classmethod
    def fit(
        cls, codes: Floats, encoded_by: encoder.Encoder, counted: Bools | None = None
    ) -> tuple[Self, Binned]:
        """Also bins each of the (n, columns) codes as if its row had been left out.

        Those that are not `counted` repeat another, and are left out with it.
        """
        is_numeric = encoded_by.is_numeric
        edges, bins, ranges = [], [], np.zeros((2, len(is_numeric)))
        lone: list[tuple[int, Bools, Bin]] = []
        for column, own in enumerate(codes.T.astype(np.float64)):
            usable = own if counted is None else own[counted[:, column]]
            usable = usable[(usable > encoder.MISSING) & (usable < encoder.TEXT)]
            values, counts = np.unique(usable, return_counts=True)
            if len(values):
                ranges[:, column] = values[[0, -1]]
            if is_numeric[column] and len(values) > min(OWN_BINS, len(usable) / _ROWS_PER_VALUE):
                starts, kinds = _by_quantile(values, counts, encoded_by.zeros[column])
                ends = (values[0], counts[0], Bin.LOW), (values[-1], counts[-1], Bin.HIGH)
                lone += [(column, own == value, bin) for value, count, bin in ends if count == 1]
            else:
                starts, kinds = _by_value(values, counts, is_numeric[column])
                lone.append((column, np.isin(own, values[counts == 1]), Bin.NEW))
            starts = np.array([encoder.MISSING - 1, encoder.MISSING + 0.5, *starts, encoder.TEXT])
            edges.append(starts + _STRETCH * column)
            bins.append([Bin.MISSING, *kinds, Bin.TEXT])
        fitted = cls(
            np.concatenate(edges), np.concatenate(bins).astype(np.uint8), is_numeric, ranges
        )
        held_out = fitted.of(codes)
        for column, rows, bin in lone:
            held_out[rows, column] = bin
        return fitted, held_out

    def of(self, codes: Floats) -> Binned:
        return self.of_column(codes, slice(None))

    def of_column(self, codes: Floats, column: int | slice) -> Binned:
        keys = codes.clip(encoder.MISSING, encoder.TEXT) + self._origins[column]
        binned: Binned = self.bins[self.edges.searchsorted(keys, "right") - 1]
        return binned

    def spans(self, column: int) -> dict[int, tuple[float, float]]:
        """The codes that each of a column's own bins lies between. For one value they are equal."""
        origin = self._origins[column]
        first, end = self.edges.searchsorted(origin + np.array([-1, 1]) * _STRETCH / 2)
        edges, spans = self.edges[first:end] - origin, {}
        for low, high, bin in zip(edges, edges[1:], self.bins[first:end].tolist(), strict=False):
            if Bin.FIRST <= bin < Bin.OTHER:
                middle = float(low + high) / 2
                is_one = high - low < 3 * NUMBER_SLACK
                spans[bin] = (middle, middle) if is_one else (float(low), float(high))
        return spans

    @cached_property
    def _origins(self) -> Floats:
        return _STRETCH * np.arange(len(self.is_numeric))


def count_bins(binned: Binned) -> Ints:
    """(columns, BINS)"""
    columns = binned.shape[1]
    places = binned + BINS * np.arange(columns)
    return np.bincount(places.ravel(), minlength=BINS * columns).reshape(columns, BINS)


def _by_value(values: Floats, counts: Ints, is_numeric: bool) -> tuple[Floats, Ints]:
    """Edges, and the bins before, between and after them. Numbers keep their order."""
    slack = NUMBER_SLACK if is_numeric else _CATEGORY_SLACK
    ranks = np.arange(len(values))
    if not is_numeric:
        ranks = np.argsort(-counts, kind="stable").argsort()
        values, ranks = values[ranks < MAX_CATEGORIES], ranks[ranks < MAX_CATEGORIES]
    bins = np.full(2 * len(values) + 1, Bin.NEW.value)
    bins[1::2] = np.minimum(Bin.FIRST + ranks, Bin.OTHER)
    return np.sort(np.concatenate([values - slack, values + slack])), bins


def _by_quantile(values: Floats, counts: Ints, zero: float) -> tuple[Floats, Ints]:
    """As `_by_value`. A very common value has a bin to itself, and so has 0, the usual default."""
    commonest = np.argsort(-counts, kind="stable")[:_MAX_HEAVY]
    heavy = commonest[counts[commonest] >= _HEAVY_SHARE * counts.sum()]
    others = np.where(np.isin(np.arange(len(values)), heavy), 0, counts).cumsum()
    body = int(np.clip(others[-1] // _ROWS_PER_BIN, 2, _BODY_BINS))
    tails = np.array([tail for tail in _TAILS if tail * others[-1] >= 5])
    levels = np.concatenate([tails, np.arange(1, body) / body, 1 - tails])
    cuts = values[others.searchsorted(levels * others[-1])] + NUMBER_SLACK
    own = values[heavy]
    if len(own) < _MAX_HEAVY and values[0] < zero < values[-1]:
        own = np.append(own, zero)
    alone = own - NUMBER_SLACK, own + NUMBER_SLACK
    ends = [values[0] - NUMBER_SLACK, values[-1] + NUMBER_SLACK]
    edges = np.unique(np.concatenate([ends, cuts, *alone]))
    return edges, np.array([Bin.LOW, *(Bin.FIRST + np.arange(len(edges) - 1)), Bin.HIGH])
