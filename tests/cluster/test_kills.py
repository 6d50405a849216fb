"""Real processes are killed under load. benchmarks/kills.py does so a thousand times."""

import resource
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from testing import chaos
from testing.chaos import MODEL, Load, faulty_server
from testing.prerequisites import require_module
from testing.server import eventually
from testing.synthetic import task_table
from tests.cluster.backbone import LETTERS, WITH_BACKBONE

pytestmark = pytest.mark.slow


def test_nothing_is_lost_or_doubled_whatever_dies(tmp_path, toy_bundle):
    with faulty_server(tmp_path, toy_bundle) as server:
        with Load(server) as load:
            for kill in (
                chaos.kill_scorer,
                lambda server: chaos.kill_at(server, "before_commit"),
                lambda server: chaos.kill_at(server, "after_commit"),
            ):
                load.wait_for_progress()
                kill(server)
            load.wait_for_progress()
            assert load.failed_requests == 0
            assert server.metric("restarts_total", MODEL, actor="scorer") == 1
            assert server.metric("restarts_total", MODEL, actor="aggregator") == 2
            chaos.kill_at(server, "after_commit", whole_server=True)
            load.wait_for_progress()
            with chaos.paused(chaos.aggregator(server)):  # it must not outlive its raylet
                chaos.lose_ray(server)
            assert "Ray's raylet has died" in server.output
            server.start()
            load.wait_for_progress()
        load.check_nothing_lost_or_doubled()
        counters = server.status(MODEL)["counters"]
        assert counters["repeated_records"] + counters["replaced_labels"] >= 2 * load.batch


@pytest.fixture(scope="module")
def server(tmp_path_factory, toy_bundle):
    """Shared, as Ray is slow to start. Its tests count by difference and leave it working."""
    config = "[scorers]\ndeadline_seconds = 6\nmax = 1\n[limits]\naggregator_deadline_seconds = 3"
    # Ray is told of a GPU that torch will not find.
    env = {"RAY_OVERRIDE_RESOURCES": '{"CPU": 2, "GPU": 1}', "CUDA_VISIBLE_DEVICES": "none"}
    arguments = tmp_path_factory.mktemp("faults"), toy_bundle, "--allow-code", LETTERS
    with faulty_server(*arguments, config=config, env=env) as server:
        yield server


@pytest.mark.parametrize(
    ("poison", "cause"), [("crash", "died"), ("hang", "deadline"), ("raise", "ZeroDivisionError")]
)
def test_a_record_that_breaks_its_scorer_is_refused_alone(server, poison, cause):
    rows = task_table(30, seed=len(cause)).to_pylist()
    rows[17]["id"] = poison
    before = server.metric("rejected_records_total", MODEL, reason="scorer")
    with ThreadPoolExecutor() as threads:
        neighbour = threads.submit(server.results, MODEL, "predictions", task_table(5, seed=99))
        results = server.results(MODEL, "predictions", rows)
    assert [place for place, result in enumerate(results) if "error" in result] == [17]
    assert cause in results[17]["error"]
    assert [result["error"] for result in neighbour.result()] == [None] * 5
    assert server.metric("rejected_records_total", MODEL, reason="scorer") == before + 1


def test_a_full_object_store_gets_503_and_blames_neither_record_nor_scorer(server):
    before, rows = server.status(MODEL), task_table(3, seed=54).to_pylist()
    reply = server.post(MODEL, "predictions", [rows[0] | {"id": "unstorable"}, *rows[1:]])
    assert (reply.status_code, "object store is full" in reply.json()["error"]) == (503, True)
    assert server.status(MODEL)["counters"] == before["counters"]


def test_a_stopped_aggregator_is_replaced_and_the_request_in_hand_is_answered(server):
    records, stopped = server.status(MODEL)["counters"]["records"], chaos.aggregator(server)
    with chaos.paused(stopped):
        server.results(MODEL, "predictions", task_table(20, seed=51))
        assert not chaos.is_alive(stopped)
    assert server.status(MODEL)["counters"]["records"] == records + 20
    assert "replacing an aggregator" in server.output


def test_a_scorer_that_fails_on_everything_is_replaced_and_no_record_is_blamed(server):
    before, table = server.status(MODEL), task_table(20, seed=52)
    (outage := server.folder / "outage").touch()
    try:
        reply = server.post(MODEL, "predictions", table)
        assert (reply.status_code, "CUDA error" in reply.json()["error"]) == (503, True)
        assert server.metric("ready", MODEL) == 0
    finally:
        outage.unlink()
    eventually(lambda: server.http.get("/readyz").status_code == 200, seconds=120)
    server.results(MODEL, "predictions", table)
    after = server.status(MODEL)
    assert after["counters"] == before["counters"] | {"records": before["counters"]["records"] + 20}
    assert after["scorers"][0]["place"] != before["scorers"][0]["place"]


def test_an_uploaded_backbone_gets_a_gpu_and_is_refused_if_it_cannot_use_it(server):
    require_module("torch")
    path, archive = f"/v1/models/{MODEL}/bundle?force=true", chaos.tar_of(WITH_BACKBONE)
    reply = server.http.put(path, content=archive)
    assert reply.status_code == 400
    assert "a scorer was given a GPU, but torch finds none" in reply.json()["error"]
    server.results(MODEL, "predictions", task_table(5, seed=53))


def test_a_full_disk_gets_503_and_recovers(server):
    table, status = task_table(20, seed=50), server.status(MODEL)
    aggregator = psutil.Process(status["aggregator"]["pid"])
    limits = aggregator.rlimit(resource.RLIMIT_FSIZE)
    aggregator.rlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
    try:
        reply = server.post(MODEL, "predictions", table)
        counters = server.status(MODEL)["counters"]
    finally:
        aggregator.rlimit(resource.RLIMIT_FSIZE, limits)
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
    assert "journal.sqlite" in reply.json()["error"]
    assert counters == status["counters"]
    server.results(MODEL, "predictions", table)
    assert server.metric("records_total", MODEL) == status["counters"]["records"] + 20
