"""Any order of records, labels, repeats, clock steps and restarts equals a recount."""

import math
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from testing import recount
from testing.aggregation import NOW, open_state, send, send_labels
from testing.synthetic import task_table

INPUTS = task_table(20, seed=1).to_pylist() + task_table(20, seed=2, ood=True).to_pylist()
WINDOWS = {"5m": 300, "1h": 3600, "24h": 86400}
SETTINGS = {"drift": {"ood_min_records": 3}, "journal": {"label_wait_seconds": 1e9}}

ids = st.integers(0, 30).map(str)
ages = st.sampled_from([None, 0, 200, 400, 4000, 100_000, -500])
records = st.tuples(ids, st.sampled_from(INPUTS), ages, st.sampled_from([None, "a", "b"]))


class AnyOrder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.state = open_state(self.folder / "restarted", **SETTINGS)
        self.unbroken = open_state(self.folder / "unbroken", **SETTINGS)
        self.now = NOW
        self.answers, self.times, self.segments, self.labels = {}, {}, {}, {}

    def teardown(self):
        self.state.close()
        self.unbroken.close()
        shutil.rmtree(self.folder)

    @rule(batch=st.lists(records, min_size=1, max_size=8))
    def send_records(self, batch):
        rows = [
            row | {"id": id, "segment": segment, "timestamp": (age and self.now - age) or None}
            for id, row, age, segment in batch
        ]
        send(self.unbroken, rows, self.now)
        scores = send(self.state, rows, self.now)
        for place, row in enumerate(rows):
            answer = {name: column[place] for name, column in vars(scores).items()}
            assert self.answers.setdefault(row["id"], answer) == answer
            self.times.setdefault(row["id"], min(row["timestamp"] or self.now, self.now))
            self.segments.setdefault(row["id"], row["segment"])

    @rule(batch=st.lists(st.tuples(ids, st.integers(-1, 2)), min_size=1, max_size=8))
    def send_labels(self, batch):
        for state in (self.state, self.unbroken):
            send_labels(state, [{"id": id, "label": label} for id, label in batch], self.now)
        self.labels.update(batch)

    @rule(seconds=st.sampled_from([1, 70, 290, 3000, 11_000]))
    def let_time_pass(self, seconds):
        self.now += seconds

    @rule()
    def tick(self):
        for state in (self.state, self.unbroken):
            state.tick(self.now)

    @rule()
    def restart(self):
        self.state.close()
        self.state = open_state(self.folder / "restarted", **SETTINGS)

    @invariant()
    def equals_a_recount_and_one_that_never_stopped(self):
        snapshot, unbroken = self.state.snapshot(self.now), self.unbroken.snapshot(self.now)
        assert snapshot.counters == unbroken.counters
        assert snapshot.drift == unbroken.drift
        assert snapshot.counters.records == len(self.answers)
        assert snapshot.counters.labels == len(self.labels.keys() & self.answers.keys())
        assert snapshot.journal.waiting_labels == len(self.labels.keys() - self.answers.keys())
        for window, seconds in WINDOWS.items():
            width = seconds / 60
            start = (math.floor(self.now / width) - 59) * width
            inside = [id for id, time in self.times.items() if time >= start]
            self.check(snapshot.windows[window], inside)
            for name, segment in snapshot.segments.items():
                self.check(segment.windows[window], [i for i in inside if self.segments[i] == name])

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
