import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cautious_monitor.errors import DeploymentError, RetryLaterError
from cautious_monitor.sources.loggers.pairing import Pairing, PairState
from cautious_monitor.storage.inbox import Entry, Inbox


@pytest.fixture
def path(tmp_path):
    return tmp_path / "inbox.sqlite"


def stored(path, *bodies):
    with closing(Inbox(path)) as inbox:
        return inbox.add([(b"key", "request", body) for body in bodies], 1.0)


def test_entries_outlast_a_restart_and_removal_frees_the_disk(path):
    inbox = Inbox(path)
    assert (inbox.entries(), path.exists()) == ([], False)
    kept, *others = entries = stored(path, b"kept", *[bytes(1 << 20)] * 100)
    assert inbox.entries() == entries
    inbox.remove(others)
    assert (inbox.entries(), inbox.bodies([kept])) == ([kept], [b"kept"])
    inbox.close()
    assert path.stat().st_size < 20 << 20


def test_a_changed_body_is_noticed(path):
    entries = stored(path, b"first body", b"second body")
    path.write_bytes(path.read_bytes().replace(b"first body", b"first b0dy"))
    assert Inbox(path).bodies(entries) == [None, b"second body"]


def test_a_newer_or_foreign_file_is_named_and_left_alone(path):
    stored(path, b"")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    for content, message in (path.read_bytes(), "has format 2"), (b"junk" * 999, "is damaged"):
        path.write_bytes(content)
        with pytest.raises(DeploymentError, match=message):
            Inbox(path).entries()
        assert path.read_bytes() == content


def test_a_full_disk_stores_nothing_and_passes(path):
    inbox = Inbox(path)
    first = inbox.add([(None, "feedback", b"")], 1.0)
    inbox._connection.execute("PRAGMA max_page_count = 10")
    with pytest.raises(RetryLaterError, match="full"):
        inbox.add([(None, "feedback", b""), (None, "feedback", bytes(1 << 20))], 2.0)
    assert first + inbox.add([(None, "feedback", b"")], 3.0) == inbox.entries()


halves = st.tuples(
    st.sampled_from([b"a", b"b", b"c", None]), st.sampled_from(["request", "response"])
)


@given(st.lists(halves, max_size=20))
def test_every_entry_comes_due_once_and_pairs_are_true(arrivals):
    pairing = Pairing()
    entries = [Entry(n, key, kind, n, 10) for n, (key, kind) in enumerate(arrivals)]
    for entry in entries:
        pairing.add(entry)
    pairing.give_up(len(entries), 1000)
    dues = pairing.due(100, 1000)
    assert sorted(e.number for due in dues for e in due.entries) == list(range(len(entries)))
    paired = [due.entries for due in dues if len(due.entries) == 2]
    assert all(one.key == other.key and one.kind != other.kind for one, other in paired)
    both = {
        key for key, kind in arrivals if key and kind == "request" and (key, "response") in arrivals
    }
    assert {one.key for one, _ in paired} == both
    pairing.settle(len(dues))
    assert (pairing.count, pairing.nbytes, pairing.lone_bytes) == (0, 0, 0)


def test_the_oldest_halves_make_room():
    pairing = Pairing()
    for number in range(5):
        pairing.add(Entry(number, bytes([number]), "request", 100.0, 10))
    pairing.give_up(0, max_lone_bytes=30)
    dues = [(due.entries[0].number, due.state) for due in pairing.due(100, 1000)]
    assert dues == [(0, PairState.UNPAIRED), (1, PairState.UNPAIRED)]
