"""A caller's values to tables, and result tables to `Result`s."""

import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from cautious_monitor.client import Result
from cautious_monitor.client.fields import ids_of, to_batch, to_records, to_tables, with_ids
from cautious_monitor.client.results import results_of
from cautious_monitor.errors import InputError
from cautious_monitor.records.fields import LABEL_FIELDS, PREDICTION_FIELDS


def rows_of(tables):
    rows = [row for table in tables for row in table.to_pylist()]
    return [{name: row[name] for name in sorted(row) if row[name] is not None} for row in rows]


def test_a_batch_of_arrays_is_one_table_that_owns_its_data():
    embedding = np.float32([[1, 2], [3, 4]])
    values = {
        "id": np.array([7, 8]),
        "embedding": embedding,
        "logits": np.array([[1, 2], [3, 4]]).T,
        "timestamp": np.array(["1970-01-02", "1970-01-03"], "M8[ns]"),
        "segment": "eu",
    }
    tables, is_batch = to_batch(values, PREDICTION_FIELDS)
    embedding[:] = 0
    assert (len(tables), is_batch) == (1, True)
    assert tables[0].to_pydict() == {
        "id": ["7", "8"],
        "embedding": [[1, 2], [3, 4]],
        "logits": [[1, 3], [2, 4]],
        "timestamp": [86_400, 172_800],
        "segment": ["eu", "eu"],
    }


def test_classes_by_name_and_by_index_keep_their_order_and_their_type():
    tables, _ = to_batch({"id": range(4), "label": [1, "1", None, 2], "ood": False}, LABEL_FIELDS)
    assert [row.get("label") for row in rows_of(tables)] == [1, "1", None, 2]
    assert ids_of(tables) == ["0", "1", "2", "3"]


def test_missing_and_empty_ids_are_filled():
    tables, _ = to_batch({"id": ["a", None, ""]}, PREDICTION_FIELDS)
    ids = ids_of([with_ids(tables[0]), with_ids(tables[0])])
    assert ids[0] == ids[3] == "a"
    assert all(ids)
    assert len(set(ids)) == 5


scalars = st.none() | st.booleans() | st.integers() | st.floats(width=32) | st.text() | st.binary()
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=2), max_leaves=4) | arrays(
    st.sampled_from(["f2", "f4", "i8", "u1", "?", "U2", "M8[ns]"]),
    array_shapes(min_dims=0, min_side=0, max_side=2),
)


@pytest.mark.parametrize("known", [PREDICTION_FIELDS, LABEL_FIELDS], ids=["prediction", "label"])
@given(data=st.data())
def test_score_and_log_read_a_call_alike(known, data):
    call = data.draw(st.dictionaries(st.sampled_from(list(known)), values, max_size=3))

    def by_records():
        records, is_batch = to_records(call, known)
        return to_tables([{"id": None} | record for record in records]), is_batch

    def outcome(convert):
        try:
            tables, is_batch = convert()
        except InputError as error:
            return str(error)
        return repr(rows_of(tables)), is_batch  # as text, so that NaN equals NaN

    assert outcome(lambda: to_batch(call, known)) == outcome(by_records)


def test_results_are_as_if_constructed():
    rows = [
        {"id": "a", "prediction": 1, "confidence": 0.5, "error": None, "from_the_future": 1},
        {"id": "b", "prediction": None, "confidence": None, "error": "no", "from_the_future": 2},
    ]
    expected = [Result(id="a", prediction=1, confidence=0.5), Result(id="b", error="no")]
    for count in 0, 1, 2:
        results = results_of(pa.Table.from_pylist(rows).slice(0, count))
        assert repr(results) == repr(expected[:count])
    assert set(pickle.loads(pickle.dumps(results))) == set(expected)
    with pytest.raises(FrozenInstanceError):
        results[0].id = "c"
