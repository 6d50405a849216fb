"""Finds a record's row from its id, in 16 bytes of memory per id."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Ints

# Bounds the pause and the memory of one merge, and how many forgotten ids may linger.
_MAX_RUN = 1 << 20


@dataclass(frozen=True)
class _Run:
    hashes: Ints
    """Sorted."""
    rows: Ints
    last_row: int


def hash_ids(ids: Sequence[str]) -> Ints:
    """Python's keyed hash, so nobody can choose ids that collide. It is never stored."""
    return np.fromiter(map(hash, ids), np.int64, len(ids))


class IdIndex:
    """Sorted runs of 64-bit hashes, merged as they grow. The caller confirms each match."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []

    @property
    def nbytes(self) -> int:
        return sum(run.hashes.nbytes + run.rows.nbytes for run in self._runs)

    def add(self, hashes: Ints, first_row: int) -> None:
        """Adds consecutive rows, which follow all those added before."""
        if len(hashes) == 0:
            return
        order = np.argsort(hashes)
        run = _Run(hashes[order], first_row + order, first_row + len(hashes) - 1)
        while self._runs and _worth_merging(self._runs[-1], run):
            run = _merged(self._runs.pop(), run)
        self._runs.append(run)

    def candidates(self, hashes: Ints) -> tuple[Ints, Ints]:
        """Every pair of a place in `hashes` and a row with the same hash."""
        order = np.argsort(hashes)  # sorted look-ups miss the cache less
        wanted = hashes[order]
        places, rows = [np.zeros(0, int)], [np.zeros(0, int)]
        for run in self._runs:
            asked, at = np.arange(len(wanted)), run.hashes.searchsorted(wanted)
            while (hits := run.hashes.take(at, mode="clip") == wanted[asked]).any():
                hits &= at < len(run.hashes)
                asked, at = asked[hits], at[hits]
                places.append(order[asked])
                rows.append(run.rows[at])
                at = at + 1
        return np.concatenate(places), np.concatenate(rows)

    def forget_before(self, row: int) -> None:
        self._runs = [run for run in self._runs if run.last_row >= row]


def _worth_merging(older: _Run, newer: _Run) -> bool:
    sizes = len(older.hashes), len(newer.hashes)
    return sizes[0] <= 2 * sizes[1] and sum(sizes) <= _MAX_RUN


def _merged(older: _Run, newer: _Run) -> _Run:
    hashes = np.concatenate([older.hashes, newer.hashes])
    order = np.argsort(hashes, kind="stable")  # linear, on two sorted halves
    return _Run(hashes[order], np.concatenate([older.rows, newer.rows])[order], newer.last_row)
