"""The count of copies, against one made a record at a time."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from cautious_monitor.drift.repeats import MEMORY_RECORDS, Repeats
from cautious_monitor.drift.sketch import Sketch
from cautious_monitor.windows.sum_table import SumTable

REFERENCE, INPUTS = np.random.default_rng(0).normal(size=(2, 400, 32)).astype(np.float32)
SKETCH = Sketch.fit(REFERENCE)


@settings(max_examples=30)
@given(st.integers(0, 1000), st.integers(1, 500), st.sampled_from([2, 30, 400]))
def test_any_batching_gives_the_plain_count(seed, batch, kinds):
    rng, repeats = np.random.default_rng(seed), Repeats(SKETCH, SumTable())
    inputs, slots = rng.integers(kinds, size=500), rng.integers(4, size=500)
    embeddings = INPUTS[inputs] + np.float32(0.003) * rng.normal(size=(500, 32)).astype(np.float32)
    parts = [
        repeats.count(embeddings[start : start + batch], slots[start : start + batch])
        for start in range(0, 500, batch)
    ]
    copies, runs, last = [], [], {}
    for place, (input, slot) in enumerate(zip(inputs.tolist(), slots.tolist(), strict=True)):
        copies.append(inputs[max(place - MEMORY_RECORDS, 0) : place + 1].tolist().count(input))
        before, run = last.get(slot, (None, 0))
        last[slot] = input, run + 1 if before == input else 1
        runs.append(last[slot][1])
    assert np.concatenate(parts, axis=1).tolist() == [copies, runs]


def test_an_input_that_slowly_changes_is_new_again_once_it_has_moved():
    path = np.linspace(INPUTS[0], INPUTS[1], 1000)
    copies, _ = Repeats(SKETCH, SumTable()).count(path, np.zeros(1000, int))
    assert 3 < np.count_nonzero(copies == 1) < 30


def test_values_at_the_edge_of_float32_are_compared_too():
    huge = INPUTS[[0, 1, 0]] / np.abs(INPUTS).max() * np.finfo(np.float32).max
    rows = np.concatenate([huge, np.zeros((2, 32), np.float32)])
    assert Repeats(SKETCH, SumTable()).count(rows, np.arange(5))[0].tolist() == [1, 1, 2, 1, 2]
