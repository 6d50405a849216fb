import json

import numpy as np
import pyarrow as pa
import pytest

from cautious_monitor import ecaue, ece, fit
from testing.synthetic import task, task_table
from tests.cli.file_commands import refusal, saved, succeeded


def moved(seed, shift, choices=3):
    """The task in another part of the space, with its scores padded to `choices`."""
    embeddings, probabilities, labels = task(400, seed)
    padded = np.pad(probabilities, ((0, 0), (0, choices - 3)))
    columns = {"embedding": list(np.roll(embeddings, shift, axis=1)), "probabilities": list(padded)}
    return pa.table(columns | {"label": labels})


@pytest.fixture
def paths(tmp_path):
    tables = {"a": moved(0, 0), "<b>": moved(1, 1), "c": moved(2, 2, choices=5)}
    return [saved(table, tmp_path / f"{name}.parquet") for name, table in tables.items()]


def compared(*arguments):
    return json.loads(succeeded("compare", *arguments, "--json").out)


def test_every_ordered_pair_gets_a_mean_and_a_spread(paths, tmp_path):
    result = compared(*paths, "--runs", 3, "--report", tmp_path / "report.html")
    assert len({(pair["id_dataset"], pair["ood_dataset"]) for pair in result["pairs"]}) == 6
    fused = [pair["methods"]["fused"]["ecaue"] for pair in result["pairs"]]
    assert all(figure["std"] > 0 for figure in fused)
    summary = result["summary"]
    assert summary["fused"]["ecaue"]["mean"] == pytest.approx(np.mean([f["mean"] for f in fused]))
    assert summary["fused"]["pairs_improved"] == 6
    assert summary["fused"]["ecaue_ood_only"]["mean"] < 0.01
    assert summary["without_g"]["ecaue_ood_only"]["mean"] > 0.2
    assert summary["x2"]["g_ece"]["mean"] < summary["x2_0"]["g_ece"]["mean"]

    body = (tmp_path / "report.html").read_text(encoding="utf-8").split("<main>")[-1]
    assert '"heatmap"' in body
    assert "<b>" not in body and "\\u003cb\\u003e" not in body


@pytest.mark.parametrize(
    ("method", "settings"),
    [("fused", {}), ("x2", {"discriminator": "x2"}), ("x2_0", {"discriminator": "x2", "alpha": 1})],
)
def test_a_split_equals_fitting_and_scoring_by_hand(tmp_path, method, settings):
    inside, outside = task(400, seed=0), task(200, seed=1, ood=True)
    tables = {"in": task_table(400, seed=0), "out": task_table(200, seed=1, ood=True)}
    paths = [saved(table, tmp_path / f"{name}.parquet") for name, table in tables.items()]
    (pair,) = compared(*paths, "--runs", 1)["pairs"]

    half, rest = np.split(np.random.default_rng([0, 0]).permutation(400), 2)
    mix = [np.concatenate([a[rest], b]) for a, b in zip(inside, outside, strict=True)]
    bundle = fit(*(array[half] for array in inside), calibrator="histogram", **settings)
    scores = bundle.score(*mix[:2])
    f, g, ood = scores.confidence, scores.ood_probability, mix[2] < 0
    by_hand = ecaue(f, g, scores.prediction == mix[2], ood)
    assert pair["methods"][method]["ecaue"] == {
        "mean": pytest.approx(by_hand, abs=1e-5),
        "std": None,
    }
    assert pair["methods"][method]["g_ece"]["mean"] == pytest.approx(ece(g, ood), abs=1e-5)


def test_another_number_of_classes_does_not_give_a_data_set_away(tmp_path):
    same_place = moved(1, 0).set_column(1, "probabilities", [[[0.02] * 50] * 400])
    paths = saved(moved(0, 0), tmp_path / "a.parquet"), saved(same_place, tmp_path / "b.parquet")
    auroc = compared(*paths, "--runs", 2)["pairs"][0]["methods"]["fused"]["auroc"]["mean"]
    assert auroc == pytest.approx(0.5, abs=0.07)


def test_data_sets_without_scores_get_linear_heads(tmp_path):
    paths = [
        saved(moved(i, i).drop_columns("probabilities"), tmp_path / f"{i}.parquet") for i in (0, 1)
    ]
    out = succeeded("compare", *paths, "--runs", 1).out
    assert all(text in out for text in ("X2-0", "X2-95", "ID only", "OoD only", "2 of 2"))


def test_what_cannot_be_compared_is_refused(paths, tmp_path):
    table = moved(3, 3)
    narrow = saved(table.set_column(0, "embedding", [[[1.0]] * 400]), tmp_path / "narrow.parquet")
    bare = saved(table.drop_columns("probabilities"), tmp_path / "bare.parquet")
    tiny = [saved(table[:12], tmp_path / f"tiny{i}.parquet") for i in (0, 1)]
    assert "at least two" in refusal("compare", paths[0])
    assert "listed 2 times" in refusal("compare", paths[0], paths[0])
    assert "narrow has embeddings of 1 values" in refusal("compare", paths[0], narrow)
    assert "bare has none" in refusal("compare", paths[0], bare)
    assert "no data set has 20" in refusal("compare", *tiny)
