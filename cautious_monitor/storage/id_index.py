"""Finds a record's row from its id, in 8 bytes of memory per id."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Ints

_PLACE_BITS = 20
# Also bounds the pause and the memory of one merge, and how many forgotten ids may linger.
_MAX_RUN = 1 << _PLACE_BITS
# A merge costs far less for each id than a look-up in one more run does.
_RUN_RATIO = 16


@dataclass(frozen=True)
class _Run:
    """Consecutive rows."""

    first_row: int
    keys: Ints
    """Sorted. Each is 44 bits of a hash, and then its row's place in the run."""


def hash_ids(ids: Sequence[str]) -> Ints:
    """Python's keyed hash, so nobody can choose ids that collide. It is never stored."""
    return np.fromiter(map(hash, ids), np.int64, len(ids))


class IdIndex:
    """Sorted runs of hashes, merged as they grow. The caller confirms each match."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []

    @property
    def nbytes(self) -> int:
        return sum(run.keys.nbytes for run in self._runs)

    def add(self, hashes: Ints, first_row: int) -> None:
        """Adds consecutive rows, which directly follow those added before."""
        for start in range(0, len(hashes), _MAX_RUN):
            keys = hashes[start : start + _MAX_RUN] << _PLACE_BITS
            run = _Run(first_row + start, np.sort(keys + np.arange(len(keys))))
            while self._runs and _worth_merging(self._runs[-1], run):
                run = _merged(self._runs.pop(), run)
            self._runs.append(run)

    def candidates(self, hashes: Ints) -> tuple[Ints, Ints]:
        """Every pair of a place in `hashes` and a row with the same hash."""
        keys = hashes << _PLACE_BITS
        wanted = np.sort(keys)  # sorted look-ups miss the cache less
        places, rows = [np.zeros(0, int)], [np.zeros(0, int)]
        for run in self._runs:
            at = run.keys.searchsorted(wanted)
            if len(asked := _same_hash(run.keys.take(at, mode="clip"), wanted)) == 0:
                continue
            order, at = np.argsort(keys), at[asked]
            while len(asked := asked[within := at < len(run.keys)]):
                hits = _same_hash(found := run.keys[at := at[within]], wanted[asked])
                asked, at = asked[hits], at[hits] + 1
                places.append(order[asked])
                rows.append(run.first_row + found[hits] % _MAX_RUN)
        return np.concatenate(places), np.concatenate(rows)

    def forget_before(self, row: int) -> None:
        self._runs = [run for run in self._runs if run.first_row + len(run.keys) > row]


def _same_hash(keys: Ints, others: Ints) -> Ints:
    """The places at which they have it."""
    return ((keys ^ others).view(np.uint64) < _MAX_RUN).nonzero()[0]


def _worth_merging(older: _Run, newer: _Run) -> bool:
    sizes = len(older.keys), len(newer.keys)
    return sizes[0] <= _RUN_RATIO * sizes[1] and sum(sizes) <= _MAX_RUN


def _merged(older: _Run, newer: _Run) -> _Run:
    keys = np.concatenate([older.keys, newer.keys + len(older.keys)])
    keys.sort(kind="stable")  # linear, on two sorted halves
    return _Run(older.first_row, keys)
