"""What only Ray shows of refits: jobs as tasks, failures during a fit, and swaps under load."""

import resource

import psutil
import pyarrow.parquet as pq
import pytest

import cautious_monitor
from testing import chaos
from testing.chaos import MODEL, Load
from testing.served_refits import command, copying_hook, refit_in, send_labelled_shift, version
from testing.server import Server, eventually
from testing.synthetic import task, task_table

pytestmark = pytest.mark.slow


def test_reviews_refits_and_exports_run_as_tasks(tmp_path, toy_bundle):
    config = copying_hook(hooked := tmp_path / "hook.parquet")
    with Server(tmp_path, toy_bundle, config=f"{config}\nscorers.max = 1") as server:
        server.results(MODEL, "predictions", task_table(100, seed=1, ood=True))
        assert server.http.get(f"/v1/models/{MODEL}/review").raise_for_status().json()["groups"]
        send_labelled_shift(server)
        (event,) = chaos.refit(server)["history"]
        assert (event["decision"], event["version"]) == ("promoted", version(server))
        eventually(hooked.exists)
        assert pq.read_metadata(hooked).num_rows == 530
        assert "530" in command(server, "export", "--out", tmp_path / "all.parquet")
        results = server.results(MODEL, "predictions", task_table(10, seed=2))
        assert {result["bundle_version"] for result in results} == {event["version"]}


def test_a_crash_or_a_full_disk_leaves_the_old_bundle_serving(tmp_path, toy_bundle):
    with Server(tmp_path, toy_bundle, config="scorers.max = 1") as server:
        send_labelled_shift(server)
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
        assert version(server) == cautious_monitor.load(toy_bundle).version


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
