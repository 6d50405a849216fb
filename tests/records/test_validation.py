import base64
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from cautious_monitor.records import (
    REASONS,
    Expected,
    Unreadable,
    validate_labels,
    validate_records,
)
from cautious_monitor.records.names import UNKNOWN_CLASS

EXPECTED = Expected(dimension=3, class_count=2, class_names=("cat", "dog"))
GOOD = {"embedding": [1, 2.5, 3], "probabilities": [0.2, 0.8]}
TOP_CLASS = {"probabilities": None, "prediction": "dog", "confidence": 0.7}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"embedding": [1, 2]}, "embedding: has 2 values, expected 3"),
        ({"embedding": [1, float("nan"), 3]}, "embedding: holds NaN"),
        ({"embedding": [1, 1e300, 3]}, "embedding: holds NaN"),
        ({"embedding": [1, None, 3]}, "embedding: holds NaN"),
        ({"embedding": "1 2 3"}, "embedding: expected a list of numbers, got '1 2 3'"),
        ({"embedding": [[1, 2, 3]]}, "embedding: expected a list of numbers"),
        ({"embedding": None}, "embedding: missing"),
        ({"probabilities": [-0.2, 1.2]}, "probabilities: -0.2 is negative"),
        ({"probabilities": [2, 3]}, "probabilities: sum to 5"),
        ({"probabilities": [1.0, 0, 0]}, "probabilities: has 3 values, expected 2"),
        ({"probabilities": None}, "probabilities: missing"),
        ({"probabilities": None, "logits": [float("inf"), 0]}, "logits: holds NaN"),
        (TOP_CLASS | {"prediction": "fox"}, "prediction: 'fox' is none of"),
        (TOP_CLASS | {"confidence": 70}, "confidence: is 70"),
        (TOP_CLASS | {"confidence": None}, "confidence: missing"),
        ({"id": 1.5}, "id: expected a string or an integer"),
        ({"id": "\ud800"}, "id: expected a string or an integer"),
        ({"id": "x" * 257}, "id: is 257 bytes long, and the limit is 256"),
        ({"timestamp": 1.7e12}, "timestamp: is 1700000000000"),
        ({"timestamp": "noon"}, "timestamp: expected an ISO 8601 time"),
    ],
)
def test_a_fault_costs_only_its_record(change, message):
    records, (refusal,) = validate_records([GOOD, GOOD | change, GOOD], EXPECTED)
    assert records.positions.tolist() == [0, 2]
    assert records.embeddings.tolist() == [[1, 2.5, 3]] * 2
    assert refusal.position == 1
    assert refusal.message.startswith(message)


def test_rows_that_are_no_records_are_refused():
    records, refusals = validate_records([7, Unreadable("line 2 is not JSON"), GOOD], EXPECTED)
    assert records.positions.tolist() == [2]
    assert [r.message for r in refusals] == [
        "record: expected an object, got 7",
        "record: line 2 is not JSON",
    ]


def test_the_three_forms_of_output_mix_in_one_batch():
    rows = [GOOD, GOOD | {"probabilities": None, "logits": [1004, 1000]}, GOOD | TOP_CLASS]
    records, _ = validate_records(rows, EXPECTED)
    assert records.predictions.tolist() == [1, 0, 1]
    assert records.raw_confidences == pytest.approx([0.8, softmax([4, 0])[0], 0.7])
    assert records.class_counts.tolist() == [2, 2, 0]


def test_one_probability_is_the_second_classs():
    bare = {"embedding": [1, 2, 3]}
    rows = [bare | {"probability": 0.7}, bare | {"probability": 0.7, "prediction": 0}, GOOD]
    records, (refusal,) = validate_records([*rows, bare | {"probability": 70}], EXPECTED)
    assert records.predictions.tolist() == [1, 0, 1]
    assert records.raw_confidences == pytest.approx([0.7, 0.3, 0.8])
    assert refusal.message == "probability: is 70, expected 0 to 1"


def test_multiple_choice_rows_keep_their_own_width():
    rows = [{"embedding": [1], "logits": logits} for logits in ([-5, -5], [0, 0, 0, 0])]
    records, _ = validate_records(rows, Expected())
    assert records.probabilities.tolist() == [[0.5, 0.5, 0, 0], [0.25] * 4]


def test_a_sliced_table_reads_like_its_dicts():
    rows = [GOOD | {"id": i, "embedding": [i] * (3 + (i == 2))} for i in range(5)]
    table = pa.Table.from_pylist(rows).slice(1)
    (ours, our_refusals), (theirs, their_refusals) = (
        validate_records(source, EXPECTED) for source in (table, rows[1:])
    )
    assert ours.ids.to_pylist() == theirs.ids.to_pylist() == ["1", "3", "4"]
    assert ours.embeddings.tolist() == theirs.embeddings.tolist() == [[1] * 3, [3] * 3, [4] * 3]
    assert our_refusals == their_refusals


def test_missing_ids_are_generated_and_distinct():
    ids = [i for _ in range(2) for i in validate_records([GOOD] * 2, EXPECTED)[0].ids.to_pylist()]
    assert len(set(ids)) == 4


def test_timestamps_in_every_spelling():
    moment = datetime(2026, 3, 1, 9, tzinfo=UTC)
    spellings = [moment.timestamp(), "2026-03-01T10:00:00+01:00", "2026-03-01 09:00:00", moment]
    records, _ = validate_records([GOOD | {"timestamp": t} for t in spellings], EXPECTED)
    assert records.timestamps.tolist() == [moment.timestamp()] * 4
    records, _ = validate_records(pa.Table.from_pylist([GOOD | {"timestamp": moment}]), EXPECTED)
    assert records.timestamps.tolist() == [moment.timestamp()]


def test_images_arrive_as_base64():
    rows = [{"image": base64.b64encode(b"png").decode()}, {"image": "not base64!"}, {}]
    records, refusals = validate_records(rows, Expected(3, 2, (), "image", "backbone"))
    assert records.inputs.to_pylist() == [b"png"]
    assert [r.reason for r in refusals] == ["image", "image"]


def test_a_label_is_an_index_or_a_name_and_any_other_class_is_ood():
    rows = [{"id": "a", "label": label} for label in (1, "1", "2", "0", 2, "fox", -1)]
    labels, _ = validate_labels(rows, ("1", "2"), 2)
    assert labels.truth.labels[:4].tolist() == [1, 0, 1, 0]
    assert labels.truth.ood.tolist() == [False] * 4 + [True] * 3


@pytest.mark.parametrize(
    ("class_names", "expected"),
    [(("apple", "hot\xa0dog"), [0, 0, 1]), (("apple", "Apple"), [1, UNKNOWN_CLASS, UNKNOWN_CLASS])],
)
def test_case_and_spacing_matter_only_where_they_tell_classes_apart(class_names, expected):
    rows = [{"id": "a", "label": label} for label in ("Apple ", "ＡＰＰＬＥ", "Hot  dog")]
    assert validate_labels(rows, class_names, 2)[0].truth.labels.tolist() == expected


def test_a_label_needs_an_id_and_something_to_say():
    labels, refusals = validate_labels([{"label": 1}, {"id": 1}, {"id": 2, "ood": False}], (), 2)
    assert [r.reason for r in refusals] == ["id", "label"]
    assert labels.truth.judged.tolist() == [False]


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("bytes"), inner),
    max_leaves=5,
)
field_names = st.sampled_from([*REASONS, "label", "correct", "ood"])


@given(
    st.lists(st.dictionaries(field_names, json_values, max_size=3), max_size=5),
    st.sampled_from([EXPECTED, Expected(3, None, (), "question"), Expected(3, 2, (), "image")]),
)
def test_every_row_is_either_usable_or_refused_whatever_its_neighbours(changes, expected):
    rows = [GOOD | change for change in changes]
    records, refusals = validate_records(rows, expected, with_truth=True)
    assert sorted([*records.positions, *(r.position for r in refusals)]) == list(range(len(rows)))
    assert np.isfinite(records.embeddings).all()
    assert np.isfinite(records.probabilities).all()
    alone = [len(validate_records([row], expected, with_truth=True)[0]) for row in rows]
    assert np.flatnonzero(alone).tolist() == records.positions.tolist()


def test_a_class_name_that_looks_the_same_is_that_class():
    written = [" dög\n", "do\u0308g", "Dög", "cat "]
    rows = [{"id": "a", "label": label} for label in written]
    assert validate_labels(rows, ("cat", "dög"), 2)[0].truth.labels.tolist() == [1, 1, 1, 0]
    assert validate_labels(rows[3:], ("cat", "cat "), 2)[0].truth.labels.tolist() == [1]
