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
    assert index.nbytes == 8 * len(stored)
