"""Steps of the wall clock, and windows that are set anew."""

import numpy as np
import pytest

from cautious_monitor import Monitor
from testing.aggregation import NOW, Clock, bundle, open_state, send, send_labels, tick_until
from testing.refits import fields
from testing.synthetic import task_table

HOUR, DAY = 3600, 86400


def counts(status):
    return [(figures["records"], figures["labels"]) for figures in status["windows"].values()]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("step", [8 * DAY, 3650 * DAY, -8 * DAY, 600, -600])
def test_a_step_that_is_taken_back_loses_nothing_and_is_logged(tmp_path, caplog, step, restart):
    def start():
        return Monitor(bundle(), state=tmp_path, clock=clock)

    clock, (first, second, third) = Clock(), (task_table(300, seed) for seed in (1, 2, 3))
    monitor = start()
    answers = monitor.score(**fields(first), segment=["a"] * 300)
    monitor.label("3-0", 0)
    clock.now += step
    monitor.score(**fields(second))
    monitor.label(first["id"][:100], first["label"][:100])
    clock.now += 3
    monitor.label(second["id"][:50], second["label"][:50])
    clock.now -= step
    assert counts(monitor.status()) == [(600, 150)] * 3
    if restart:
        monitor.close()
        monitor = start()
    monitor.score(**fields(third))
    assert monitor.score(**fields(first)) == answers
    status = monitor.status()
    assert counts(status) == [(900, 151)] * 3
    assert status["segments"]["a"]["windows"]["5m"]["labels"] == 100
    assert status["verdict"]["level"] == "healthy"
    assert "the clock stepped back by" in caplog.text
    assert ("the clock jumped ahead by" in caplog.text) == (abs(step) > DAY)
    clock.now += 310
    status = monitor.status()
    assert (counts(status)[0], status["verdict"]["headline"]) == ((0, 0), "No recent traffic")


@pytest.mark.parametrize("step", [HOUR, 8 * DAY])
def test_a_step_back_holds_no_alarm_up_and_windows_keep_sliding(tmp_path, step):
    state, now = open_state(tmp_path), NOW - step
    send(state, junk := task_table(300, seed=1, ood=True))
    send_labels(state, [{"id": id, "correct": False} for id in junk["id"].to_pylist()])
    assert state.tick(now)[0].drift["ood"].firing_since == now
    for minute in range(1, 8):
        rows = task_table(300, seed=1 + minute)
        send(state, rows.append_column("timestamp", [[now + 60 * minute] * 300]), now + 60 * minute)
        send_labels(state, rows, now + 60 * minute)
    snapshot = state.snapshot(now + 425)
    assert {verdict.state for verdict in snapshot.drift.values()} == {"quiet"}
    assert [figures.records for figures in snapshot.windows.values()] == [1500, 2400, 2400]
    assert state.history("5m", now + 425)[-1].time == pytest.approx(now + 420, abs=5)


def test_a_second_jump_does_not_confirm_the_first(tmp_path):
    send(state := open_state(tmp_path), task_table(10, seed=1))
    snapshots = [state.tick(NOW + days * DAY)[0] for days in (8, 10, 0)]
    assert (snapshots[-1].journal.records, snapshots[-1].windows["5m"].records) == (10, 10)


def test_a_jump_that_lasts_is_believed_after_a_day(tmp_path):
    state, later = open_state(tmp_path), NOW + 8 * DAY
    send(state, task_table(10, seed=1))
    assert state.tick(later)[0].journal.records == 10
    assert tick_until(state, later, later + DAY - 100).journal.records == 10
    assert tick_until(state, later + DAY - 100, later + DAY + 10).journal.records == 0


def test_records_keep_their_segments_after_the_journal_has_emptied(tmp_path):
    state = open_state(tmp_path, journal={"horizon_seconds": 10})
    send(state, task_table(50, seed=1))
    send(state, task_table(5, seed=2).append_column("segment", [["a"] * 5]))
    assert state.tick(NOW + 20)[0].journal.records == 0
    state.close()
    state = open_state(tmp_path)
    send(state, rows := task_table(5, seed=3).append_column("segment", [["a"] * 5]), NOW + 20)
    send_labels(state, rows, NOW + 20)
    assert state.snapshot(NOW + 20).segments["a"].windows["5m"].labels == 5


def test_a_new_window_is_filled_from_the_journal_as_if_it_had_always_been_set(tmp_path):
    week = {"windows": {"lengths": ["5m", "24h", "7d"]}}
    changed, always = open_state(tmp_path / "changed"), open_state(tmp_path / "always", **week)
    for state in (changed, always):
        for day in range(4):
            rows = task_table(200, seed=day + 1, ood=day == 2)
            send(state, rows.append_column("segment", [["a"] * 200]), NOW + day * DAY / 2)
            send_labels(state, rows[:150], NOW + day * DAY / 2)
    changed.close()
    changed, now = open_state(tmp_path / "changed", **week), NOW + 2 * DAY
    for state in (changed, always):
        send_labels(state, [{"id": f"1-{row}", "correct": False} for row in range(200)], now)
    found, expected = changed.snapshot(now), always.snapshot(now)
    assert (found.windows["7d"].records, found.windows["7d"].labels) == (800, 650)
    assert vars(found.windows["7d"]) == pytest.approx(vars(expected.windows["7d"]))
    assert vars(found.segments["a"].windows["7d"]) == pytest.approx(
        vars(expected.segments["a"].windows["7d"])
    )
    assert np.array_equal(found.distributions["7d"].grid, expected.distributions["7d"].grid)
