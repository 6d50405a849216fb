from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cautious_monitor import InputError, fit, load
from cautious_monitor.records import validate_records
from cautious_monitor.records.features.encoder import MISSING, TEXT, Categorical, Numeric
from cautious_monitor.records.features.values import hash_of
from testing.tables import TableTask, loans


@pytest.fixture(scope="module")
def task():
    generator = np.random.default_rng(0)
    return TableTask.of(loans(4500, generator), "repaid", generator)


def fit_with(task, **columns):
    sent = task.records(task.reference)
    sent["features"] = sent["features"].assign(**columns)
    return fit(**sent, labels=task.reference["repaid"])


def test_a_numbers_code_is_its_place_among_the_knots_and_a_logarithm_beyond():
    column = Numeric("hours", np.array([0.0, 10, 50]))
    beyond = 50 + 40 * (np.e - 1)
    codes, _, _ = column.encode([0, 5, 10, 30, 50, beyond, -10 * (np.e**2 - 1), None, 1e30])
    assert codes == pytest.approx([-2, -1, 0, 1, 2, 2.25, -2.5, MISSING, 8])


def test_codes_decode_to_their_numbers_however_far_out():
    generator = np.random.default_rng(0)
    column = Numeric("x", np.unique(generator.lognormal(3, 2, 33).astype(np.float32)).astype(float))
    numbers = np.append(generator.lognormal(3, 4, 500), -generator.lognormal(3, 2, 50))
    codes = column.encode(numbers.tolist())[0].astype(np.float32)
    assert column.decode(codes) == pytest.approx(numbers, rel=1e-4, abs=1e-5)


def test_the_hash_of_a_word_never_changes():
    assert hash_of("123456789") == (0xCBF43926 >> 9) / 2**23  # CRC-32's check value


@pytest.mark.parametrize(
    "spellings",
    [
        [1, 1.0, "1", " 1.0 ", "1e0", True, "true", "TRUE"],
        [None, float("nan"), "", " ", "NA", "n/a", "NULL", "NaN", "None", "\\N"],
        [0.24, float(np.float32(0.24)), "0.24"],
    ],
)
def test_a_number_means_the_same_however_it_is_written(spellings):
    column = Numeric("x", np.array([0, float(np.float32(0.24)), 1, 7]))
    alone = [column.encode([each])[0][0] for each in spellings]
    assert len({*alone, *column.encode(spellings)[0]}) == 1


def test_a_category_means_the_same_however_it_is_written():
    column = Categorical("x", ("café", "None"))
    codes, words, _ = column.encode(["café", " cafe\u0301", 3, 3.0, "3", "None", None, "NULL"])
    assert len(set(codes)) == 4
    assert codes[0] == codes[1] and codes[2] == codes[3] == codes[4]
    assert codes[5] != codes[6] == codes[7] == MISSING
    assert set(words) == {None, "3"}


def test_text_among_numbers_and_an_absent_column_cost_no_record(task):
    expected = task.fit().expected
    row = task.live.drop(columns="repaid").iloc[0].to_dict()
    rows = [row, row | {"age": "old"}, {"job": "nurse"}, {"other": 1}, None, 7]
    records, refusals = validate_records(
        [{"features": each, "probability": 0.5} for each in rows], expected
    )
    age = expected.encoder.names.index("age")
    assert records.embeddings[1, age] >= TEXT and records.embeddings[2, age] == MISSING
    assert records.words.to_pylist() == [[], ["old"], []]
    assert [refusal.message for refusal in refusals] == [
        "features: has none of the model's columns, such as 'age'",
        "features: missing; send the row's columns, such as 'age'",
        "features: expected an object of values, got 7",
    ]


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.astype(object).where(frame.notna(), "").astype(str),
        lambda frame: frame.convert_dtypes().astype({"job": "category"}),
    ],
)
def test_any_kind_of_table_fits_the_same_bundle(task, convert):
    sent = task.records(task.reference)
    sent["features"] = convert(sent["features"].reset_index(drop=True))
    assert fit(**sent, labels=task.reference["repaid"]).version == task.fit().version


def test_a_saved_bundle_gives_the_same_scores(task, tmp_path):
    (bundle := task.fit()).save(tmp_path / "loans")
    sent = task.records(task.live)
    assert np.array_equal(
        load(tmp_path / "loans").score(**sent).p_value, bundle.score(**sent).p_value
    )


def test_columns_that_cannot_be_watched_are_left_out_with_a_warning(task):
    count, generator = len(task.reference), np.random.default_rng(0)
    label = task.reference["repaid"].to_numpy()
    useless = {
        "unique ids or free text": {
            "row": np.arange(count),
            "ticket": generator.permutation(3 * count)[:count],
            "customer_id": generator.integers(10**8, size=count),
            "uuid": [f"{each:x}" for each in generator.integers(2**60, size=count)],
        },
        "dates or times": {"day": [date(2020, 1, 1) + timedelta(n % 50) for n in range(count)]},
        "ids or times": {"at": 1.7e9 + generator.random(count).cumsum()},
        "one value": {"year": 2015, "source": "web"},
        "no values": {"empty": None},
        "lists": {"tags": [[1, 2]] * count},
        "the label": {
            "outcome": np.where(label, "paid", "lost"),
            "returned": label * 1000 + generator.uniform(0, 900, count),
        },
    }
    summary = fit_with(task, **{k: v for own in useless.values() for k, v in own.items()}).summary
    assert summary["features"] == task.fit().summary["features"]
    for why, columns in useless.items():
        [warning] = [each for each in summary["reference"]["warnings"] if f"holding {why}" in each]
        assert all(repr(name) in warning for name in columns)


def test_columns_that_only_resemble_those_are_kept(task):
    count, generator = len(task.reference), np.random.default_rng(0)
    label = task.reference["repaid"].to_numpy()
    kept = {
        "price_in_cents": generator.integers(10**7, size=count),
        "postcode": [f"P{each}" for each in generator.integers(400, size=count)],
        "strong": label + generator.normal(0, 0.3, count),
        "flag_or_gap": np.where(generator.random(count) < 0.5, 1, np.nan),
        "with_placeholder": np.where(
            generator.random(count) < 0.2, "?", generator.integers(99, size=count)
        ),
    }
    encoder = fit_with(task, **kept).expected.encoder
    assert encoder.names[-len(kept) :] == tuple(kept)
    assert encoder.is_numeric[-len(kept) :].tolist() == [True, False, True, True, True]


def test_a_column_that_the_model_decides_by_is_no_leak():
    amounts = np.random.default_rng(0).normal(size=600)
    second = 1 / (1 + np.exp(-9 * amounts))
    probabilities = np.column_stack([1 - second, second])
    bundle = fit(features={"amount": amounts}, probabilities=probabilities, labels=amounts > 0)
    assert bundle.summary["features"] == ["amount"]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"id": np.arange(50)}, "has no usable column. Left out 'id'"),
        (np.zeros((50, 1001)), "more than 1,000 columns"),
        ({"x" * 300: np.ones(50)}, "name of 300 bytes"),
        (pd.DataFrame(np.ones((50, 2)), columns=["a", "a"]), "two columns named 'a'"),
        (np.ones((50, 2, 2)), "features: expected"),
    ],
)
def test_a_table_that_cannot_be_fitted_says_why(features, message):
    with pytest.raises(InputError, match=message):
        fit(features=features, labels=np.arange(50) % 2)
