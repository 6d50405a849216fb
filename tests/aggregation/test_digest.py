"""What scorers work out for the aggregator changes nothing but who does the work."""

import gc
import pickle
import weakref
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from cautious_monitor.aggregation.digest import joined
from cautious_monitor.records import validate_records
from cautious_monitor.serving.scorer import Scorer
from cautious_monitor.storage.folder import ModelFolder
from cautious_monitor.storage.state import StoredSums
from testing.aggregation import NOW, bundle, open_state
from testing.synthetic import task, task_table


def scored(table):
    return Scorer(bundle()).score(validate_records(table, bundle().expected)[0])


def with_copies(count, seed):
    """Some rows repeat an input from up to 200 rows before."""
    embeddings, generator = task(count, seed)[0], np.random.default_rng(seed)
    for row in range(3, count, 17):
        embeddings[row] = embeddings[max(row - generator.integers(1, 200), 0)]
    return task_table(count, seed).set_column(1, "embedding", pa.array(list(embeddings)))


def stored(folder):
    with ModelFolder(folder).reading() as reader:
        kept = reader.with_payloads(reader.latest(10_000, 10_000))
    return kept.entries.packed_scores.tobytes(), kept.embeddings.tobytes(), len(kept)


@pytest.mark.parametrize("sizes", [[30], [1500], [1024, 1024, 5], [50, 1, 100, 300, 20, 200]])
def test_a_batch_counts_the_same_with_its_parts_digests_as_with_none(tmp_path, sizes):
    digested, plain = open_state(tmp_path / "digested"), open_state(tmp_path / "plain")
    for seed, table_of in enumerate((task_table, with_copies), 1):
        table, ends = table_of(sum(sizes), seed), np.cumsum(sizes)
        batch = joined([scored(table[end - n : end]) for n, end in zip(sizes, ends, strict=True)])
        assert batch.digest
        digested.add_records(batch, NOW)
        plain.add_records(replace(batch, digest=None), NOW)
    assert stored(tmp_path / "digested") == stored(tmp_path / "plain")
    assert stored(tmp_path / "plain")[-1] == 2 * sum(sizes)
    assert plain.snapshot(NOW).counters.repeated_inputs > 0
    digested.close()
    plain.close()
    sums, expected = (sums_in(tmp_path / name) for name in ("digested", "plain"))
    assert sums.keys() == expected.keys()
    for key in sums:
        np.testing.assert_allclose(sums[key], expected[key], atol=1e-3, err_msg=str(key))


def sums_in(folder):
    with closing(ModelFolder(folder).open_journal()) as database:
        return StoredSums(database).read()


def test_a_batch_in_shared_memory_is_read_whole_and_no_view_of_it_is_kept(tmp_path):
    batch, buffers, state = scored(task_table(1500, seed=1)), [], open_state(tmp_path)
    head = pickle.dumps(batch, 5, buffer_callback=buffers.append)
    shared = [np.frombuffer(bytes(buffer.raw()), np.uint8) for buffer in buffers]
    received = pickle.loads(head, buffers=shared)
    assert any(np.shares_memory(received.scored.records.embeddings, each) for each in shared)
    answers, _ = state.add_records(received, NOW)
    for name, column in vars(batch.scored.answers).items():
        np.testing.assert_array_equal(getattr(answers, name), column, strict=True)
    references = [*map(weakref.ref, shared)]
    del received, answers, shared
    gc.collect()
    assert not any(reference() is not None for reference in references)
