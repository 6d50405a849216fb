"""Refits, reviews and exports on a model whose traffic has outrun its payloads."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from cautious_monitor import Monitor
from cautious_monitor.records import validate_records
from cautious_monitor.review.queue import ids_in, review_queue
from cautious_monitor.serving.scorer import Scorer
from cautious_monitor.storage import sampler
from cautious_monitor.storage.database import WritableDatabase
from cautious_monitor.storage.payload_files import FilesOnDisk
from testing.aggregation import NOW, Clock, bundle, send_labels, tick_until
from testing.refits import Journalled, fields, matrix, shifted_table
from testing.synthetic import task_table

# The payloads hold two batches of a thousand, and the samples some 1,400 records.
TIGHT = {"max_payload_bytes": 200_000, "max_sample_bytes": 500_000}
LABELLED = shifted_table(500, seed=1)


def busy(tmp_path, **limits):
    return Journalled(tmp_path, bundle(), journal=TIGHT | limits)


def flood(monitor, batches=4, first_seed=100, labelled=False):
    for seed in range(first_seed, first_seed + batches):
        monitor.send(shifted_table(1000, seed), labelled)
        monitor.state.tick(NOW)


def embedded(monitor):
    """The exported records that have an embedding, by id."""
    return {row["id"]: row for row in monitor.exported().to_pylist() if row["embedding"]}


def ids(table):
    return table["id"].to_pylist()


@pytest.mark.parametrize("limits", [{}, {"max_records": 2000}], ids=["payloads", "records too"])
def test_a_refit_is_promoted_long_after_its_labels_payloads_have_gone(tmp_path, limits):
    clock, settings = Clock(), {"journal": TIGHT | limits}
    with Monitor(bundle(), state=tmp_path, settings=settings, clock=clock) as monitor:
        monitor.score(**fields(LABELLED, "label"))
        for seed in range(100, 110):
            clock.now += 2
            monitor.score(**fields(shifted_table(1000, seed)))
    settings["refit"] = {"automatic": True}
    with Monitor(bundle(), state=tmp_path, settings=settings, clock=clock) as monitor:
        clock.now += 2
        monitor.score(**fields(shifted_table(10, seed=2)))
        assert monitor.status()["refit"]["state"] == "promoted"


@pytest.mark.parametrize(
    "limits",
    [
        {},
        {"max_records": 1},
        {"max_payload_bytes": 1000},
        {"max_payload_bytes": 1 << 30, "max_records": 1500},
    ],
    ids=["payloads go", "all records go", "a batch outgrows the budget", "records go first"],
)
def test_labelled_records_are_exported_as_they_were_sent(tmp_path, limits):
    monitor = busy(tmp_path, **limits)
    monitor.send(LABELLED.append_column("segment", [["north", None] * 250]), labelled=True)
    before = monitor.exported()
    flood(monitor)
    monitor.state.close()
    monitor = busy(tmp_path, **limits)
    flood(monitor, first_seed=200)
    after = monitor.exported()
    assert after[:500].to_pylist() == before.to_pylist()
    assert (matrix(after[:500], "embedding") == matrix(LABELLED, "embedding")).all()
    assert len(set(ids(after))) == len(after)


@pytest.mark.parametrize(
    ("kind", "inputs"),
    [
        ("image", pa.array([b"\x89PNG\n\0", None, b"two"], pa.large_binary())),
        ("text", pa.array(["one\n“line”", None, ""], pa.large_string())),
        ("question", pa.array([{"question": "Why?", "choices": ["a", "b"]}] * 2 + [None])),
    ],
)
def test_raw_inputs_are_kept_with_their_samples(tmp_path, kind, inputs):
    monitor, table = busy(tmp_path), task_table(3, seed=1)
    batch = Scorer(bundle()).score(validate_records(table, bundle().expected)[0])
    scored = replace(batch.scored, records=replace(batch.scored.records, inputs=inputs))
    monitor.state.add_records(replace(batch, scored=scored), NOW)
    monitor.label(table)
    expected = inputs.field("question") if kind == "question" else inputs
    expected = [
        None if raw is None else e
        for raw, e in zip(inputs.to_pylist(), expected.to_pylist(), strict=True)
    ]
    assert monitor.exported(kind)[kind].to_pylist() == expected
    flood(monitor)
    assert monitor.exported(kind)[kind].to_pylist()[:3] == expected


@pytest.mark.parametrize("limits", [{}, {"max_records": 2000}], ids=["payloads", "records too"])
def test_a_replaced_label_reaches_the_sample(tmp_path, limits):
    monitor = busy(tmp_path, **limits)
    monitor.send(LABELLED, labelled=True)
    flood(monitor)
    junk = [{"id": id, "ood": True} for id in ids(LABELLED)[:200]]
    assert set(send_labels(monitor.state, junk)) == {"replaced"}
    assert monitor.vouched() == 300
    assert monitor.exported()["ood"].to_pylist()[:500] == [True] * 200 + [False] * 300
    assert monitor.state.snapshot(NOW).windows["5m"].labels == 500


@pytest.mark.parametrize("limits", [{}, {"max_records": 2000}], ids=["payloads", "records too"])
def test_a_review_can_be_answered_after_any_amount_of_traffic(tmp_path, limits):
    monitor = busy(tmp_path, **limits)
    monitor.send(LABELLED)
    asked = ids_in(review_queue(monitor.folder, bundle().version, ()))
    monitor.state.keep_for_labels(asked)
    flood(monitor, batches=8)
    answers = LABELLED.filter(np.isin(ids(LABELLED), asked))
    assert set(send_labels(monitor.state, answers)) == {"joined"}
    assert monitor.vouched() == len(asked) > 250
    assert review_queue(monitor.folder, bundle().version, ())["groups"]


def test_late_labels_find_a_sample_of_all_times_and_the_refit_says_what_it_lacks(tmp_path):
    # Room for over an eighth of them. A thinner sample leaves out whole batches.
    monitor = busy(tmp_path, max_sample_bytes=560_000)
    flood(monitor, batches=12)
    seeds = [int(id.partition("-")[0]) for id in embedded(monitor)]
    assert all(50 < seeds.count(seed) < 200 for seed in range(100, 110))
    for seed in range(100, 104):
        monitor.label(shifted_table(1000, seed))
    sampled = sum(seed < 104 for seed in seeds)
    attempt, _ = monitor.refit()
    assert attempt.usable == sampled
    assert f"the inputs of {4000 - sampled:,} of the labelled records" in attempt.reason


def test_the_random_sample_thins_before_it_is_full(tmp_path, monkeypatch):
    monkeypatch.setattr(sampler, "_RECORDS_TAKEN_WHOLE", 1000)
    monitor = busy(tmp_path, max_sample_bytes=1 << 30)
    flood(monitor, batches=13)
    seeds = [int(id.partition("-")[0]) for id in embedded(monitor)]
    assert seeds.count(100) == 1000
    later = sum(map(seeds.count, range(104, 111)))
    assert later == pytest.approx(sum(1000 / thousands for thousands in range(4, 11)), rel=0.15)


def test_no_kind_of_record_crowds_out_another_and_the_disk_stays_bounded(tmp_path):
    monitor = busy(tmp_path)
    monitor.send(task_table(100, seed=1, ood=True), labelled=True)
    flood(monitor, batches=6, labelled=True)
    flood(monitor, batches=5, first_seed=200)
    kept = [row for id, row in embedded(monitor).items() if not id.startswith(("203", "204"))]
    assert sum(row["ood"] is True for row in kept) == 100
    assert sum(row["ood"] is None for row in kept) > 100
    labelled = [row["id"] for row in kept if row["ood"] is False]
    assert len(labelled) > 700
    assert labelled[-700:] == ids(shifted_table(1000, 105))[-700:]
    monitor.state.close()
    with closing(sqlite3.connect(monitor.folder.journal)) as journal:
        free = journal.execute("PRAGMA freelist_count").fetchone()[0]
        journal.execute("DROP TABLE samples")
        pages = journal.execute("PRAGMA freelist_count").fetchone()[0] - free
    assert pages * 8192 == pytest.approx(TIGHT["max_sample_bytes"], rel=0.2)


def test_where_all_is_labelled_a_full_store_copies_only_what_a_refit_may_read(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(sampler, "_PLENTY_OF_LABELS", 1000)
    monkeypatch.setattr(sampler, "_LABELS_BETWEEN_LOOKS", 1)
    monkeypatch.setattr(sampler, "_RECORDS_TAKEN_WHOLE", 0)
    monitor = busy(tmp_path)
    flood(monitor, batches=7, labelled=True)
    seeds = [id.partition("-")[0] for id in embedded(monitor)]
    assert seeds.count("100") + seeds.count("101") >= 1000
    assert seeds.count("104") < 100
    flood(monitor, batches=3, first_seed=200)
    assert embedded(monitor).keys() >= set(ids(shifted_table(1000, 106)))


def test_samples_end_with_the_horizon_and_follow_a_lowered_limit(tmp_path):
    monitor = busy(tmp_path, max_records=1)
    monitor.send(LABELLED, labelled=True)
    monitor.state.tick(NOW)
    monitor.state.close()
    monitor = busy(tmp_path, max_sample_bytes=100_000, horizon_seconds=100)
    tick_until(monitor.state, NOW, NOW + 99)
    assert 100 < len(embedded(monitor)) < 300
    monitor.state.tick(NOW + 100)
    assert len(monitor.exported()) == 0


def test_a_kill_at_any_step_loses_no_labelled_record(tmp_path, monkeypatch):
    """A copy of the folder is what a kill at that moment would leave."""
    monitor, copies = busy(tmp_path / "live"), []
    monitor.send(LABELLED, labelled=True)
    flood(monitor, batches=1)

    def copying(method):
        def step(*arguments, **keywords):
            result = method(*arguments, **keywords)
            if not isinstance(arguments[1], str) or arguments[1].startswith(("IN", "DEL", "COM")):
                copies.append(shutil.copytree(tmp_path / "live", tmp_path / str(len(copies))))
            return result

        return step

    with monkeypatch.context() as patch:
        for kind, name in (
            (FilesOnDisk, "append"),
            (FilesOnDisk, "delete"),
            (WritableDatabase, "execute"),
            (WritableDatabase, "execute_many"),
        ):
            patch.setattr(kind, name, copying(getattr(kind, name)))
        monitor.send(shifted_table(1000, seed=2))
    assert {(copy / "payloads" / f"{0:016}.bin").exists() for copy in copies} == {True, False}
    for copy in copies:
        restarted = busy(copy)
        assert restarted.state.snapshot(NOW).journal.loss is None
        restarted.send(shifted_table(1000, seed=2))
        assert restarted.vouched() == 500
