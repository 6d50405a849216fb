"""Finds a record's row from its id, in 10 bytes of memory per id."""

from collections.abc import Iterator, Sequence

import numpy as np

from cautious_monitor.arrays import Ints

_PLACE_BITS = 20
# Also bounds the pause and the memory of one merge, and how many forgotten ids may linger.
_SHARD_ROWS = 1 << _PLACE_BITS
# A full shard's filter has 16 bits for each id, and passes about one new id in 200.
_WORD_BITS = _PLACE_BITS - 2
_MASKS = np.bitwise_or.reduce(1 << np.random.default_rng(0).integers(64, size=(5, 4096)))
# Shorter runs are not worth a look-up of their own.
_RUN_RATIO = 4


def hash_ids(ids: Sequence[str]) -> Ints:
    """Python's keyed hash, so nobody can choose ids that collide. It is never stored."""
    return np.fromiter(map(hash, ids), np.int64, len(ids))


class IdIndex:
    """The caller confirms each match."""

    def __init__(self) -> None:
        self._shards: list[_Shard] = []

    @property
    def nbytes(self) -> int:
        return sum(shard.nbytes for shard in self._shards)

    def add(self, hashes: Ints, first_row: int) -> None:
        """Adds consecutive rows, which directly follow those added before."""
        while len(hashes):
            if not self._shards or self._shards[-1].rows == _SHARD_ROWS:
                self._shards.append(_Shard(first_row))
            room = _SHARD_ROWS - self._shards[-1].rows
            self._shards[-1].add(hashes[:room])
            hashes, first_row = hashes[room:], first_row + room

    def candidates(self, hashes: Ints) -> tuple[Ints, Ints]:
        """Every pair of a place in `hashes` and a row with the same hash."""
        words, masks = _in_filter(hashes)
        places, rows = [np.zeros(0, int)], [np.zeros(0, int)]
        for shard in self._shards:
            if len(passed := ((shard.filter.take(words) & masks) == masks).nonzero()[0]):
                for found, at in shard.matches(hashes[passed]):
                    places.append(passed[found])
                    rows.append(at)
        return np.concatenate(places), np.concatenate(rows)

    def forget_before(self, row: int) -> None:
        self._shards = [shard for shard in self._shards if shard.first_row + shard.rows > row]


class _Shard:
    """Consecutive rows, in sorted runs that are merged as they grow.

    A binary search misses the cache at most steps, so a Bloom filter first turns new ids away.
    """

    def __init__(self, first_row: int) -> None:
        self.first_row, self.rows = first_row, 0
        self.filter = np.zeros(1 << _WORD_BITS, np.int64)
        self._runs: list[Ints] = []
        """Of keys, each of which is 44 bits of a hash and then its row's place in the shard."""

    @property
    def nbytes(self) -> int:
        return self.filter.nbytes + sum(run.nbytes for run in self._runs)

    def add(self, hashes: Ints) -> None:
        np.bitwise_or.at(self.filter, *_in_filter(hashes))
        run = np.sort((hashes << _PLACE_BITS) | np.arange(self.rows, self.rows + len(hashes)))
        self.rows += len(hashes)
        is_full = self.rows == _SHARD_ROWS
        while self._runs and (is_full or len(self._runs[-1]) <= _RUN_RATIO * len(run)):
            run = np.concatenate([self._runs.pop(), run])
            run.sort(kind="stable")  # linear, on two sorted halves
        self._runs.append(run)

    def matches(self, hashes: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Places in `hashes`, and rows that have the same."""
        lowest = hashes << _PLACE_BITS
        highest = lowest | (_SHARD_ROWS - 1)
        for run in self._runs:
            at, ends = run.searchsorted(lowest), run.searchsorted(highest, "right")
            while len(found := (at < ends).nonzero()[0]):
                yield found, self.first_row + run[at[found]] % _SHARD_ROWS
                at += 1


def _in_filter(hashes: Ints) -> tuple[Ints, Ints]:
    """Each one's word, and the bits that it sets there."""
    return hashes >> (64 - _WORD_BITS), _MASKS.take(hashes & (len(_MASKS) - 1))
