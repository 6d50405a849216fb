"""The rules put the diagnosis together from a scrape. It must be the sentence of the status."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from cautious_monitor import fit
from cautious_monitor.crowds.crowd import Crowd
from cautious_monitor.drift.diagnosis.diagnose import TESTS_OF_CAUSE
from cautious_monitor.drift.diagnosis.diagnosis import Cause, Change, ClassChange
from cautious_monitor.drift.diagnosis.wording import classes_in_words, summary
from cautious_monitor.metrics.exposition import Exposition
from testing.aggregation import NOW, tick_until
from testing.causes import traffic_table
from testing.refits import Journalled
from testing.statuses import status_of
from testing.synthetic import task
from tests.deploy.test_rules import RULES, promtool

pytestmark = pytest.mark.slow

MODEL, SEGMENT = '<b>shop\'s "v2" %s\\', 'a"} or up{b="%d {{ . }}\n\\é'
CLASSES = ["cat\\", "{{ $labels }}", '<i>"fox"</i> 100%']
ALERTS = {
    "novel": "OodDrift",
    "harder": "TrafficHarder",
    "class_mix": "ShiftDrift",
    "answers_changed": "CalibrationDrift",
}


@pytest.fixture(scope="module")
def statuses(tmp_path_factory):
    """By cause. All of the changed traffic is of one segment."""
    bundle, found = fit(*task(2000, 0), classes=CLASSES), {}
    for cause in ALERTS:
        monitor = Journalled(tmp_path_factory.mktemp(cause), bundle)
        for seed in range(1, 16):
            rows = traffic_table(cause, 100, seed).append_column("segment", [[SEGMENT] * 100])
            monitor.send(rows, labelled=cause == "answers_changed")
        tick_until(monitor.state, NOW, NOW + 1)
        status = status_of(monitor.state, NOW + 1, name=MODEL, bundle=bundle.summary)
        found[cause] = with_diagnosis(status, crowds=())
        assert found[cause].snapshot.diagnosis.cause == cause
    return found


def scraped(status, job):
    for family in text_string_to_metric_families(Exposition().render([status]).decode()):
        for sample in family.samples:
            labels = sample.labels | {"job": job}
            pairs = ",".join(f"{name}={json.dumps(value)}" for name, value in labels.items())
            yield {"series": f"{sample.name}{{{pairs}}}", "values": f"{sample.value:.9f}+0x3"}


def with_diagnosis(status, **changes):
    diagnosis = replace(status.snapshot.diagnosis, **changes)
    return replace(status, snapshot=replace(status.snapshot, diagnosis=diagnosis))


def check(folder, status, segment=""):
    """Returns the text."""
    snapshot = status.snapshot
    diagnosis = snapshot.segments[segment].diagnosis if segment else snapshot.diagnosis
    since = f"{datetime.fromtimestamp(diagnosis.since, UTC):%Y-%m-%d %H:%M} UTC"
    text = f"{MODEL}, in the segment “{segment}”" if segment else MODEL
    text += f": {summary(diagnosis, since)}"
    if diagnosis.classes and diagnosis.cause != Cause.CLASS_MIX:
        text += f" Among the predictions, {classes_in_words(diagnosis.classes)}."

    alert = "CautiousMonitor" + ("SegmentDrift" if segment else ALERTS[diagnosis.cause])
    is_told(folder, status, alert, text, segment)
    return text


def is_told(folder, status, alert, text, segment=""):
    """Another job watches a model of the same name, with another diagnosis."""
    rule = RULES[alert] | {"annotations": {"text": RULES[alert]["annotations"]["description"]}}
    rule["expr"] = f'({rule["expr"]}) and on (job) cautious_monitor_ready{{job="a"}}'
    (rules := folder / "rules.yml").write_text(
        yaml.safe_dump({"groups": [{"name": "g", "rules": [rule]}]})
    )
    labels = {"job": "a", "model": MODEL} | ({"segment": segment} if segment else {})
    fired = {"exp_labels": labels | rule["labels"], "exp_annotations": {"text": text}}
    expected = {"alertname": alert, "eval_time": "120s", "exp_alerts": [fired]}
    other = with_diagnosis(status, cause=Cause.NONE, since=0, share=0.9, classes=(), columns=())
    series = [*scraped(status, "a"), *scraped(other, "b")]
    promtool(folder, 60, {alert: (series, [], [expected])}, rules)


@pytest.mark.parametrize("cause", ALERTS)
def test_each_cause_is_told_as_the_status_tells_it(tmp_path, statuses, cause):
    text = check(tmp_path, statuses[cause])
    assert "accuracy is" in text
    assert cause != "class_mix" or f"UTC: “{CLASSES[2]}” " in text


def test_the_alert_of_every_test_that_points_to_a_cause_has_this_text():
    tests = {"crowd"}.union(*TESTS_OF_CAUSE.values())
    rules = [r for r in RULES.values() if any(f'drift{{test="{t}"}}' in r["expr"] for t in tests)]
    assert len(rules) == len(tests)
    assert len({rule["annotations"]["description"] for rule in rules}) == 1


@pytest.mark.parametrize(("cause", "words"), [("novel", "Unfamiliar"), ("harder", "harder")])
def test_a_segments_alert_has_its_own_cause(tmp_path, statuses, cause, words):
    status = with_diagnosis(statuses[cause], cause=Cause.CLASS_MIX, share=0.77)
    assert words in check(tmp_path, status, SEGMENT)


@pytest.mark.parametrize(
    ("shares", "words"),
    [([0.04], "A new kind of input makes up 4% of"), ([0.004, 0.003], "2 new kinds of input")],
)
def test_crowds_are_told_of(tmp_path, statuses, shares, words):
    crowds = tuple(Crowd((), 40, share, NOW, None) for share in shares)
    assert words in check(tmp_path, with_diagnosis(statuses["novel"], share=None, crowds=crowds))


@pytest.mark.parametrize("cause", ["class_mix", "novel"])
def test_of_many_classes_the_largest_changes_are_named(tmp_path, statuses, cause):
    changes = [Change.SWELLED] * 3 + [Change.VANISHED] * 40 + [Change.SHRANK]
    classes = tuple(
        ClassChange(index, f"c{99 - index}", change, 0, 0.1 - index / 1000)
        for index, change in enumerate(changes)
    )
    text = check(tmp_path, with_diagnosis(statuses[cause], classes=classes))
    assert "“c96”, “c95”, “c94” and 37 more vanished, and “c56” shrank, and “c99”, " in text


@pytest.mark.parametrize("cause", ALERTS)
def test_what_no_window_holds_any_more_is_told_without_figures(tmp_path, statuses, cause):
    status = with_diagnosis(statuses[cause], observed=None, share=None, classes=())
    assert "%" not in check(tmp_path, status).removeprefix(MODEL)
