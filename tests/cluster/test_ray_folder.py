import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from cautious_monitor.cluster.ray_folder import ray_folder, remove_dead_workers_logs
from testing.server import eventually

DIES_INSIDE = """
import os
from cautious_monitor.cluster.ray_folder import ray_folder
with ray_folder():
    os._exit(0)
"""


@pytest.fixture
def parent(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # tmp_path is too long for Ray
        monkeypatch.setenv("TMPDIR", name)
        monkeypatch.setattr(tempfile, "tempdir", name)
        yield Path(name)


def test_only_a_dead_servers_folder_is_removed(parent):
    (stranger := parent / "cm-stranger").mkdir()
    (elsewhere := parent / "elsewhere").mkdir()
    (elsewhere / "cautious-monitor").touch()
    (link := parent / "cm-link").symlink_to(elsewhere)
    others = {stranger, elsewhere, link}
    with ray_folder() as living:
        subprocess.run([sys.executable, "-c", DIES_INSIDE], check=True)
        assert len(set(parent.iterdir()) - others - {living}) == 1
        with ray_folder() as new:
            assert set(parent.iterdir()) == others | {living, new}
    assert set(parent.iterdir()) == others
    assert (elsewhere / "cautious-monitor").exists()


def test_a_folder_that_a_late_worker_brings_back_is_removed_again(parent):
    session = "session_2026-01-02_03-04-05_678_9"
    (parent / "cm-stranger" / session).mkdir(parents=True)
    (notes := parent / "cm-stranger" / "notes.txt").touch()
    with ray_folder():
        (parent / "cm-revived" / session / "logs").mkdir(parents=True)
        (parent / "cm-revived" / "session_latest").symlink_to(session)
        eventually(lambda: not (parent / "cm-revived").exists())
    assert notes.exists()


def test_the_logs_of_living_workers_and_the_last_few_dead_ones_stay(tmp_path):
    (logs := tmp_path / "session_latest" / "logs").mkdir(parents=True)
    dead = range(9_000_000, 9_000_008)  # above any system's limit
    names = "worker-ab12-01000000-{}.err", "python-core-worker-ab12_{}.log"
    for age, pid in enumerate([*dead, os.getpid()]):
        for name in names:
            (log := logs / name.format(pid)).touch()
            os.utime(log, (100 - age, 100 - age))
    (logs / "raylet.out").touch()
    remove_dead_workers_logs(tmp_path)
    kept = {name.format(pid) for name in names for pid in (*dead[:5], os.getpid())}
    assert {log.name for log in logs.iterdir()} == kept | {"raylet.out"}
