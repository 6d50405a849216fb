import json

import numpy as np
import pyarrow.csv
import pyarrow.feather
import pyarrow.json
import pyarrow.parquet as pq
import pytest

from cautious_monitor import load
from testing.synthetic import task, task_table
from tests.cli.file_commands import fitted_bundle, refusal, saved, succeeded


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return fitted_bundle(tmp_path_factory.mktemp("score"))


def test_results_follow_the_inputs_in_order(bundle, tmp_path):
    table, out = task_table(2500, seed=1), tmp_path / "out.parquet"
    inputs = (
        saved(table[:2100], tmp_path / "a.parquet"),
        saved(table[2100:], tmp_path / "b.parquet"),
    )
    assert "2,500 records" in succeeded("score", bundle, *inputs, "--out", out).out
    results, scores = pq.read_table(out), load(bundle).score(*task(2500, seed=1)[:2])
    assert results["id"].to_pylist() == table["id"].to_pylist()
    for field in ("prediction", "confidence", "ood_probability", "cautious_confidence", "p_value"):
        assert results[field].to_numpy() == pytest.approx(getattr(scores, field), abs=1e-4)


@pytest.mark.parametrize(
    ("embedding", "error"),
    [
        ([np.nan] * 16, "embedding: holds NaN"),
        ([np.inf] * 16, "embedding: holds NaN, infinity"),
        ([1.0], "embedding: has 1 values, expected 16"),
    ],
)
def test_a_bad_record_costs_only_itself(bundle, tmp_path, embedding, error):
    table, out = task_table(3, seed=1), tmp_path / "out.jsonl"
    rows = table.to_pylist()
    rows[1]["embedding"] = embedding
    path = saved(table.from_pylist(rows), tmp_path / "three.parquet")
    assert "refused 1 of 3" in succeeded("score", bundle, path, "--out", out).err
    first, bad, last = map(json.loads, out.read_text().splitlines())
    assert (bad["id"], bad.get("confidence")) == ("1-1", None)
    assert bad["error"].startswith(error)
    assert first["confidence"] > 0 < last["confidence"]


def test_a_mistake_leaves_the_earlier_results(bundle, tmp_path):
    table, out = task_table(20, seed=1), tmp_path / "out.csv"
    out.write_text("earlier")
    good = saved(table, tmp_path / "good.parquet")
    bare = saved(table.drop_columns("probabilities"), tmp_path / "bare.parquet")
    short = saved(table.set_column(1, "embedding", [[[1.0]] * 20]), tmp_path / "short.parquet")
    empty = saved(table[:0], tmp_path / "empty.parquet")
    for inputs, message in [
        ([good, tmp_path / "gone.parquet"], "gone.parquet"),
        ([good, bare], "bare.parquet: probabilities: missing"),
        ([short], "has 1 values, expected 16"),
        ([empty], "no records"),
    ]:
        assert message in refusal("score", bundle, *inputs, "--out", out)
        assert out.read_text() == "earlier"
    assert "one of the inputs" in refusal("score", bundle, good, "--out", good)
    assert "with a --backbone" in refusal("score", bundle, good, "--out", out, "--max-tokens", 9)
    assert "manifest.json" in refusal("score", tmp_path, good, "--out", out)
    assert ".parquet" in refusal("score", bundle, good, "--out", tmp_path / "out.xyz")


@pytest.mark.parametrize("extension", ["parquet", "arrow", "csv", "jsonl", "npz"])
def test_every_format_holds_the_action(tmp_path, extension):
    bundle, out = fitted_bundle(tmp_path, "--max-error", 0.15), tmp_path / f"out.{extension}"
    succeeded("score", bundle, saved(task_table(100, 1), tmp_path / "in.parquet"), "--out", out)
    read = {
        "parquet": pq.read_table,
        "arrow": pyarrow.feather.read_table,
        "csv": pyarrow.csv.read_csv,
        "jsonl": pyarrow.json.read_json,
        "npz": np.load,
    }
    results, actions = read[extension](out), load(bundle).score(*task(100, 1)[:2]).action
    assert set(actions) == {"accept", "review"}
    assert np.array(results["action"]).tolist() == actions.tolist()
    assert np.array(results["audit"]).tolist() == [False] * 100  # only a monitor asks for labels
