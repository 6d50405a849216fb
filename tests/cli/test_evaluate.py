import json
import re

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

from cautious_monitor import ecaue, ece, load
from testing.synthetic import task, task_table
from tests.cli.file_commands import fitted_bundle, refusal, saved, succeeded

HOSTILE = "</title><script>alert(1)</script>"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return fitted_bundle(tmp_path_factory.mktemp("evaluate"), "--name", HOSTILE)


@pytest.fixture
def mixed(tmp_path):
    table = pa.concat_tables([task_table(1500, 1), task_table(500, 2, ood=True)])
    return saved(table, tmp_path / "<img src=x>.parquet")


def test_the_figures_equal_a_recount_from_the_scores(bundle, mixed):
    figures = json.loads(succeeded("evaluate", bundle, mixed, "--json").out)
    parts = zip(task(1500, 1), task(500, 2, ood=True), strict=True)
    embeddings, probabilities, labels = map(np.concatenate, parts)
    scores, ood = load(bundle).score(embeddings, probabilities), labels < 0
    f, g, correct = scores.confidence, scores.ood_probability, scores.prediction == labels
    recount = {
        "records": 2000,
        "accuracy": correct.mean(),
        "ece": ece(f[~ood], correct[~ood]),
        "ecaue": ecaue(f, g, correct, ood),
        "ecaue_without_g": ecaue(f, 0 * g, correct, ood),
        "id_flagged_fraction": (g[~ood] > 0).mean(),
        "auroc": roc_auc_score(ood, scores.ood_score),
    }
    assert {key: figures[key] for key in recount} == pytest.approx(recount, abs=1e-5)
    assert figures["ood_fraction_low"] < 0.25 < figures["ood_fraction_high"]
    assert figures["ecaue_estimate"] == pytest.approx(figures["ecaue"], abs=0.025)


def test_the_table_names_the_positive_class(bundle, mixed):
    out = succeeded("evaluate", bundle, mixed).out
    assert "positive class: OoD" in out
    assert re.search(r"AUROC +1\.000", out)


def test_the_report_is_self_contained_and_keeps_names_as_text(bundle, mixed, tmp_path):
    succeeded("evaluate", bundle, mixed, "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    markup = re.sub(r"<script>.*?</script>", "", page, flags=re.DOTALL)
    assert HOSTILE not in page
    assert "&lt;img src=x&gt;" in markup
    assert not re.search(r"<[^>]*(src|href)=", markup)
    for title in (
        "automated",
        "Reliability",
        "(f, g) grid",
        "OoD score",
        "ROC",
        "recall",
        "coverage",
    ):
        assert title in markup


@pytest.mark.parametrize(
    "table",
    [task_table(50, 1).drop_columns("label"), task_table(1, 1), task_table(50, 1, ood=True)],
    ids=["unlabelled", "one record", "only OoD"],
)
def test_what_is_undefined_is_null(bundle, tmp_path, table):
    path, report = saved(table, tmp_path / "in.parquet"), tmp_path / "report.html"
    figures = json.loads(succeeded("evaluate", bundle, path, "--json", "--report", report).out)
    assert (figures["records"], figures["auroc"], figures["prauc"]) == (len(table), None, None)
    assert "<h2>ROC" not in report.read_text(encoding="utf-8")
    assert re.search(r"AUROC +n/a", succeeded("evaluate", bundle, path).out)


def test_a_report_that_cannot_be_written_is_refused(bundle, mixed, tmp_path):
    report = tmp_path / "nowhere" / "report.html"
    assert "does not exist" in refusal("evaluate", bundle, mixed, "--report", report)


def test_a_report_never_replaces_a_file_of_records(bundle, mixed, tmp_path):
    other = saved(task_table(5, 1), tmp_path / "other.parquet")
    assert "ends in .html" in refusal("evaluate", bundle, mixed, "--report", other)


def test_labels_that_the_bundle_does_not_know_are_pointed_out(bundle, tmp_path):
    table = task_table(20, 1).drop_columns("label").append_column("label", [["cat"] * 20])
    finished = succeeded("evaluate", bundle, saved(table, tmp_path / "named.parquet"))
    assert "20 records have a label that is none of the classes" in finished.err


def test_the_budgets_outcome_equals_a_recount_and_is_marked(mixed, tmp_path):
    bundle, report = fitted_bundle(tmp_path, "--max-error", 0.15), tmp_path / "report.html"
    parts = zip(task(1500, 1), task(500, 2, ood=True), strict=True)
    embeddings, probabilities, labels = map(np.concatenate, parts)
    scores = load(bundle).score(embeddings, probabilities)
    accepted = scores.action == "accept"
    error = (scores.prediction != labels)[accepted].mean()

    automation = succeeded("evaluate", bundle, mixed, "--json").json["automation"]
    own = automation["budget"]
    assert (own["automated"], own["error"]) == pytest.approx((accepted.mean(), error))
    assert [each["max_error"] for each in automation["budgets"]] == [0.01, 0.02, 0.05, 0.15]
    assert own["automated"] < own["automated_in_hindsight"] < 0.9
    assert automation["curve"]["error"][-1] == pytest.approx((scores.prediction != labels).mean())

    out = succeeded("evaluate", bundle, mixed, "--report", report).out
    assert re.search(rf"Error budget of 15%\n +Automated +{accepted.mean():.1%}", out)
    assert re.search(rf"Error when accepted +{error:.1%} +within the budget", out)
    assert '"name": "Budget of 15%"' in report.read_text(encoding="utf-8")


def test_without_a_budget_it_says_what_the_usual_ones_would_automate(bundle, mixed):
    automation = succeeded("evaluate", bundle, mixed, "--json").json["automation"]
    assert automation["budget"] is None
    out = succeeded("evaluate", bundle, mixed).out
    assert "Error budget of" not in out
    for percent, budget in zip((1, 2, 5), automation["budgets"], strict=True):
        assert re.search(rf"(?m)^ +{percent}% .* {budget['automated_in_hindsight']:.1%}$", out)
    assert re.search(r" 1% +not certified", out)
