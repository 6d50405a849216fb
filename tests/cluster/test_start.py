import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from testing.chaos import MODEL, faulty_server
from testing.command import run
from testing.server import Server, eventually
from testing.synthetic import task_table

pytestmark = pytest.mark.slow

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def recording(folder):
    (home := folder / "home").mkdir()
    stubs = Path(__file__).parent / "recording"
    return {"PYTHONPATH": str(stubs), "NETWORK_LOG": str(folder / "log"), "HOME": str(home)}


def test_the_stubs_would_notice(tmp_path):
    # Raises the event that a connection would, with no socket behind it.
    probe = "import sys; sys.audit('socket.connect', None, ('metadata.invalid', 80))"
    env = os.environ | recording(tmp_path)
    assert subprocess.run([sys.executable, "-c", probe], env=env, capture_output=True).returncode
    assert "outside socket.connect 'metadata.invalid'" in (tmp_path / "log").read_text()


def test_ray_stays_on_this_machine_and_ctrl_c_leaves_nothing(tmp_path, toy_bundle):
    with Server(tmp_path, toy_bundle, env=recording(tmp_path)) as server:
        server.results(MODEL, "predictions", task_table(5, seed=1))
        started = server.descendants()
        # Ray's own programs are not Python, so their sockets are read from the kernel.
        sockets = [
            s for p in (psutil.Process(server.process.pid), *started) for s in p.net_connections()
        ]
        assert len(sockets) > 10
        assert {end.ip for s in sockets for end in (s.laddr, s.raddr) if end} <= LOOPBACK
        os.killpg(server.process.pid, signal.SIGINT)  # as a terminal does
        assert server.process.wait(60) == 0
        assert [p for p in started if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []
    assert server.output == f"Serving toy at {server.url}\n"
    log = (tmp_path / "log").read_text()
    assert log.count("default_worker.py") >= 2
    assert "outside" not in log, log
    assert "dashboard.py" not in log
    assert list((tmp_path / "home").iterdir()) == []


def test_sigterm_finishes_requests_in_flight_and_then_damage_is_named(tmp_path, toy_bundle):
    rows = [row | {"id": f"slow-{i}"} for i, row in enumerate(task_table(25, seed=60).to_pylist())]
    with faulty_server(tmp_path, toy_bundle) as server, ThreadPoolExecutor() as threads:
        server.results(MODEL, "predictions", task_table(200, seed=1))
        in_flight = threads.submit(server.results, MODEL, "predictions", rows)
        eventually(lambda: server.metric("queue_bytes", MODEL), pause=0)
        started = server.descendants()
        assert server.stop(signal.SIGTERM) == 0
    assert ["confidence" in result for result in in_flight.result()] == [True] * 25
    assert [p for p in started if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []

    journal = server.state / "models" / MODEL / "journal.sqlite"
    journal.write_bytes(damaged := journal.read_bytes()[:40_000])
    again = run("serve", toy_bundle, "--port", 0, "--state", server.state)
    assert again.returncode == 1
    assert f"error: the journal {journal} is damaged" in again.stderr
    assert "Traceback" not in again.stderr
    assert journal.read_bytes() == damaged
