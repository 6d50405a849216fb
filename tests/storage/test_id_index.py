import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cautious_monitor.storage.id_index import IdIndex

hashes = st.lists(st.integers(-5, 5), max_size=12)


@given(st.lists(hashes, max_size=12), hashes)
def test_candidates_equal_a_scan(batches, wanted):
    index, stored = IdIndex(), []
    for batch in batches:
        index.add(np.array(batch, np.int64), len(stored))
        stored += batch
    found = zip(*index.candidates(np.array(wanted, np.int64)), strict=True)
    scan = [(i, row) for i, h in enumerate(wanted) for row, s in enumerate(stored) if h == s]
    assert sorted(found) == scan


def test_many_ids_are_found_in_ten_bytes_each_until_they_are_forgotten():
    index, stored = IdIndex(), np.random.default_rng(0).integers(-(2**63), 2**63, 2**21)
    for rows in np.array_split(np.arange(len(stored)), 7):
        index.add(stored[rows], int(rows[0]))
    assert index.nbytes == 10 * len(stored)
    wanted = np.append(np.arange(0, len(stored), 999), [2**20 - 1, 2**20])
    places, rows = index.candidates(np.append(stored[wanted], stored[wanted] + 1))
    assert sorted(zip(places, rows, strict=True)) == list(enumerate(wanted))
    index.forget_before(2**20 + 1)
    assert sorted(index.candidates(stored[wanted])[1]) == sorted(wanted[wanted >= 2**20])
