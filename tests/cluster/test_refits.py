"""Refits through the real routes and commands. The tests share one server, in order."""

import json
import resource
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cautious_monitor
from testing import chaos
from testing.chaos import MODEL, Load
from testing.command import run, succeed
from testing.refits import shifted_table
from testing.server import Server, eventually
from testing.synthetic import task, task_table

HOSTILE = "OodDrift$(touch hacked); touch hacked"


@pytest.fixture(scope="module")
def server(tmp_path_factory, toy_bundle):
    folder = tmp_path_factory.mktemp("refits")
    copy = [sys.executable, "-c", "import shutil, sys; shutil.copy(sys.argv[2], sys.argv[1])"]
    config = f"refit.export_command = {json.dumps([*copy, str(folder / 'hook.parquet')])}"
    with Server(folder, toy_bundle, config=f"{config}\nscorers.max = 1") as server:
        yield server


def alert(server, model=MODEL, status="firing"):
    alerts = [{"status": status, "labels": {"alertname": HOSTILE, "model": model}}]
    return server.http.post("/v1/alertmanager", json={"alerts": alerts}).raise_for_status().json()


def command(server, *arguments):
    return succeed(*arguments, "--url", server.url, "--model", MODEL).stdout


def refit_in(server, state):
    return eventually(lambda: (r := server.status(MODEL)["refit"])["state"] == state and r, 120)


def version(server):
    return server.status(MODEL)["bundle"]["version"]


def test_a_flood_of_junk_only_ever_waits_for_labels(server, toy_bundle):
    assert alert(server, status="resolved") == alert(server, model="unknown") == {"started": []}
    assert server.status(MODEL)["refit"]["state"] == "idle"
    assert server.post(MODEL, "rollback", None).status_code == 409
    server.results(MODEL, "predictions", junk := task_table(2000, seed=1, ood=True))
    assert [alert(server)["started"] for _ in range(20)] == [[MODEL]] + [[]] * 19
    wanted = server.status(MODEL)["refit"]["labels_needed"]
    assert server.metric("refit_state", MODEL, state="waiting_for_labels") == 1

    server.results(MODEL, "labels", junk[:500])
    server.results(MODEL, "predictions", few := shifted_table(30, seed=2))
    server.results(MODEL, "labels", few)
    eventually(lambda: server.metric("refit_labels_needed", MODEL) == wanted - 30)
    assert f"needs {wanted - 30} more" in command(server, "refit")
    assert server.metric("drift", MODEL, test="ood") == 1
    assert version(server) == cautious_monitor.load(toy_bundle).version


def test_a_waiting_refit_carries_on_after_a_kill(server):
    first = version(server)
    server.results(MODEL, "predictions", table := shifted_table(400, seed=3))
    chaos.kill_server(server)
    server.results(MODEL, "labels", table)
    (event,) = refit_in(server, "promoted")["history"]
    assert (event["previous_version"], event["version"]) == (first, version(server))
    assert event["trigger"] == f"the alert {HOSTILE}"
    assert event["figures"]["ecaue_after"] < event["figures"]["ecaue_before"]
    assert event["figures"]["ood_caught_after"] > 0.95
    assert server.metric("refits_total", MODEL, outcome="promoted") == 1

    results = server.results(MODEL, "predictions", shifted_table(1000, seed=4))
    assert {result["bundle_version"] for result in results} == {event["version"]}
    assert {test["state"] for test in server.status(MODEL)["drift"].values()} <= {
        "quiet",
        "too_few_labels",
    }
    assert server.metric("window_records", MODEL, window="24h") == 3430
    assert alert(server) == {"started": []}  # it is cooling down
    eventually((server.folder / "hook.parquet").exists)


def test_a_restart_serves_the_promoted_bundle_and_export_fetches_the_records(server, tmp_path):
    promoted = version(server)
    server.stop()
    (stale := server.state / "models" / MODEL / "bundles" / "long-replaced").mkdir()
    server.start()
    assert (version(server), stale.exists()) == (promoted, False)
    assert server.metric("refits_total", MODEL, outcome="promoted") == 1
    assert pq.read_metadata(server.folder / "hook.parquet").num_rows >= 2430
    assert "3,430" in command(server, "export", "--out", tmp_path / "all.parquet")
    succeed("fit", tmp_path / "all.parquet", "--out", tmp_path / "again")
    assert "Wrote 0 " in command(
        server, "export", "--out", tmp_path / "no.parquet", "--until", "2020-01-01"
    )
    vague = run(
        "export",
        "--url",
        server.url,
        "--model",
        MODEL,
        "--out",
        tmp_path / "x.parquet",
        "--since",
        "noon",
    )
    assert (vague.returncode, "since" in vague.stderr) == (2, True), vague.stderr


def test_a_crash_or_a_full_disk_leaves_the_old_bundle_serving(server, toy_bundle):
    first = cautious_monitor.load(toy_bundle).version
    assert first in command(server, "rollback")

    aggregator = psutil.Process(server.status(MODEL)["aggregator"]["pid"])
    limits = aggregator.rlimit(resource.RLIMIT_FSIZE)
    server.post(MODEL, "refit", None).raise_for_status()
    aggregator.rlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
    assert "journal.sqlite" in refit_in(server, "failed")["reason"]
    aggregator.rlimit(resource.RLIMIT_FSIZE, limits)

    server.post(MODEL, "refit", None).raise_for_status()
    chaos.kill_server(server)
    assert refit_in(server, "failed")["reason"] == "the monitor stopped during the fit"
    assert server.metric("refits_total", MODEL, outcome="failed") == 2
    assert version(server) == first


@pytest.fixture
def webhook():
    """Its URL, and the model's name and the file of each call."""
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            file = self.rfile.read(int(self.headers["Content-Length"]))
            calls.append((self.headers["Monitored-Model"], pq.read_table(pa.BufferReader(file))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{receiver.server_port}", calls
        receiver.shutdown()


def test_approval_mode_waits_for_a_person_and_the_webhook_gets_the_records(server, webhook):
    first, (url, calls) = version(server), webhook
    server.stop()
    config = f'[refit]\nneeds_approval = true\nexport_webhook = "{url}"'
    (server.folder / "monitor.toml").write_text(config)
    server.start()
    assert command(server, "refit").startswith("waiting_for_approval: ECauE goes from")
    assert "turned down" in command(server, "rollback")
    assert version(server) == first
    turned_down = server.status(MODEL)["refit"]["history"][-1]["version"]
    assert not (server.state / "models" / MODEL / "bundles" / turned_down).exists()
    command(server, "refit")
    assert command(server, "refit", "--approve").startswith("promoted")
    assert version(server) != first
    model, records = eventually(lambda: calls)[0]
    assert (model, len(records)) == (MODEL, 3430)


def swap_under_load(server, folder, swaps, kill_every):
    """Uploads and rolls back, with an actor killed now and then. Returns the load."""
    other = cautious_monitor.fit(*task(800, seed=7))
    other.save(folder / "other")
    archive = chaos.tar_of(folder / "other")
    with Load(server) as load:
        load.wait_for_progress()
        totals, series = chaos.counters_and_series(server)
        for swap in range(swaps):
            server.http.put(f"/v1/models/{MODEL}/bundle", content=archive).raise_for_status()
            load.wait_for_progress()
            if swap % kill_every == 0:
                (chaos.kill_aggregator if swap // kill_every % 2 else chaos.kill_scorer)(server)
            server.post(MODEL, "rollback", None).raise_for_status()
            load.wait_for_progress()
            before, totals = totals, chaos.counters_and_series(server)[0]
            assert all(totals[key] >= value for key, value in before.items())
    assert chaos.counters_and_series(server)[1] <= series + chaos.RELIABILITY_SERIES
    return load


def test_bundles_change_under_load_with_no_failed_request(tmp_path, toy_bundle):
    with Server(tmp_path, toy_bundle, config="scorers.min = 2") as server:
        load = swap_under_load(server, tmp_path, swaps=20, kill_every=7)
        assert load.failed_requests == 0
        load.check_nothing_lost_or_doubled()
        batches = [
            load.results[i : i + load.batch] for i in range(0, len(load.results), load.batch)
        ]
        versions = [{result["bundle_version"] for result in batch} for batch in batches]
        assert (max(map(len, versions)), len(set().union(*versions))) == (1, 2)
        assert len(list((server.state / "models" / MODEL / "bundles").iterdir())) == 2

        assert "serves" in command(server, "upload", tmp_path / "other")
        junk = server.http.put(f"/v1/models/{MODEL}/bundle", content=b"junk" * 500)
        assert junk.status_code == 400
        assert version(server) == cautious_monitor.load(tmp_path / "other").version
