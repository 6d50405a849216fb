"""Real processes are killed under load. benchmarks/kills.py does so fifty times."""

import resource
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from testing import chaos
from testing.chaos import MODEL, Load, faulty_server
from testing.synthetic import task_table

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
            chaos.kill_server(server)  # and starts again while the old aggregator is still dying
            load.wait_for_progress()
        load.check_nothing_lost_or_doubled()
        counters = server.status(MODEL)["counters"]
        assert counters["repeated_records"] + counters["replaced_labels"] >= 2 * load.batch


@pytest.fixture(scope="module")
def server(tmp_path_factory, toy_bundle):
    """Shared, as Ray is slow to start. Its tests count by difference and leave it working."""
    config = "[scorers]\ndeadline_seconds = 6\nmax = 1"
    with faulty_server(tmp_path_factory.mktemp("faults"), toy_bundle, config=config) as server:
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
