import asyncio
import gc
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cautious_monitor import InputError, Monitor, fit, load
from cautious_monitor.storage.ledger import Ledger
from testing import recount
from testing.aggregation import NOW, Clock, bundle
from testing.refits import fields, matrix, shifted_table
from testing.synthetic import task, task_table


def test_answers_are_the_bundles_and_the_windows_equal_a_recount():
    embeddings, probabilities, labels = task(1500, seed=1)
    monitor = Monitor(bundle())
    results = monitor.score(embedding=embeddings, probabilities=probabilities)
    expected = bundle().score(embeddings, probabilities).cautious_confidence
    assert [result.cautious_confidence for result in results] == pytest.approx(expected, abs=1e-6)
    monitor.label([result.id for result in results], labels)

    status, answers = monitor.status(), list(map(vars, results))
    assert json.loads(json.dumps(status)) == status
    assert status["verdict"]["level"] == "healthy"
    assert (status["windows"]["5m"]["records"], status["windows"]["5m"]["labels"]) == (1500, 1500)
    recounted = recount.ecaue(answers, recount.truths(answers, labels))
    assert status["windows"]["5m"]["ecaue"] == pytest.approx(recounted)


def test_a_bad_record_costs_only_itself():
    monitor, (embeddings, probabilities, _) = Monitor(bundle()), task(3, seed=1)
    with pytest.raises(InputError, match="embedding: has 2 values, expected 16"):
        monitor.score(embedding=[1, 2], probabilities=probabilities[0])
    embeddings[1, 0] = np.nan
    results = monitor.score(id=["a", "b", "c"], embedding=embeddings, probabilities=probabilities)
    assert [(r.id, r.error is None) for r in results] == [("a", True), ("b", False), ("c", True)]
    counters = monitor.status()["counters"]
    assert (counters["records"], counters["rejected_records"]) == (2, {"embedding": 2})
    assert monitor.score(embedding=np.zeros((0, 16)), probabilities=np.zeros((0, 3))) == []


@pytest.mark.parametrize(
    ("label", "message"),
    [({"id": "a"}, "label: missing"), ({"id": "a", "ood": 7}, "ood: expected")],
)
def test_a_bad_label_is_logged_and_does_not_raise(caplog, label, message):
    assert Monitor(bundle()).label(**label) is None
    assert message in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bundle": None}, "bundle: expected a Bundle or its folder, got NoneType"),
        ({"bundle": "nowhere"}, "nowhere: not found"),
        ({"settings": {"drift": {"tolerance": 1}}}, "drift.tolerance: no such setting"),
        ({"clock": 5.0}, "clock: expected a function"),
        ({"clock": datetime.now}, "clock: gave datetime"),
        ({"settings": {"refit": {"automatic": True, "needs_approval": True}}}, "only serve can"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Monitor(**{"bundle": bundle()} | arguments)


def test_time_is_the_clocks():
    monitor = Monitor(
        bundle(), clock=(clock := Clock(np.int64(NOW))), settings={"windows": {"lengths": ["1m"]}}
    )
    monitor.score(**fields(task_table(100, seed=1)))
    clock.now += 61
    status = monitor.status()
    assert (status["verdict"]["headline"], status["ready"]) == ("No recent traffic", True)
    monitor.score(**fields(task_table(100, seed=2, ood=True)))
    clock.now += 30
    assert monitor.status()["drift"]["ood"]["firing_since"] == NOW + 61


def test_the_adaptive_g_begins_after_the_batch_that_raised_the_alarm_and_ends_in_a_silence():
    def raised(seed):
        table = shifted_table(500, seed)
        own = bundle().score(matrix(table, "embedding"), matrix(table, "probabilities"))
        served = [result.ood_probability for result in monitor.score(**fields(table))]
        return np.mean(served > own.ood_probability + 1e-6)

    monitor = Monitor(bundle(), clock=(clock := Clock()))
    assert (raised(1), raised(2) > 0.2) == (0, True)
    clock.now += 400
    assert raised(3) == 0


@settings(max_examples=15)
@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0, 2, 70, 400, 90_000])), max_size=6))
def test_reading_changes_nothing(steps):
    clock = Clock()
    read, unread = Monitor(bundle(), clock=clock), Monitor(bundle(), clock=clock)
    for seed, (ood, seconds) in enumerate(steps):
        sent = fields(task_table(250, seed, ood), "label") | {"segment": f"s{seed % 2}"}
        assert read.score(**sent) == unread.score(**sent)
        clock.now += 10**6  # long enough to empty every window, if reading let time pass
        read.status()
        clock.now += seconds - 10**6
        assert read.status() == read.status()
    assert read.status() == unread.status()


def test_in_memory_it_writes_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monitor = Monitor(bundle(), settings={"refit": {"automatic": True}})
    monitor.score(**fields(task_table(100, seed=1), "label"))
    assert list(tmp_path.iterdir()) == []


def test_it_works_inside_a_running_event_loop_and_across_threads():
    monitor = Monitor(bundle())

    async def cell():
        return monitor.score(**fields(task_table(10, seed=0)))

    assert len(asyncio.run(cell())) == 10
    with ThreadPoolExecutor(4) as threads:
        batches = [fields(task_table(10, seed), "label") for seed in range(1, 41)]
        list(threads.map(lambda batch: monitor.score(**batch), batches))
    counters = monitor.status()["counters"]
    assert (counters["records"], counters["labels"]) == (410, 400)


def test_a_state_folder_has_one_owner_and_carries_on(tmp_path):
    table, clock = task_table(300, seed=1, ood=True), Clock()
    with Monitor(bundle(), state=tmp_path, clock=clock) as monitor:
        first, before = monitor.score(**fields(table)), monitor.status()
        with pytest.raises(InputError, match="in use by another serve or Monitor"):
            Monitor(bundle(), state=tmp_path)
    with pytest.raises(InputError, match="closed"):
        monitor.status()

    monitor = Monitor(bundle(), state=tmp_path, clock=clock)
    for part in ("windows", "drift", "counters", "verdict"):
        assert monitor.status()[part] == before[part]
    assert monitor.score(**fields(table)) == first
    del monitor  # never closed
    gc.collect()
    Monitor(bundle(), state=tmp_path).close()


def test_a_bundle_finds_its_state_with_or_without_the_name_that_saving_gave_it(tmp_path):
    bundle().save(tmp_path / "tickets")
    for seed, each in enumerate([bundle(), load(tmp_path / "tickets"), bundle()]):
        with Monitor(each, state=tmp_path / "state") as monitor:
            monitor.score(**fields(task_table(10, seed)))
            assert monitor.status()["counters"]["records"] == 10 * (seed + 1)
    with Monitor(fit(*task(600, 0), name="other"), state=tmp_path / "state") as monitor:
        assert monitor.status()["counters"]["records"] == 0


@pytest.mark.parametrize(("point", "stored"), [("append", 0), ("committed", 10)])
def test_it_carries_on_after_ctrl_c_on_either_side_of_a_commit(monkeypatch, point, stored):
    def interrupt(*_):
        raise KeyboardInterrupt

    monitor = Monitor(bundle())
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Ledger, point, interrupt)
        monitor.score(**fields(task_table(10, seed=1)))
    assert monitor.status()["counters"]["records"] == stored
    monitor.score(**fields(task_table(10, seed=2)))
    monitor.score(**fields(task_table(10, seed=1)))
    counters = monitor.status()["counters"]
    assert (counters["records"], counters["repeated_records"]) == (20, stored)


def test_a_forked_process_can_run_a_monitor_of_its_own(toy_bundle, tmp_path):
    script = """
import os, signal, sys, numpy as np, cautious_monitor

def score(state):
    with cautious_monitor.Monitor(sys.argv[1], state=state) as monitor:
        monitor.score(embedding=np.ones((9000, 16)), probabilities=np.eye(3)[[0] * 9000])

score("parent")
if os.fork() == 0:
    signal.alarm(60)
    score("child")
    os._exit(0)
sys.exit(os.wait()[1] != 0)
"""
    subprocess.run([sys.executable, "-c", script, toy_bundle], cwd=tmp_path, check=True)


def test_a_forked_process_may_not_write_its_parents_journal(tmp_path, monkeypatch):
    monitor, child = Monitor(bundle(), state=tmp_path), os.getpid() + 1
    monkeypatch.setattr(os, "getpid", lambda: child)
    with pytest.raises(InputError, match="after a fork"):
        monitor.score(**fields(task_table(1, seed=1)))


@pytest.mark.parametrize("in_memory", [True, False])
def test_it_refits_itself_when_asked_to(tmp_path, in_memory):
    clock, state = Clock(), None if in_memory else tmp_path
    monitor = Monitor(bundle(), state=state, settings={"refit": {"automatic": True}}, clock=clock)
    states = []
    for seed in range(10):
        clock.now += 6
        last = monitor.score(**fields(shifted_table(150, seed), "label"))
        states.append(monitor.status()["refit"]["state"])
    assert list(dict.fromkeys(states)) == ["idle", "waiting_for_labels", "promoted"]
    status = monitor.status()
    assert last[0].bundle_version == status["bundle"]["version"] != bundle().version
    assert status["verdict"]["level"] == "healthy"


def test_it_imports_neither_ray_nor_a_web_server(toy_bundle):
    script = (
        "import sys, cautious_monitor; monitor = cautious_monitor.Monitor(sys.argv[1]);"
        "monitor.score(embedding=[0.5] * 16, probabilities=[1, 0, 0]); monitor.status();"
        "print(*{'ray', 'fastapi', 'uvicorn', 'torch'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, toy_bundle]).split() == []
