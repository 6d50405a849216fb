import resource
import sqlite3
from contextlib import closing, contextmanager

import numpy as np
import pytest

from cautious_monitor.errors import DeploymentError, RetryLaterError
from cautious_monitor.storage import ledger
from cautious_monitor.storage.folder import ModelFolder
from testing.aggregation import NOW, bundle, open_state, send, send_labels, tick_until
from testing.synthetic import task_table


@contextmanager
def no_file_may_grow():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_ids_with_the_same_hash_stay_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "hash_ids", lambda ids: np.zeros(len(ids), np.int64))
    state, table = open_state(tmp_path), task_table(30, seed=1)
    first = send(state, table[:20])
    again = send(state, table)
    assert again.ood_score[:20].tolist() == first.ood_score.tolist()
    assert state.snapshot(NOW).counters.records == 30


def test_label_statuses_and_the_bound_on_waiting(tmp_path):
    state = open_state(tmp_path, journal={"max_waiting_labels": 1})
    send(state, task_table(1, seed=1))
    labels = [{"id": id, "label": 0} for id in ("1-0", "early", "surplus")]
    assert send_labels(state, labels) == ["joined", "waiting", "no_room"]
    assert send_labels(state, labels) == ["replaced", "waiting", "no_room"]
    assert tick_until(state, NOW, NOW + 86401).counters.expired_labels == 1
    assert send_labels(state, labels[2:], NOW + 86401) == ["waiting"]


def test_selected_labels_stay_out_of_the_windows_unless_already_in(tmp_path):
    state = open_state(tmp_path)
    send(state, task_table(3, seed=1))
    send_labels(state, [{"id": "1-0", "label": 0}])
    send_labels(state, [{"id": f"1-{i}", "ood": True, "selected": True} for i in range(3)])
    snapshot = state.snapshot(NOW)
    assert (snapshot.counters.labels, snapshot.windows["5m"].labels) == (3, 1)


def test_a_full_disk_acknowledges_nothing_and_recovers(tmp_path):
    state, table = open_state(tmp_path), task_table(200, seed=1, ood=True)
    send_labels(state, [{"id": "1-0", "label": 0}])
    with no_file_may_grow():
        with pytest.raises(RetryLaterError, match=r"journal\.sqlite"):
            send(state, table)
        snapshot, _ = state.tick(NOW)
    assert snapshot.journal.error
    assert (snapshot.counters.records, snapshot.windows["5m"].records) == (0, 0)
    assert snapshot.drift["ood"].state != "firing"
    send(state, table)
    snapshot = state.snapshot(NOW)
    assert snapshot.journal.error is None
    assert (snapshot.counters.records, snapshot.counters.labels) == (200, 1)


def test_a_second_writer_waits_and_is_refused(tmp_path):
    first = open_state(tmp_path)
    with pytest.raises(RetryLaterError, match="still holds"):
        open_state(tmp_path)
    first.close()


def test_a_superseded_aggregator_cannot_write(tmp_path):
    old = open_state(tmp_path)
    (tmp_path / "journal.lock").unlink()  # as on a disk where locks do not hold
    new = open_state(tmp_path)
    with pytest.raises(DeploymentError, match="taken over"):
        send(old, task_table(5, seed=1))
    send(new, task_table(3, seed=2))
    assert new.snapshot(NOW).counters.records == 3


def bytes_on_disk(folder):
    return sum(f.stat().st_size for f in (*folder.glob("journal.*"), *folder.glob("payloads/*")))


def zero_the_scores(data):
    start = data.index(np.float64(NOW).tobytes())
    return data[:start] + bytes(1000) + data[start + 1000 :]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: b"junk" * 9999, lambda data: data[:-20_000], zero_the_scores],
    ids=["empty", "junk", "cut off", "zeroed"],
)
def test_a_damaged_journal_is_named_and_left_as_it_is(tmp_path, damage):
    state, journal = open_state(tmp_path), tmp_path / "journal.sqlite"
    send(state, task_table(500, seed=1))
    state.close()
    journal.write_bytes(damaged := damage(journal.read_bytes()))
    with pytest.raises(DeploymentError, match=r"journal\.sqlite is damaged"):
        open_state(tmp_path)
    assert journal.read_bytes() == damaged


def test_a_backup_taken_while_it_runs_can_be_served(tmp_path):
    state, backup, table = (
        open_state(tmp_path / "live"),
        tmp_path / "backup",
        task_table(90, 1),
    )
    send(state, table[:60])
    backup.mkdir()
    with closing(sqlite3.connect(tmp_path / "live" / "journal.sqlite")) as connection:
        connection.execute("VACUUM INTO ?", [str(backup / "journal.sqlite")])
    restored = open_state(backup)
    send(restored, table)
    assert restored.snapshot(NOW).windows["5m"].records == 90
    with closing(sqlite3.connect(backup / "journal.sqlite")) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_a_newer_format_is_refused_by_name(tmp_path):
    open_state(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / "journal.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(DeploymentError, match="has format 99"):
        open_state(tmp_path)


@pytest.mark.parametrize(
    ("limits", "age", "kept"),
    [
        ({"horizon_seconds": 100}, 118.5, range(1000, 1001)),
        ({"max_records": 2500}, 20, range(2000, 2001)),
        ({"max_record_bytes": 800_000}, 20, range(1000, 8001)),
    ],
)
def test_retention_frees_the_disk_and_leaves_the_windows_alone(tmp_path, limits, age, kept):
    state = open_state(tmp_path, journal=limits | {"max_payload_bytes": 3_000_000})
    for batch in range(20):
        send(state, task_table(1000, seed=batch), NOW + batch)
    before = bytes_on_disk(tmp_path)
    snapshot = tick_until(state, NOW + 19, NOW + age)
    assert snapshot.journal.records in kept
    assert bytes_on_disk(tmp_path) < before * (snapshot.journal.records / 20_000 + 0.05)
    assert snapshot.windows["5m"].records == 20_000
    labels = [{"id": id, "label": 0} for id in ("0-0", "19-0")]
    assert send_labels(state, labels, NOW + age) == ["waiting", "joined"]


def test_embeddings_stay_within_their_budget(tmp_path):
    state = open_state(tmp_path, journal={"max_payload_bytes": 200_000, "max_sample_bytes": 0})
    for batch in range(10):
        send(state, task_table(1000, seed=batch))
    files = sorted((tmp_path / "payloads").iterdir())
    assert sum(file.stat().st_size for file in files) <= 200_000

    def kept_rows():
        with ModelFolder(tmp_path).reading() as reader:
            return reader.with_payloads(reader.latest(10_000, 10)).entries.rows.tolist()

    assert kept_rows() == list(range(8000, 10_000))
    files[0].write_bytes(files[0].read_bytes()[:-9])  # as a power cut might leave it
    assert kept_rows() == list(range(9000, 10_000))


def test_a_new_bundle_restarts_the_tests_and_keeps_the_windows(tmp_path):
    state, successor = open_state(tmp_path), bundle(seed=9)
    send(state, task_table(300, seed=1, ood=True))
    assert state.snapshot(NOW).drift["ood"].state == "firing"
    ModelFolder(tmp_path).add_bundle(successor)
    state.commit_lineage(state.lineage().followed_by(successor.version), {})
    send(state, task_table(300, seed=2, ood=True))  # still on its way from the old bundle
    send(state, task_table(300, seed=3), scored_by=successor)
    send_labels(state, task_table(300, seed=1, ood=True))
    state.close()
    state = open_state(tmp_path)
    view = state.snapshot(NOW)
    assert state.lineage().serving == successor.version
    states = [view.drift[test].state for test in ("ood", "shift", "calibration")]
    assert states == ["quiet", "quiet", "too_few_labels"]
    assert (view.windows["5m"].records, view.windows["5m"].labels) == (900, 300)
