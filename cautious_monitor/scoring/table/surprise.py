"""How surprising each cell of a row is, given the column that best predicts it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cautious_monitor.arrays import Bools, Columnar, Floats, Ints
from cautious_monitor.records.features.encoder import FOLDS_PER_UNIT, Encoder
from cautious_monitor.scoring.folds import Folds
from cautious_monitor.scoring.table.bins import BINS, Bin, Binned, Bins, count_bins
from cautious_monitor.scoring.table.parents import find_parents

# As rows that are added to each bin, and to each bin of a parent.
_BIN_PRIOR, _PARENT_PRIOR = 0.05, 10
# Nats for each time that the distance past the range grows by e.
_PER_FOLD = 4
# In folds. Clean values lie this far out too, but no reference row can show that.
_FREE_FOLDS = 0.3
_UNSEEN = slice(Bin.NEW, Bin.HIGH + 1)
_MISMATCH = math.log(4)


@dataclass(frozen=True)
class Cells(Columnar):
    """Some rows' cells, each (n, columns)."""

    binned: Binned
    surprises: Floats
    """In nats."""
    mismatched: Bools
    """Whether the value is much rarer beside its parent's than it is in all."""


@dataclass(frozen=True)
class FittedTable:
    model: "TableModel"
    held_out: Cells
    """The reference's cells, as the model finds them when their fold is left out."""


@dataclass(frozen=True)
class TableModel:
    bins: Bins
    parents: Ints
    given_parent: Floats
    """(columns, BINS of the parent, BINS) Minus the log of each bin's share."""
    alone: Floats
    """(columns, BINS)"""

    @classmethod
    def fit(
        cls,
        codes: Floats,
        encoder: Encoder,
        folds: Folds,
        shared: Bools | None = None,
        parents: Ints | None = None,
    ) -> FittedTable:
        """`shared` marks the columns in which the folds' copies agree."""
        counted = None if shared is None else folds.distinct[:, None] | ~shared
        bins, binned = Bins.fit(codes, encoder, counted)
        parents = find_parents(binned[folds.distinct]) if parents is None else parents
        unseen = count_bins(binned)[:, _UNSEEN] / len(binned)
        surprises, mismatched = np.zeros(binned.shape, np.float32), np.zeros(binned.shape, bool)
        for kept, held_out in folds:
            fold = cls._counted(bins, parents, binned[kept], unseen)
            surprises[held_out] = fold._surprises(binned[held_out])
            mismatched[held_out] = fold.mismatched(binned[held_out])
        held_out_cells = Cells(binned, surprises, mismatched)
        return FittedTable(cls._counted(bins, parents, binned, unseen), held_out_cells)

    def surprises(self, codes: Floats) -> tuple[Binned, Floats]:
        """A number past the reference's range is the more surprising the further out it lies."""
        binned = self.bins.of(codes)
        surprises = self._surprises(binned)
        rows, columns = np.nonzero((binned >= Bin.NEW) & (binned <= Bin.HIGH))
        if len(rows):
            own, (lows, highs) = codes[rows, columns], self.bins.ranges[:, columns]
            beyond = np.maximum(
                FOLDS_PER_UNIT * np.maximum(lows - own, own - highs) - _FREE_FOLDS, 0
            )
            surprises[rows, columns] += _PER_FOLD * beyond * self.bins.is_numeric[columns]
        return binned, surprises

    def mismatched(self, binned: Binned) -> Bools:
        mismatched: Bools = self._mismatches[self._pairs(binned, self.parents)]
        return mismatched

    @classmethod
    def _counted(cls, bins: Bins, parents: Ints, binned: Binned, unseen: Floats) -> Self:
        """A fold without the extreme or lone values has others, so `unseen` is of all rows."""
        columns = len(parents)
        counts = count_bins(binned) + _BIN_PRIOR
        counts[:, _UNSEEN] = unseen * len(binned) + _BIN_PRIOR
        shares = counts / counts.sum(axis=1, keepdims=True)
        pairs = np.bincount(cls._pairs(binned, parents).ravel(), minlength=columns * BINS**2)
        is_child = (parents != np.arange(columns))[:, None, None]
        smoothed = pairs.reshape(columns, BINS, BINS) * is_child + _PARENT_PRIOR * shares[:, None]
        given_parent = -np.log(smoothed / smoothed.sum(axis=2, keepdims=True))
        alone = -np.log(shares)
        # A value that the reference hardly has is strange whatever its parent, and no more so.
        given_parent = np.minimum(given_parent, np.maximum(alone[:, None], math.log(len(binned))))
        return cls(bins, parents, given_parent.astype(np.float32), alone.astype(np.float32))

    def _surprises(self, binned: Binned) -> Floats:
        surprises: Floats = self.given_parent.ravel()[self._pairs(binned, self.parents)]
        return surprises

    @staticmethod
    def _pairs(binned: Binned, parents: Ints) -> Ints:
        """Each cell's place in `given_parent`."""
        places: Ints = binned[:, parents] * np.int32(BINS) + binned
        return places + BINS**2 * np.arange(len(parents))

    @cached_property
    def _mismatches(self) -> Bools:
        mismatches: Bools = (self.given_parent > self.alone[:, None] + _MISMATCH).ravel()
        return mismatches
