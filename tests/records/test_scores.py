"""Every form of a model's scores, as JSON rows, as a compacted table and in Arrow's types."""

import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

from cautious_monitor.config import LimitSettings
from cautious_monitor.formats.bodies import decode_body, encode_arrow
from cautious_monitor.records import Expected, validate_records
from cautious_monitor.records.compacting import compacted
from cautious_monitor.records.fields import PREDICTION_FIELDS, SCORE_FIELDS

TWO = Expected(1, 2, ("Negative", "Positive"))
THREE = Expected(1, 3, ("ant", "bee", "cat"))
TOP = Expected(1, 5, tuple("abcde"), partial_scores=True)
NUMBERED = Expected(1, 3, ("1", "2", "3"))
log = math.log


def as_rows(rows):
    return rows


def as_compacted(rows):
    """Beside a group whose scores are plain lists."""
    plain = {"embedding": [1]} | {name: [0.5, 0.5] for name in SCORE_FIELDS}
    return compacted([rows, [plain]], PREDICTION_FIELDS).slice(0, len(rows))


def as_arrow(rows):
    return decode_body(encode_arrow(pa.Table.from_pylist(rows)), "", LimitSettings())


ways = pytest.mark.parametrize("way", [as_rows, as_compacted, as_arrow])


def read(output, expected, way=as_rows):
    records, refusals = validate_records(way([{"embedding": [1]} | output]), expected)
    assert refusals == []
    return records


def pipeline(**scores):
    return [{"label": label, "score": score} for label, score in scores.items()]


def tokens(probabilities):
    return [
        {"token": token, "logprob": log(p), "bytes": list(token.encode())}
        for token, p in probabilities.items()
    ]


@ways
@pytest.mark.parametrize(
    ("output", "expected", "probabilities"),
    [
        ({"probability": 0.7}, TWO, [0.3, 0.7]),
        ({"probabilities": 0.7}, TWO, [0.3, 0.7]),
        ({"probabilities": [0.7]}, TWO, [0.3, 0.7]),
        ({"logits": -2}, TWO, [expit(2), expit(-2)]),
        ({"logits": [3.5]}, TWO, [expit(-3.5), expit(3.5)]),
        ({"probability": 1.0000001}, TWO, [0, 1]),
        ({"probability": -1e-9}, TWO, [1, 0]),
        ({"probabilities": [-1e-9, 1.0000001]}, TWO, [0, 1]),
        ({"probabilities": {"cat": 0.5, "ant": 0.2, "Bee": 0.3}}, THREE, [0.2, 0.3, 0.5]),
        ({"probabilities": {"1": 0.2, "0": 0.8}}, TWO, [0.8, 0.2]),
        ({"probabilities": {"0": 0.5, "1": 0.3, "2": 0.2}}, NUMBERED, [0.5, 0.3, 0.2]),
        ({"probabilities": {"3": 0.5, "1": 0.3, "2": 0.2}}, NUMBERED, [0.3, 0.2, 0.5]),
        ({"probabilities": pipeline(POSITIVE=0.9, NEGATIVE=0.1)}, TWO, [0.1, 0.9]),
        ({"probabilities": pipeline(LABEL_1=0.9, LABEL_0=0.1)}, Expected(1, 2), [0.1, 0.9]),
        ({"probabilities": {"label": "NEGATIVE", "score": 0.9}}, TWO, [0.9, 0.1]),
        ({"probabilities": {"Positive": 0.3}}, TWO, [0.7, 0.3]),
        (
            {"probabilities": {"index": 0, "label": "x", "probs": [0.6, 0.4], "num_classes": 2}},
            TWO,
            [0.6, 0.4],
        ),
        ({"logits": {"bee": 1, "cat": 2, "ant": 0}}, THREE, softmax([0, 1, 2])),
        ({"logits": [0, -math.inf, 0]}, THREE, [0.5, 0, 0.5]),
        ({"probabilities": pipeline(d=0.4, a=0.3)}, TOP, [0.3, 0.1, 0.1, 0.4, 0.1]),
        ({"probabilities": [0.3, 0, 0, 0.4, 0]}, TOP, [0.3, 0.1, 0.1, 0.4, 0.1]),
        ({"probabilities": pipeline(d=0.6, unseen=0.2)}, TOP, [0.1, 0.1, 0.1, 0.6, 0.1]),
    ],
)
def test_each_form_gives_its_probabilities(way, output, expected, probabilities):
    records = read(output, expected, way)
    assert records.probabilities[0, : len(probabilities)] == pytest.approx(probabilities)
    assert records.predictions[0] == np.argmax(probabilities)
    assert records.raw_confidences[0] == pytest.approx(max(probabilities))


@pytest.mark.parametrize("key_type", [pa.string(), pa.int32()])
def test_an_arrow_map(key_type):
    keys = ["cat", "ant", "bee"] if key_type == pa.string() else [2, 0, 1]
    scores = [None, list(zip(keys, [0.5, 0.25, 0.25], strict=True))]
    column = pa.array(scores, pa.map_(key_type, pa.float32()))
    table = pa.table({"embedding": [[1.0]] * 2, "probabilities": column})
    for rows in table.slice(1), decode_body(encode_arrow(table), "", LimitSettings()):
        assert validate_records(rows, THREE)[0].probabilities.tolist() == [[0.25, 0.25, 0.5]]


def test_the_top_k_beside_a_whole_reference_keep_their_confidence_and_bring_no_entropy():
    records = read({"probabilities": pipeline(d=0.4, a=0.3)}, Expected(1, 5, tuple("abcde")))
    assert (records.predictions[0], records.raw_confidences[0]) == (3, 0.4)
    assert records.class_counts[0] == 0


@pytest.mark.parametrize("partial", [True, None])
def test_a_thousand_classes_at_two_decimals(partial):
    generator = np.random.default_rng(0)
    exact = softmax(generator.normal(size=(200, 1000)) * np.linspace(0, 5, 200)[:, None], axis=1)
    rounded = exact.round(2)
    rows = [{"embedding": [1], "probabilities": row} for row in rounded.tolist()]
    records, refusals = validate_records(rows, Expected(1, 1000, partial_scores=partial))
    assert refusals == []
    assert rounded.sum(axis=1).min() == 0
    slack = 0.02 if partial else 0.06  # without, a sum within 0.05 of 1 is scaled up
    assert np.abs(records.raw_confidences - exact.max(axis=1)).max() < slack


@ways
@pytest.mark.parametrize(
    ("logprobs", "second", "mass"),
    [
        ({"Positive": log(0.6), "Negative": log(0.2)}, 0.75, 0.8),
        ([log(0.2), log(0.6)], 0.75, 0.8),
        ({"Positive": log(0.6)}, 1, 0.6),
        ({"Positive": log(0.6), "Negative": None}, 1, 0.6),
        ({"Positive": -math.inf, "Negative": log(0.6)}, 0, 0.6),
        ({"Positive": -9999.0, "Negative": -9999.0}, 0.5, 0),
        ({"Negative": -19, "Positive": -15}, expit(4), math.exp(-19) + math.exp(-15)),
        (tokens({" Positive": 0.3, "positive": 0.3, "ĠNeg": 0.2, "The": 0.1}), 0.75, 0.8),
        (tokens({"Sorry": 0.7, "1": 0.1, "N": 0.1}), 0.5, 0),
        ([], 0.5, 0),
        (
            {
                "content": [
                    {
                        "token": "Pos",
                        "logprob": -0.5,
                        "top_logprobs": tokens({"Pos": 0.6, "Neg": 0.2}),
                    },
                    {"token": "itive", "logprob": 0.0, "top_logprobs": tokens({"itive": 1})},
                ]
            },
            0.75,
            0.8,
        ),
        ({"content": [{"token": "Pos", "logprob": log(0.6), "top_logprobs": []}]}, 1, 0.6),
        ({"tokens": ["Pos"], "top_logprobs": [{"Pos": log(0.6), "Neg": log(0.2)}]}, 0.75, 0.8),
    ],
)
def test_logprobs_give_a_share_of_the_labels_and_their_mass(way, logprobs, second, mass):
    records = read({"logprobs": logprobs}, TWO, way)
    assert records.probabilities[0, :2] == pytest.approx([1 - second, second])
    assert math.exp(records.log_masses[0]) == pytest.approx(mass, rel=1e-9, abs=1e-40)


def test_a_token_that_starts_two_labels_counts_for_neither():
    expected = Expected(1, 3, ("card lost", "card stolen", "balance"))
    records = read({"logprobs": tokens({"card": 0.8, "bal": 0.1})}, expected)
    assert math.exp(records.log_masses[0]) == pytest.approx(0.1)


@ways
@pytest.mark.parametrize(
    ("output", "message"),
    [
        ({"probability": 0.7}, "probability: is for two classes, and the model has 3"),
        ({"probabilities": [0.7]}, "probabilities: has 1 values, expected 3"),
        ({"probabilities": {"ant": 0.6, "fox": 0.4}}, "'fox' is none of the model's classes"),
        ({"probabilities": pipeline(ant=0.5, Ant=0.5)}, "two scores for one class"),
        ({"probabilities": {"ant": None}}, "holds no score"),
        ({"probabilities": {"ant": "high"}}, "expected a list of numbers, or scores by class"),
        ({"probabilities": [0.9, 0.8, 0.1]}, "multi-label scores are not supported"),
        ({"probabilities": {"ant": 0.9, "bee": 0.8}}, "multi-label scores are not supported"),
        ({"probabilities": [0.1, 0.2, 0.1]}, "multi-label scores are not supported"),
        ({"probabilities": [70, 20, 10]}, "divide percentages by 100"),
        ({"logits": {"ant": 2.0, "bee": 1.0}}, "lacks a class"),
        ({"logits": [-math.inf] * 3}, "holds NaN, infinity or null"),
        ({"logprobs": {"ant": 0.8, "bee": 0.2}}, "expected natural logarithms"),
    ],
)
def test_a_refusal_names_its_cause(way, output, message):
    _, (refusal,) = validate_records(way([{"embedding": [1]} | output]), THREE)
    assert message in refusal.message
    assert "multi-label" not in message or "logits" not in refusal.message


numbers = st.none() | st.floats() | st.floats(0, 1) | st.integers()
keys = st.sampled_from(["ant", "bee", "0", "2", "label", "score", "index", "probs", "top_logprobs"])
values = st.recursive(
    numbers | keys,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)


@given(
    outputs=st.lists(
        st.dictionaries(st.sampled_from(SCORE_FIELDS), values, max_size=2), max_size=4
    ),
    expected=st.sampled_from([TWO, THREE, TOP, Expected(1)]),
)
def test_any_scores_are_read_or_refused_whatever_their_neighbours(outputs, expected):
    rows = [{"embedding": [1]} | output for output in outputs]
    records, _ = validate_records(rows, expected)
    alone = [validate_records([row], expected)[0] for row in rows]
    assert records.positions.tolist() == [at for at, own in enumerate(alone) if len(own)]
    assert records.raw_confidences.tolist() == [c for own in alone for c in own.raw_confidences]
    assert ((records.raw_confidences >= 0) & (records.raw_confidences <= 1)).all()
