"""Format 1, spelt out. If a test here fails, the change needs a new format and a migration."""

import hashlib
import shutil
import sqlite3
from contextlib import closing
from dataclasses import fields

import numpy as np
import orjson
import pytest

from cautious_monitor.aggregation.memory import Memory
from cautious_monitor.config import DriftSettings
from cautious_monitor.drift.cusum import OodTest
from cautious_monitor.errors import DeploymentError
from cautious_monitor.refitting.progress import RefitProgress
from cautious_monitor.sources.loggers.event import Event
from cautious_monitor.storage.checksums import seal
from cautious_monitor.storage.entries import SCORES, TRUTHS
from cautious_monitor.storage.folder import ModelFolder
from cautious_monitor.storage.inbox import pairing_key
from cautious_monitor.storage.reader import Reader
from cautious_monitor.windows.buckets import BUCKETS_PER_WINDOW
from cautious_monitor.windows.sums import GridSums, LabelSums, TrafficSums
from testing.aggregation import NOW, bundle, open_aggregator, send, send_labels
from testing.synthetic import task_table

AGGREGATOR = """{
"lineage": {"given": "a", "versions": ["a", "b"], "generation": 1},
"counters": {"records": 1, "repeated_records": 2, "rejected_records": {"id": 3}, "labels": 4,
    "truncated_records": 5, "replaced_labels": 6, "rejected_labels": 7, "expired_labels": 8},
"windows": {
    "segments": {"slots": {"north": 2}, "last_seen": {"north": 9.0}},
    "drift": {
        "streams": {"-1": {"statistics": [0.5], "records": 1, "last_record": 9.0, "drained": false,
            "latch": {"since": 1.0, "last_alarm": 2.0}}},
        "shift": {"since": 3.0, "last_alarm": 4.0},
        "calibration": {"since": 5.0, "last_alarm": 6.0},
        "last_label": 7.0}}}"""
EVENT = """{"time": 1.0, "trigger": "by hand", "decision": "promoted", "reason": "better",
"previous_version": "a", "version": "b", "data": {"rows": 1}, "figures": {"kappa": 0.5}}"""
REFITS = f"""{{"state": "waiting_for_approval", "reason": "better", "labels_needed": 1,
"labels_wanted": 2, "trigger": "by hand", "first_row": 3, "candidate": {EVENT},
"outcomes": {{"promoted": 1}}, "history": [{EVENT}]}}"""


def known_part(document, known):
    """Leaves out the fields that were added since."""
    if isinstance(known, dict):
        return {name: known_part(document[name], part) for name, part in known.items()}
    return list(map(known_part, document, known)) if isinstance(known, list) else document


@pytest.mark.parametrize(("kind", "text"), [(Memory, AGGREGATOR), (RefitProgress, REFITS)])
def test_documents_are_read_whole_and_may_gain_fields(kind, text):
    stored = orjson.loads(text)
    read = kind.from_json(orjson.dumps(stored | {"from_a_later_release": 1}))
    assert known_part(orjson.loads(read.to_json()), stored) == stored


@pytest.mark.parametrize(
    ("kind", "layout"),
    [
        (TrafficSums, "records 1, flagged 1, below_alpha 1, alpha 1, p_values 9"),
        (
            GridSums,
            "records 100, cautious_confidence 100, ignorance 100, reference_records 100, "
            "reference_correct 100, served_records 100, cautious_confidence_bins 10",
        ),
        (
            LabelSums,
            "labels 1, correct 1, gap 100, variance 100, gap_without_g 10, id_labels 10, "
            "id_correct 10, id_confidence 10",
        ),
    ],
)
def test_the_order_of_the_sums(kind, layout):
    sums = kind.unpack(np.zeros(kind.width()))
    assert ", ".join(f"{f.name} {np.size(getattr(sums, f.name))}" for f in fields(kind)) == layout


def test_the_bytes_of_records_labels_and_events():
    floats = "time confidence ood_probability cautious_confidence p_value ood_score"
    floats = [(name, "<f8") for name in (*floats.split(), "empirical_p_value", "ignorance")]
    assert SCORES.descr == [*floats, ("prediction", "<i4"), ("slot", "<i4")]
    flags = ("correct", "|i1"), ("ood", "|i1"), ("selected", "|b1")
    assert TRUTHS.descr == [("label", "<i4"), *flags]
    assert (BUCKETS_PER_WINDOW, len(OodTest(1000, DriftSettings()).start())) == (60, 28)
    assert seal(b"123456789") == b"123456789\xcb\xf4\x39\x26"  # CRC-32's check value
    assert pairing_key("a", "é") == hashlib.blake2b(b"a\xff\xc3\xa9", digest_size=16).digest()
    head = b'{"kind":"request","id":"1","scope":"s","time":2.0,"segment":"x","place":["t",3,4]}'
    assert Event.unpacked(head + b"\n{}") == Event("request", "1", "s", 2, b"{}", "x", ("t", 3, 4))


def test_a_moved_folder_gives_the_same_answers(tmp_path):
    aggregator, table = open_aggregator(tmp_path / "here"), task_table(50, seed=1)
    first = send(aggregator, table)
    send_labels(aggregator, table[:30])
    before = aggregator.snapshot(NOW)
    # While it is open, so that the copy is what a kill would leave.
    shutil.copytree(tmp_path / "here", there := tmp_path / "a place?#%")
    aggregator.close()
    shutil.rmtree(tmp_path / "here")
    ModelFolder(there).prepare(bundle())
    moved = open_aggregator(there)
    after = moved.snapshot(NOW)
    assert (after.counters, after.view) == (before.counters, before.view)
    assert send(moved, table).cautious_confidence.tolist() == first.cautious_confidence.tolist()
    with closing(Reader(there / "journal.sqlite")) as reader:
        assert len(reader.with_payloads(reader.latest(50, 1))) == 50


def test_a_newer_releases_folder_is_left_as_it_is(tmp_path):
    open_aggregator(tmp_path).close()
    (tmp_path / "scratch").mkdir()
    with closing(sqlite3.connect(tmp_path / "journal.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 2")

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = contents()
    with pytest.raises(DeploymentError, match=r"journal\.sqlite has format 2"):
        ModelFolder(tmp_path).prepare(bundle(seed=9))
    assert contents() == before
