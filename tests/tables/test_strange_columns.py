"""A table row says which of its values are strange."""

import csv
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cautious_monitor import Monitor, fit
from cautious_monitor.records import validate_records
from cautious_monitor.scoring.table.strange import strange_columns
from testing.synthetic import task
from tests.cli.file_commands import saved, succeeded
from tests.tables import ways

USUAL = {
    **{"age": 40, "hours": 40, "income": 30_000, "debt": 0},
    **{"job": "clerk", "status": "working", "region": "north", "confidence": True},
}


def strange(*rows, bundle=None):
    scores = (bundle or ways.bundle()).score(features=rows, probabilities=[[0.3, 0.7]] * len(rows))
    return [[f"{each['name']} {each['reason']}" for each in own] for own in scores.strange_columns]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({}, []),
        ({"region": None}, []),
        ({"hours": 2400}, ["hours is above its usual range"]),
        ({"age": -1}, ["age is below its usual range"]),
        ({"confidence": 7}, ["confidence is above its usual range"]),
        ({"region": ways.RARE}, ["region has a new value"]),
        ({"income": "unknown"}, ["income is not a number"]),
        ({"debt": None}, ["debt is missing"]),
        ({"hours": 1e9, "debt": None}, ["debt is missing", "hours is above its usual range"]),
    ],
)
def test_the_changed_column_is_named_with_its_reason(change, said):
    assert strange(USUAL, USUAL | change) == [[], said]


def test_a_usual_value_is_strange_beside_another():
    ((first, *_),) = strange(USUAL | {"status": "retired"})
    assert "has a rare value for this row's" in first
    assert "status" in first


def test_at_most_three_are_named():
    assert len(strange({"age": "x"})[0]) == 3


def test_clean_rows_name_columns_only_if_they_are_flagged():
    rows, probabilities = ways.sample(2000, 5, odd_share=0)
    scores = ways.bundle().score(features=rows, probabilities=probabilities)
    named, flagged = np.array([*map(bool, scores.strange_columns)]), scores.ood_probability > 0
    assert not named[~flagged].any()
    assert named[flagged].mean() > 0.95


def test_a_broken_cell_is_named_though_its_record_is_not_flagged():
    reference = ways.frame(3000, 0).astype({"income": object})
    reference.loc[::10, "income"] = "unknown"
    labels = reference.pop("repaid")
    scores = ways.scores_for(labels)
    bundle = fit(features=reference, probabilities=scores, labels=labels)
    changes = {"age": "old"}, {"debt": None}, {"income": "unknown", "region": None, "hours": 1e9}
    rows = [{"features": USUAL | change, "probability": 0.7} for change in changes]
    codes = validate_records(rows, bundle.expected)[0].embeddings
    found = strange_columns(bundle.profile.table, codes, flagged=np.zeros(3, bool))
    assert [[each["name"] for each in own] for own in found] == [["age"], ["debt"], []]


def test_a_monitors_results_have_them_beside_a_refused_record():
    rows = [USUAL, USUAL | {"debt": None}]
    missing = [{"name": "debt", "reason": "is missing"}]
    with Monitor(ways.bundle()) as monitor:
        for sent, expected in (rows, [[], missing]), ([None, *rows], [None, [], missing]):
            results = monitor.score(features=sent, probability=[0.7] * len(sent))
            assert [result.strange_columns for result in results] == expected
        assert monitor.score(features=[None], probability=[0.7])[0].error


def test_a_repeated_id_has_those_that_go_with_its_first_answer():
    odd, sent = USUAL | {"income": 1e9, "hours": 500, "age": 300}, {"probability": [0.7] * 2}
    with Monitor(ways.bundle()) as monitor:
        results = monitor.score(id=["a", "a"], features=[USUAL, odd], **sent)
        results += monitor.score(id=["a", "b"], features=[odd, odd], **sent)
    assert [result.ood_probability > 0 for result in results] == [False, False, False, True]
    assert [bool(result.strange_columns) for result in results] == [False, False, False, True]


def test_a_drift_only_bundle_names_them_too():
    reference = ways.frame(1000, 0)
    probabilities = ways.scores_for(reference.pop("repaid"))
    bundle = fit(features=reference, probabilities=probabilities, drift_only=True)
    assert strange(USUAL | {"debt": None}, bundle=bundle) == [["debt is missing"]]
    assert not bundle.score(features=USUAL, probability=[0.7]).calibrated


def test_other_models_have_no_such_field():
    embeddings, probabilities, labels = task(500, seed=0)
    bundle = fit(embeddings, probabilities, labels)
    assert not hasattr(bundle.score(embeddings, logits=probabilities), "strange_columns")
    with Monitor(bundle) as monitor:
        result = monitor.score(embedding=embeddings[0], probabilities=probabilities[0])
    assert result.strange_columns is None


def test_the_score_command_writes_them_and_no_cell_is_a_formula(tmp_path):
    reference = ways.frame(1000, 0).rename(columns={"debt": "=debt"})
    labels = reference.pop("repaid")
    fit(features=reference, probabilities=ways.scores_for(labels), labels=labels).save(
        tmp_path / "bundle"
    )
    live = pd.DataFrame([USUAL] * 2).rename(columns={"debt": "=debt"}).assign(probability=0.7)
    live.loc[1, "=debt"] = None
    path = saved(pa.Table.from_pandas(live), tmp_path / "live.parquet")
    for kind in "parquet", "csv", "jsonl", "npz":
        succeeded("score", tmp_path / "bundle", path, "--out", tmp_path / f"out.{kind}")
    expected = [[], [{"name": "=debt", "reason": "is missing"}]]
    assert pq.read_table(tmp_path / "out.parquet")["strange_columns"].to_pylist() == expected
    with (tmp_path / "out.csv").open() as file:
        assert [json.loads(row["strange_columns"]) for row in csv.DictReader(file)] == expected
    assert list(map(json.loads, np.load(tmp_path / "out.npz")["strange_columns"])) == expected
