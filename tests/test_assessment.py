from dataclasses import replace

import pyarrow as pa
import pytest

from cautious_monitor.refitting.progress import RefitProgress, RefitState
from cautious_monitor.serving.assessment import assess
from cautious_monitor.serving.status import ScorerStatus
from testing.aggregation import NOW, open_aggregator, send, send_labels
from testing.statuses import status_of
from testing.synthetic import task_table


@pytest.fixture
def aggregator(tmp_path):
    return open_aggregator(tmp_path)


def verdict(aggregator, **changes):
    assessment = assess(status_of(aggregator, **changes))
    return assessment.level, assessment.headline


def test_silence_is_never_called_healthy(aggregator):
    assert verdict(aggregator) == ("unknown", "Waiting for the first record")
    send(aggregator, task_table(1, 1, ood=True))
    assert verdict(aggregator) == ("unknown", "Too few records to judge")
    send(aggregator, task_table(400, 2))
    assert verdict(aggregator) == ("healthy", "Healthy")
    assert verdict(aggregator, now=NOW + 400) == ("unknown", "No recent traffic")


def test_health_says_whether_labels_back_it(aggregator):
    send(aggregator, rows := task_table(400, 2))
    assert "too few recent labels" in assess(status_of(aggregator)).findings[-1]
    send_labels(aggregator, rows.select(["id", "label"]))
    assert "labels bear out" in assess(status_of(aggregator)).findings[-1]


def test_ood_traffic_is_an_alarm_whose_advice_follows_the_refit(aggregator):
    send(aggregator, task_table(300, 1, ood=True))
    assessment = assess(status_of(aggregator))
    assert (assessment.level, assessment.headline) == ("alarm", "Inputs are unlike the reference")
    assert assessment.findings[0].startswith("About 100% of the 300 records in the last 5m")
    waiting = RefitProgress(RefitState.WAITING_FOR_LABELS, labels_needed=120)
    assert "120 more labels" in assess(status_of(aggregator, refit=waiting)).advice


def test_wrong_answers_on_familiar_inputs_are_an_alarm(aggregator):
    send(aggregator, rows := task_table(400, 2))
    send_labels(aggregator, pa.table({"id": rows["id"], "correct": [False] * 400}))
    assert verdict(aggregator) == ("alarm", "Confidence is no longer honest")


def test_vanished_classes_are_a_warning(aggregator):
    rows = task_table(1500, 2)
    send(aggregator, rows.filter([row[0] > 0.6 for row in rows["probabilities"].to_pylist()]))
    assert verdict(aggregator) == ("warning", "The traffic has changed")


def test_a_small_drifting_segment_is_named(aggregator):
    junk = task_table(40, 1, ood=True).append_column("segment", [["kiosk"] * 40])
    for index in range(40):
        send(aggregator, task_table(100, 10 + index))
        send(aggregator, junk[index : index + 1])
    assessment = assess(status_of(aggregator))
    assert (assessment.level, assessment.headline) == ("warning", "A segment is drifting")
    assert "“kiosk”" in assessment.findings[0]


def test_the_monitors_own_faults_come_before_its_figures(aggregator):
    send(aggregator, task_table(400, 2))
    stale = assess(status_of(aggregator, ready=False, snapshot_age_seconds=90))
    assert (stale.level, stale.findings) == ("alarm", ("These figures are 90 s old.",))
    idle = assess(status_of(aggregator, ready=False, scorers=[ScorerStatus()]))
    assert idle.findings[0].startswith("No scorer")
    snapshot = aggregator.snapshot(NOW)
    full = replace(snapshot, journal=replace(snapshot.journal, error="the disk is full"))
    assert verdict(aggregator, snapshot=full) == ("alarm", "Records cannot be stored")


def test_a_sender_whose_records_are_all_refused_is_told_why(aggregator):
    send(aggregator, [{"embedding": [1.0], "probabilities": [1, 0, 0]}] * 2)
    findings = assess(status_of(aggregator)).findings
    assert findings[-1] == "Refused so far: 2 records, most often for the embedding."
