"""What every drift test must do, and that a new one needs only its class and a line in the list."""

import numpy as np
import orjson
import pyarrow as pa
import pytest

from cautious_monitor import Monitor
from cautious_monitor.drift.registry import TESTS
from cautious_monitor.drift.verdict import Evidence, Level
from cautious_monitor.drift.windowed import RecordTest
from cautious_monitor.metrics.exposition import Exposition
from testing.aggregation import NOW, Clock, bundle, open_state, send, send_labels
from testing.statuses import status_of
from testing.synthetic import task_table

# The budget test needs a budget, harder traffic must be familiar, and labels of known classes
# dismiss a crowd. `features` needs a table. Their own tests hold them to the same.
APART = ("budget", "harder", "crowd", "features")
each_test = pytest.mark.parametrize("name", [t.name for t in TESTS if t.name not in APART])


def send_broken(state, now=NOW):
    """Strange inputs that are answered wrongly and then stick, which every test should notice."""
    rows = task_table(500, seed=2, ood=True)
    stuck = rows.take(np.minimum(np.arange(500), 450)).set_column(0, "id", rows["id"])
    wrong = (send(state, stuck, now).prediction == 0).astype(int)
    send_labels(state, pa.table({"id": rows["id"], "label": wrong}), now)


@each_test
def test_it_lacks_data_then_is_quiet_then_fires_until_data_says_otherwise(tmp_path, name):
    state = open_state(tmp_path)
    assert state.snapshot(NOW).drift[name].state.startswith("too_few")
    send(state, clean := task_table(500, seed=1))
    send_labels(state, clean)
    quiet = state.snapshot(NOW).drift[name]
    assert (quiet.state, quiet.statistic < quiet.threshold) == ("quiet", True)
    send_broken(state, NOW + 400)
    assert state.snapshot(NOW + 410).drift[name].firing_since == NOW + 400
    assert state.tick(NOW + 9000)[0].drift[name].firing_since == NOW + 400
    for seed in (3, 4):  # `shift` begins afresh once the first has ended the `ood` alarm
        send(state, clean := task_table(500, seed), NOW + 9000)
        send_labels(state, clean, NOW + 9000)
    assert state.snapshot(NOW + 9061).drift[name].state == "quiet"
    assert state.snapshot(NOW + 1e6).drift[name].state.startswith("too_few")


@each_test
@pytest.mark.parametrize("seconds", [0, 100, 1000])
def test_reading_gives_what_a_tick_and_a_restart_would(tmp_path, name, seconds):
    send_broken(state := open_state(tmp_path))
    stored = orjson.dumps(state.document("evaluator"))
    read = state.snapshot(NOW + seconds).drift[name]
    assert state.snapshot(NOW).drift[name].firing
    assert orjson.dumps(state.document("evaluator")) == stored
    assert state.tick(NOW + seconds)[0].drift[name] == read
    state.close()
    assert open_state(tmp_path).snapshot(NOW + seconds).drift[name] == read


class FloodTest(RecordTest):
    name, level = "flood", Level.ALARM
    headline, advice = "Too many records", "Send fewer."

    @staticmethod
    def finding(verdict, recent):
        return f"{verdict.statistic:.0f} have come."

    def _min_count(self):
        return 1

    def _sums(self, records, among):
        return np.array([among.sum()])

    def _evidence(self, sums, settings):
        return Evidence(float(sums[0]), 50)


def test_a_new_test_reaches_the_status_the_journal_and_the_metrics(tmp_path, monkeypatch):
    for user in ("aggregation.evaluator", "drift.registry"):
        monkeypatch.setattr(f"cautious_monitor.{user}.TESTS", (*TESTS, FloodTest))
    with Monitor(bundle(), state=tmp_path, clock=Clock()) as monitor:
        rows = task_table(60, seed=1).to_pydict()
        monitor.score(embedding=rows["embedding"], probabilities=rows["probabilities"])
        verdict = monitor.status()["verdict"]
    assert (verdict["headline"], verdict["findings"]) == ("Too many records", ["60 have come."])
    (folder,) = (tmp_path / "models").iterdir()
    metrics = Exposition().render([status_of(open_state(folder))]).decode()
    assert 'cautious_monitor_drift{model="m",test="flood"} 1.0' in metrics
