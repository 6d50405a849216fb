"""Any order of records, late labels, clock steps, restarts and windows equals a recount."""

import math
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from testing import recount
from testing.aggregation import NOW, open_state, send, send_labels
from testing.synthetic import task_table

INPUTS = task_table(20, seed=1).to_pylist() + task_table(20, seed=2, ood=True).to_pylist()
WINDOWS = {"5m": 300, "20m": 1200, "1h": 3600, "24h": 86400, "7d": 604_800}
DRIFT = {"run_length": 100, "ood_min_records": 3, "calibration_min_labels": 3}
JOURNAL = {"label_wait_seconds": 1e9, "horizon_seconds": 1e9}

ids = st.integers(0, 30).map(str)
ages = st.sampled_from([None, 0, 200, 400, 4000, 100_000, -500])
records = st.tuples(ids, st.sampled_from(INPUTS), ages, st.sampled_from([None, "a", "b"]))
record_batches = st.lists(records, min_size=1, max_size=8)
label_batches = st.lists(st.tuples(ids, st.integers(-1, 2)), min_size=1, max_size=8)


class AnyOrder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.lengths = ["5m", "1h", "24h"]
        self.segments_last = 86400
        """A segment that went unseen for longer may have given up its place."""
        self.state, self.unbroken = self.open("restarted"), self.open("unbroken")
        self.now, self.behind = NOW, 0
        """The true time, and how far the wall clock is behind it."""
        self.answers, self.times, self.segments, self.labels = {}, {}, {}, {}

    @property
    def wall(self):
        return self.now - self.behind

    def open(self, name):
        windows = {"lengths": self.lengths}
        return open_state(self.folder / name, drift=DRIFT, journal=JOURNAL, windows=windows)

    def teardown(self):
        self.state.close()
        self.unbroken.close()
        shutil.rmtree(self.folder)

    @rule(batch=record_batches)
    def send_records(self, batch):
        self.send_at(self.wall, batch, self.wall)

    def send_at(self, wall, batch, senders_time):
        rows = [
            row | {"id": id, "segment": segment, "timestamp": (age and senders_time - age) or None}
            for id, row, age, segment in batch
        ]
        send(self.unbroken, rows, wall)
        scores = send(self.state, rows, wall)
        for place, (row, (*_, age, _)) in enumerate(zip(rows, batch, strict=True)):
            answer = {name: column[place] for name, column in vars(scores).items()}
            assert self.answers.setdefault(row["id"], answer) == answer
            self.times.setdefault(row["id"], self.now - max(age or 0, 0))
            self.segments.setdefault(row["id"], row["segment"])

    @rule(batch=label_batches)
    def send_labels(self, batch, ahead=0):
        for state in (self.state, self.unbroken):
            send_labels(
                state, [{"id": id, "label": label} for id, label in batch], self.wall + ahead
            )
        self.labels.update(batch)

    @rule(seconds=st.sampled_from([1, 70, 290, 3000, 11_000, 100_000]))
    def let_time_pass(self, seconds):
        self.now += seconds

    @rule()
    def tick(self, ahead=0):
        for state in (self.state, self.unbroken):
            state.tick(self.wall + ahead)

    @rule(seconds=st.sampled_from([400, 8 * 86400]), batch=record_batches, labels=label_batches)
    def jump_ahead_and_return(self, seconds, batch, labels):
        self.set_the_clock_right()
        self.send_at(self.wall + seconds, batch, self.wall)
        self.tick(seconds)
        self.restart()
        self.send_labels(labels, seconds)
        self.tick()

    @rule()
    def restart(self):
        self.state.close()
        self.state = self.open("restarted")

    @precondition(lambda self: not self.behind)
    @rule()
    def step_back(self):
        self.tick()
        self.behind = 50_000_000
        self.tick()

    @rule()
    def set_the_clock_right(self):
        self.tick()
        self.behind = 0
        self.tick()

    @rule(lengths=st.sets(st.sampled_from(sorted(WINDOWS)), min_size=1))
    def change_the_windows(self, lengths):
        self.lengths = sorted(lengths)
        self.segments_last = min(self.segments_last, max(map(WINDOWS.get, lengths)))
        self.restart()
        self.unbroken.close()
        self.unbroken = self.open("unbroken")

    @invariant()
    def equals_a_recount_and_one_that_never_stopped(self):
        snapshot, unbroken = self.state.snapshot(self.wall), self.unbroken.snapshot(self.wall)
        assert snapshot.counters == unbroken.counters
        assert snapshot.drift == unbroken.drift
        assert snapshot.counters.records == len(self.answers)
        assert snapshot.counters.labels == len(self.labels.keys() & self.answers.keys())
        assert snapshot.journal.waiting_labels == len(self.labels.keys() - self.answers.keys())
        for verdict in snapshot.drift.values():
            if verdict.statistic is not None:
                assert verdict.firing == (verdict.statistic > verdict.threshold)
            assert (verdict.firing_since or 0) <= self.wall
        for window in self.lengths:
            width = WINDOWS[window] / 60
            start = (math.floor(self.now / width) - 59) * width
            inside = [id for id, time in self.times.items() if time >= start]
            self.check(snapshot.windows[window], inside)
            for name, segment in snapshot.segments.items():
                own, figures = (
                    [i for i in inside if self.segments[i] == name],
                    segment.windows[window],
                )
                assert 0 <= figures.labels <= figures.records <= len(own)
                if WINDOWS[window] <= self.segments_last:
                    self.check(figures, own)

    def check(self, figures, ids):
        labelled = [id for id in ids if id in self.labels]
        assert (figures.records, figures.labels) == (len(ids), len(labelled))
        if ids:
            flagged = sum(self.answers[id]["p_value"] < 0.05 for id in ids)
            assert figures.flagged_fraction == pytest.approx(flagged / len(ids))
        if labelled:
            results = [self.answers[id] for id in labelled]
            truths = recount.truths(results, [self.labels[id] for id in labelled])
            assert figures.ecaue == pytest.approx(recount.ecaue(results, truths), abs=1e-9)
            assert figures.accuracy == pytest.approx(sum(t[0] for t in truths) / len(truths))
        else:
            assert figures.ecaue is None


TestAnyOrder = AnyOrder.TestCase
TestAnyOrder.settings = settings(max_examples=25, stateful_step_count=25)
