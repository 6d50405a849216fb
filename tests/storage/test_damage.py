"""Files that are deleted, replaced or damaged: the monitor says so."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from cautious_monitor import Monitor
from cautious_monitor.errors import MonitorError, RetryLaterError
from cautious_monitor.review.queue import review_queue
from cautious_monitor.storage.folder import ModelFolder
from cautious_monitor.storage.inbox import Inbox
from testing.aggregation import NOW, Clock, bundle
from testing.command import run
from testing.events import kserve, log, records
from testing.refits import Journalled, fields, shifted_table
from testing.server import Server, eventually
from testing.synthetic import task_table


def opened(state, now=NOW):
    return Monitor(bundle(), state=state, clock=Clock(now))


def send(monitor, seed, count=100):
    monitor.score(**fields(task_table(count, seed)))


def journal_in(state):
    return ModelFolder.of(state, bundle().name).journal


def log_of(file):
    return file.with_name(f"{file.name}-wal")


def replace_folder(state, journal):
    shutil.copytree(state, copy := state.with_name("copy"))
    shutil.rmtree(state)
    copy.rename(state)


def replace_file(state, file):
    shutil.copy(file, state / "copy").replace(file)


def overwrite(state, file):
    file.write_bytes(b"junk" * 9999)


FATES = {
    "folder deleted": lambda state, file: shutil.rmtree(state),
    "folder moved": lambda state, file: state.rename(state.with_name("elsewhere")),
    "folder replaced": replace_folder,
    "file deleted": lambda state, file: file.unlink(),
    "file replaced": replace_file,
    "file overwritten": overwrite,
    "log deleted": lambda state, file: log_of(file).unlink(),
}


@pytest.mark.parametrize("fate", FATES)
def test_nothing_is_acknowledged_into_a_journal_that_a_restart_would_not_find(tmp_path, fate):
    with opened(state := tmp_path / "state") as monitor:
        send(monitor, seed=1)
        FATES[fate](state, journal_in(state))
        for _ in range(2):
            with pytest.raises(MonitorError, match=r"deleted or replaced|is damaged"):
                send(monitor, seed=2)
        with pytest.raises(MonitorError, match=r"deleted or replaced|is damaged"):
            monitor.label("1-0", 0)
        status = monitor.status()
    assert (status["verdict"]["level"], status["counters"]["records"]) == ("alarm", 100)
    assert "journal.sqlite was deleted or replaced" in status["verdict"]["findings"][0]


@pytest.mark.parametrize("fate", FATES)
def test_nor_into_such_an_inbox(tmp_path, fate):
    (state := tmp_path / "state").mkdir()
    with closing(Inbox(path := state / "inbox.sqlite")) as inbox:
        entries = inbox.add([(None, "feedback", b"first")], NOW)
        assert inbox.fault() is None
        FATES[fate](state, path)
        with pytest.raises(RetryLaterError, match=r"inbox\.sqlite was deleted or replaced"):
            inbox.add([(None, "feedback", b"second")], NOW)
        assert inbox.fault()
        if fate != "file overwritten":
            assert inbox.bodies(entries) == [b"first"]
            inbox.remove(entries)


def test_an_older_copy_written_over_the_journal_is_noticed(tmp_path):
    with opened(tmp_path) as monitor:
        send(monitor, seed=1)
    older = (journal := journal_in(tmp_path)).read_bytes()
    with opened(tmp_path) as monitor:
        send(monitor, seed=2)
        with closing(sqlite3.connect(journal)) as other:
            other.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        send(monitor, seed=2)  # another program's checkpoint does no harm
        os.utime(journal, (1, 1))
        send(monitor, seed=2)  # nor does touch
        journal.write_bytes(older)
        with pytest.raises(RetryLaterError, match="deleted or replaced"):
            send(monitor, seed=3)


@pytest.mark.parametrize("backup", [False, True], ids=["deleted", "replaced by a backup"])
def test_the_next_start_is_not_spoilt_by_the_old_log_and_says_what_is_gone(tmp_path, backup):
    journal = journal_in(tmp_path)
    with opened(tmp_path) as monitor:
        send(monitor, seed=1)
        with closing(sqlite3.connect(journal)) as other:
            other.execute("VACUUM INTO ?", [str(tmp_path / "backup")])
        send(monitor, seed=2, count=500)
        journal.unlink()
        if backup:
            (tmp_path / "backup").rename(journal)
            with pytest.raises(RetryLaterError):
                send(monitor, seed=3)
        assert monitor.status()["verdict"]["level"] == "alarm"
    with opened(tmp_path) as monitor:
        status = monitor.status()
    assert status["counters"]["records"] == 100 * backup
    assert f"the last {600 - 100 * backup} records" in status["journal"]["loss"]


def damage_log(file, after):
    with log_of(file).open("r+b") as wal:
        wal.seek(after + 100)
        byte = wal.read(1)[0]
        wal.seek(after + 100)
        wal.write(bytes([byte ^ 1]))


def test_a_damaged_log_after_a_kill_is_reported_for_a_day(tmp_path, caplog):
    with opened(live := tmp_path / "live") as monitor:
        send(monitor, seed=1)
        sound = log_of(journal_in(live)).stat().st_size
        send(monitor, seed=2, count=500)
        monitor.label(["1-0", "1-1", "early"], [0, 0, 0])
        for name in ("sound", "damaged"):  # as a kill would leave it
            shutil.copytree(live, tmp_path / name)
    with opened(tmp_path / "sound") as monitor:
        assert monitor.status()["journal"]["loss"] is None
    assert caplog.text == ""

    damage_log(journal_in(state := tmp_path / "damaged"), sound)
    for hours in (0, 23):
        with opened(state, NOW + hours * 3600) as monitor:
            status = monitor.status()
        assert (status["counters"]["records"], status["verdict"]["level"]) == (100, "warning")
        for text in (status["journal"]["loss"], status["verdict"]["findings"][0], caplog.text):
            assert "lacks the last 500 records and 3 labels" in text
    with opened(state, NOW + 25 * 3600) as monitor:
        assert monitor.status()["journal"]["loss"] is None


def test_so_is_the_inboxs(tmp_path):
    (live := tmp_path / "live").mkdir()
    with closing(Inbox(live / "inbox.sqlite")) as inbox:
        inbox.add([(None, "feedback", b"")], NOW)
        sound = log_of(live / "inbox.sqlite").stat().st_size
        inbox.add([(None, "feedback", b"")] * 7, NOW)
        shutil.copytree(live, tmp_path / "killed")
    damage_log(path := tmp_path / "killed" / "inbox.sqlite", sound)
    for lost in (7, 0):
        with closing(Inbox(path)) as inbox:
            assert (len(inbox.entries()), inbox.lost) == (1, lost)


@pytest.mark.parametrize("harm", [lambda file: os.truncate(file, 5000), os.unlink])
def test_a_review_and_a_refit_name_a_torn_or_missing_payload_file(tmp_path, harm):
    monitor = Journalled(tmp_path, bundle())
    monitor.send(table := shifted_table(600, seed=1))
    monitor.label(table[:300])
    assert "warning" not in review_queue(monitor.folder, bundle().version, ())
    harm(file := next((tmp_path / "payloads").iterdir()))
    named = f"{file} is damaged or missing"
    assert named in review_queue(monitor.folder, bundle().version, ())["warning"]
    assert f"{named}, so 300 of the records" in monitor.refit()[0].reason


def test_a_damaged_sample_costs_only_itself(tmp_path):
    monitor = Journalled(tmp_path, bundle(), journal={"max_records": 1})
    monitor.send(shifted_table(300, seed=1), labelled=True)
    monitor.state.tick(NOW)
    with closing(sqlite3.connect(monitor.folder.journal)) as journal, journal:
        journal.execute("UPDATE samples SET body = substr(body, 2) WHERE row = 7")
    attempt, _ = monitor.refit()
    assert (attempt.usable, len(monitor.exported())) == (299, 299)
    assert "journal.sqlite is damaged or missing, so 1 of the records" in attempt.reason


@pytest.mark.slow
def test_what_the_user_of_a_server_sees(tmp_path, toy_bundle):
    config = "journal = { max_payload_bytes = 200_000, max_sample_bytes = 500_000 }"
    with Server(tmp_path, toy_bundle, config=config, backend="local") as server:
        folder, route = ModelFolder.of(server.state, "toy"), "/v1/models/toy"
        server.results("toy", "predictions", (table := shifted_table(500, seed=1)).drop("label"))
        groups = server.http.get(f"{route}/review").json()["groups"]
        for seed in range(2, 8):
            server.results("toy", "predictions", shifted_table(1000, seed).drop("label"))
        reviewed = {id for group in groups for id in group["ids"]}
        labels = table.select(["id", "label"]).to_pylist()
        server.results("toy", "labels", [label for label in labels if label["id"] in reviewed])

        os.truncate(torn := max((folder.path / "payloads").iterdir()), 5000)
        warning = f"{torn} is damaged or missing, so 1,000 of the records lack their embeddings"
        out = tmp_path / "out.parquet"
        exported = run("export", "--url", server.url, "--model", "toy", "--out", out)
        assert (exported.returncode, exported.stderr) == (0, f"warning: {warning}\n")
        assert warning in server.output
        assert str(torn) in server.http.get(f"{route}/review").json()["warning"]

        server.http.post(f"{route}/refit").raise_for_status()
        eventually(lambda: server.status("toy")["refit"]["state"] != "fitting")
        assert (refit := server.status("toy")["refit"])["state"] == "promoted", refit["reason"]

        event = kserve("request", "1", {"instances": [records(1, seed=1)[0]["embedding"]]})
        assert log(server, "toy", event).status_code == 200
        folder.inbox.unlink()
        assert log(server, "toy", event).status_code == 503
        eventually(lambda: server.metric("journal_failing", "toy") == 1)
        assert "inbox.sqlite was deleted" in server.status("toy")["verdict"]["findings"][0]

        shutil.rmtree(server.state)
        eventually(lambda: "journal.sqlite was deleted" in server.output)
        assert server.post("toy", "predictions", records(1, seed=1)).status_code == 503
        assert server.status("toy")["verdict"]["level"] == "alarm"
        assert server.stop() == 0


@pytest.mark.slow
def test_a_full_disk_is_freed_by_a_lower_limit_and_a_restart(tmp_path):
    def on_a_small_disk(*command):
        mounting = 'mount -t tmpfs -o size=12m tmpfs "$0" && exec "$@"'
        arguments = ["unshare", "--map-root-user", "--mount", "sh", "-c", mounting, tmp_path]
        return subprocess.run([*arguments, *command], capture_output=True, text=True)

    if not shutil.which("unshare") or on_a_small_disk("true").returncode:
        pytest.skip("needs Linux's user namespaces, to mount a small disk of its own")
    result = on_a_small_disk(sys.executable, "-m", "tests.storage.full_disk", tmp_path)
    assert result.returncode == 0, result.stderr
