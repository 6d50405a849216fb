"""One suite for both back ends, through a real server. Each test has a model of its own."""

import io
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cautious_monitor import Client, Monitor, fit
from testing import recount
from testing.aggregation import bundle
from testing.chaos import faulty_server, tar_of
from testing.refits import fields, shifted_table
from testing.server import Server, eventually
from testing.synthetic import task, task_table
from tests.cli.file_commands import call, saved

pytestmark = pytest.mark.slow

MODELS = ("counting", "poison", "same", "refits", "uploads", "budget")


@pytest.fixture(scope="module", params=["local", "ray"])
def server(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("backends")
    for name in MODELS:
        bundle().save(folder / name)
    bundles = (folder / name for name in MODELS)
    with faulty_server(folder, *bundles, config="scorers.max = 1", backend=request.param) as server:
        yield server


def test_a_budget_is_set_while_serving_and_decides_as_a_monitor_does(server):
    def command(*arguments):
        return call("budget", "--url", server.url, "--model", "budget", *arguments)

    assert command().out == "The model has no error budget.\n"
    refused = command("--max-error", 0.001)
    assert (refused.code, "least budget that it can certify" in refused.err) == (2, True)
    assert "The budget is 15%" in command("--max-error", 0.15).out
    with Monitor(bundle()) as monitor, Client(server.url, "budget") as client:
        monitor.set_budget(0.15)
        for seed in range(4):
            rows = task_table(300, seed + 1, ood=seed == 2)
            answers = client.score(**fields(rows))
            wanted = monitor.score(**fields(rows))
            assert [(a.action, a.audit) for a in answers] == [(w.action, w.audit) for w in wanted]
            server.results("budget", "labels", rows)
            monitor.label(rows["id"].to_pylist(), rows["label"].to_pylist())
        assert {answer.action for answer in answers} == {"accept", "review"}
        assert server.status("budget")["budget"] == pytest.approx(monitor.status()["budget"])
    assert command("--reset").out == "The model has no error budget.\n"


def test_each_record_and_label_counts_once_and_shows_at_once(server):
    table, answers = task_table(400, seed=1), []
    assert server.results("counting", "labels", table[:5])[0]["status"] == "waiting"
    for start in range(0, 400, 40):
        answers += server.results("counting", "predictions", table[start : start + 40])
        listed = {model["name"]: model for model in server.http.get("/v1/models").json()["models"]}
        assert listed["counting"]["counters"]["records"] == start + 40
    assert server.results("counting", "predictions", table) == answers
    server.results("counting", "labels", table)
    server.http.post("/v1/models/counting/predictions", content=b"{junk")

    status, truths = server.status("counting"), recount.truths(answers, table["label"].to_pylist())
    counted = {name: count for name, count in status["counters"].items() if count}
    assert counted == {
        "records": 400,
        "repeated_records": 400,
        "rejected_records": {"body": 1},
        "labels": 400,
        "replaced_labels": 5,
    }
    assert status["windows"]["1h"]["ecaue"] == pytest.approx(recount.ecaue(answers, truths))


def test_a_record_that_breaks_its_scorer_is_refused_alone(server):
    rows = task_table(1500, seed=1).to_pylist()
    rows[1100]["id"], rows[3]["embedding"] = "raise", [1.0]
    results = server.results("poison", "predictions", rows)
    assert [result["id"] for result in results] == [row["id"] for row in rows]
    assert [place for place, result in enumerate(results) if "error" in result] == [3, 1100]
    assert "ZeroDivisionError" in results[1100]["error"]
    counters = server.status("poison")["counters"]
    assert counters["records"] == 1498
    assert counters["rejected_records"] == {"embedding": 1, "scorer": 1}


def test_the_same_records_give_the_same_through_serve_monitor_and_check(server, tmp_path):
    """In batches of 100, as `check` takes them, since the adaptive g follows the batches."""
    mixed = pa.concat_tables([task_table(700, seed=2), shifted_table(300, seed=3)])
    mixed = mixed.take(np.random.default_rng(0).permutation(1000))
    table = pa.concat_tables([task_table(1000, seed=1), mixed])
    monitor = Monitor(server.folder / "same")
    with Client(server.url, "same", timeout_seconds=60) as client:
        for start in range(0, 2000, 100):
            batch = fields(table[start : start + 100], "label")
            answers = [vars(result) for result in client.score(**batch)]
            for one, other in zip(answers, monitor.score(**batch), strict=True):
                assert one == pytest.approx(vars(other), abs=1e-3)
        assert client.flush()
    served, local = server.status("same"), monitor.status()
    assert local["counters"] == served["counters"]
    assert local["verdict"]["headline"] == served["verdict"]["headline"]
    assert local["windows"]["1h"] == pytest.approx(served["windows"]["1h"], abs=1e-5)

    stamped = table.append_column("timestamp", [[1.8e9] * 2000])
    checked = call("check", server.folder / "same", saved(stamped, tmp_path / "a.pq"), "--json")
    assert checked.json["figures"] == pytest.approx(served["windows"]["1h"], abs=1e-5)
    assert checked.json["verdict"]["headline"] == served["verdict"]["headline"]
    own = bundle().score(*map(fields(table[1900:]).get, ("embedding", "probabilities")))
    assert max([answer["ood_probability"] for answer in answers] - own.ood_probability) > 0.1


def test_review_refit_and_export_run_as_jobs(server):
    server.results("refits", "predictions", table := shifted_table(600, seed=1))
    assert server.http.get("/v1/models/refits/review").json()["groups"]
    assert server.post("refits", "refit", None).json()["refit"]["state"] == "waiting_for_labels"
    server.results("refits", "labels", table)
    eventually(lambda: server.status("refits")["refit"]["state"] == "promoted", 120)
    (answer,) = server.results("refits", "predictions", shifted_table(1, seed=2))
    assert answer["bundle_version"] != bundle().version
    exported = pq.read_table(io.BytesIO(server.http.get("/v1/models/refits/export").content))
    assert exported["label"].to_pylist() == [*table["label"].to_pylist(), None]


def test_a_new_bundle_takes_no_table_from_the_old_one(server, tmp_path):
    server.results("uploads", "predictions", task_table(500, seed=1, ood=True))
    (other := fit(*task(600, seed=9))).save(tmp_path / "other")
    server.http.put("/v1/models/uploads/bundle", content=tar_of(tmp_path / "other"))
    answers = server.results("uploads", "predictions", task_table(200, seed=2))
    expected = other.score(*task(200, seed=2)[:2]).ood_probability
    assert [answer["ood_probability"] for answer in answers] == pytest.approx(expected, abs=1e-4)
    assert server.post("uploads", "rollback", None).json()["bundle_version"] == bundle().version


@pytest.mark.parametrize("backend", ["local", "ray"])
def test_serve_and_monitor_carry_on_from_each_others_state(backend, tmp_path):
    table, named = task_table(300, seed=1), replace(bundle(), name="m")
    named.save(tmp_path / "m")
    with Monitor(named, state=tmp_path / "state") as monitor:
        first = monitor.score(**fields(table))
    with Server(tmp_path, tmp_path / "m", backend=backend) as server:
        with Client(server.url, "m", timeout_seconds=60) as client:
            assert client.score(**fields(table, "label")) == first
        served = server.status("m")
    assert (served["counters"]["records"], served["counters"]["labels"]) == (300, 300)
    with Monitor(named, state=tmp_path / "state") as monitor:
        assert monitor.status()["windows"]["24h"] == served["windows"]["24h"]
