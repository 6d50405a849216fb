"""Each cause, through a `Monitor` as a user would see it."""

import numpy as np
import pytest

from cautious_monitor import Monitor
from cautious_monitor.errors import WrongStateError
from testing.aggregation import NOW, Clock
from testing.causes import Feed, bundle, traffic


@pytest.fixture
def feed():
    with Monitor(bundle(), clock=(clock := Clock())) as monitor:
        yield Feed(monitor, clock)


@pytest.mark.parametrize(
    ("kind", "labelled", "level"),
    [
        ("class_mix", False, "warning"),
        ("class_mix", True, "warning"),
        ("harder", False, "warning"),
        ("harder", True, "alarm"),
        ("novel", False, "alarm"),
        ("novel", True, "alarm"),
        ("answers_changed", True, "alarm"),
    ],
)
def test_the_cause_its_start_and_its_effect_are_named_until_it_ends(feed, kind, labelled, level):
    assert feed.send("clean", 1000, labelled)["diagnosis"]["cause"] == "none"
    status = feed.send(kind, 1500, labelled)
    diagnosis = status["diagnosis"]
    assert (diagnosis["cause"], status["verdict"]["level"]) == (kind, level)
    assert level == "alarm" or "alarm" not in feed.levels
    assert diagnosis["since"] == pytest.approx(NOW + 110, abs=10)
    assert status["verdict"]["findings"][0] == diagnosis["summary"]
    assert "since 08:0" in diagnosis["summary"]
    _, probabilities, labels = traffic(kind, 5000, seed=0)
    accuracy = (probabilities.argmax(axis=1) == labels).mean()
    assert diagnosis["accuracy_low"] - 0.02 < accuracy < diagnosis["accuracy_high"] + 0.02
    status = feed.send("clean", 5000, labelled)
    assert (status["diagnosis"]["cause"], status["verdict"]["level"]) == ("none", "healthy")


@pytest.mark.parametrize(("after", "cause"), [("clean", "novel"), ("answers_changed",) * 2])
def test_wrong_answers_to_unfamiliar_inputs_that_have_stopped_are_put_down_to_those(after, cause):
    with Monitor(bundle(), clock=(clock := Clock())) as monitor:
        labels_due = []
        for seed, kind in enumerate(["clean"] * 10 + ["novel"] * 10 + [after] * 15, 1):
            clock.now += 10
            embeddings, probabilities, labels = traffic(kind, 100, seed)
            results = monitor.score(embedding=embeddings, probabilities=probabilities)
            any_class = np.where(labels < 0, np.arange(100) % 3, labels)
            labels_due.append(([each.id for each in results], any_class))
            if len(labels_due) > (10 if after == "clean" else 0):
                monitor.label(*labels_due.pop(0))
        diagnosis = monitor.status()["diagnosis"]
    assert ("ood" in diagnosis["tests"], diagnosis["cause"]) == (False, cause)


def test_the_harder_test_is_paused_while_inputs_are_unfamiliar(feed):
    sent = ("clean", "novel", "clean")
    states = [feed.send(kind, 1000)["drift"]["harder"]["state"] for kind in sent]
    assert states == ["quiet", "paused", "quiet"]


def test_the_size_is_that_since_the_start_and_not_the_windows(feed):
    feed.send("clean", 2000)
    status = feed.send("novel", 1000)
    assert status["windows"]["5m"]["ood_fraction"] < 0.15
    assert status["diagnosis"]["share"] == pytest.approx(0.3, abs=0.05)


def test_a_start_long_ago_is_found_in_a_longer_window():
    with Monitor(bundle(), clock=(clock := Clock())) as monitor:
        (feed := Feed(monitor, clock, seconds=120)).send("clean", 500)
        start = clock.now + 120
        diagnosis = feed.send("novel", 1500)["diagnosis"]
    assert (diagnosis["since"], diagnosis["records"]) == (pytest.approx(start, abs=60), 1500)


def test_the_classes_that_changed_are_named(feed):
    diagnosis = feed.send("class_mix", 1500)["diagnosis"]
    fox, *others = diagnosis["classes"]
    assert (fox["name"], fox["share"] < 0.12) == ("fox", True)
    assert {(each["name"], each["change"]) for each in others} == {
        ("cat", "swelled"),
        ("dog", "swelled"),
    }
    assert f"“fox” {fox['change']}" in diagnosis["summary"]


def test_harder_traffic_is_no_ood_and_does_not_raise_g(feed):
    figures = feed.send("harder", 3000)["windows"]["5m"]
    assert figures["flagged_fraction"] > 0.06
    assert figures["ood_fraction"] < 0.03
    embeddings, probabilities, _ = traffic("harder", 100, seed=0)
    served = feed.monitor.score(embedding=embeddings, probabilities=probabilities)
    own = bundle().score(embeddings, probabilities).ood_probability
    assert [each.ood_probability for each in served] == pytest.approx(own, abs=1e-4)


def test_easier_traffic_is_healthy(feed):
    feed.send("easier", 3000, labelled=True)
    assert feed.levels == {"healthy"}


def test_changed_answers_are_named_though_the_traffic_is_harder_too(feed):
    for seed in range(15):
        embeddings, probabilities, labels = traffic("harder", 100, seed)
        results = feed.monitor.score(embedding=embeddings, probabilities=probabilities)
        feed.monitor.label(id=[each.id for each in results], label=(labels + 1) % 3)
    diagnosis = feed.monitor.status()["diagnosis"]
    assert (diagnosis["cause"], "harder" in diagnosis["tests"]) == ("answers_changed", True)


def test_harder_traffic_within_the_budget_never_pages_but_wrong_answers_do():
    with Monitor(bundle(max_error=0.15), clock=(clock := Clock())) as monitor:
        (feed := Feed(monitor, clock)).send("clean", 1000, labelled=True)
        status, levels = feed.send("harder", 3000, labelled=True), feed.levels
        assert (status["diagnosis"]["cause"], status["verdict"]["level"]) == ("harder", "warning")
        assert status["drift"]["performance"]["tolerated"]
        assert feed.send("clean", 5000, labelled=True)["verdict"]["level"] == "healthy"
        assert "alarm" not in levels | feed.levels
        feed.send("harder", 1000, labelled=True)
        status = feed.send("answers_changed", 2000, labelled=True)
        assert status["verdict"]["level"] == "alarm"


@pytest.mark.parametrize(
    ("unknown", "level", "cause"), [(1, "warning", "harder"), (25, "alarm", "novel")]
)
def test_harder_traffic_is_not_tolerated_once_labels_say_it_is_ood(unknown, level, cause):
    with Monitor(bundle(max_error=0.15), clock=(clock := Clock())) as monitor:
        Feed(monitor, clock).send("clean", 1000, labelled=True)
        for seed in range(100, 120):
            clock.now += 10
            embeddings, probabilities, labels = traffic("harder", 100, seed)
            # The most doubtful, so that h is near ½ for them and stays calibrated.
            labels[np.argsort(probabilities.max(axis=1))[:unknown]] = -1
            results = monitor.score(embedding=embeddings, probabilities=probabilities)
            monitor.label(id=[each.id for each in results], label=labels)
        status = monitor.status()
    assert (status["verdict"]["level"], status["diagnosis"]["cause"]) == (level, cause)
    assert status["drift"]["performance"]["tolerated"] == (level == "warning")


def test_late_labels_of_harder_traffic_within_the_budget_do_not_page_either():
    with Monitor(bundle(max_error=0.15), clock=(clock := Clock())) as monitor:
        embeddings, probabilities, labels = traffic("harder", 2000, seed=0)
        results = monitor.score(embedding=embeddings, probabilities=probabilities)
        assert Feed(monitor, clock).send("clean", 4000)["verdict"]["level"] == "healthy"
        monitor.label(id=[each.id for each in results], label=labels)
        status = monitor.status()
    assert (status["diagnosis"]["cause"], status["verdict"]["level"]) == ("harder", "warning")


@pytest.mark.parametrize("kind", ["novel", "harder"])
def test_a_small_segment_gets_a_diagnosis_of_its_own(feed, kind):
    for step in range(10):
        feed.send("clean", 200, segment="large")
        status = feed.send(kind if step >= 4 else "clean", 100, segment="small")
    assert status["segments"]["large"]["diagnosis"] is None
    diagnosis = status["segments"]["small"]["diagnosis"]
    assert (diagnosis["cause"], diagnosis["records"]) == (kind, 600)
    assert diagnosis["since"] == NOW + 150
    assert any(each.startswith("In the segment “small”") for each in status["verdict"]["findings"])


def test_a_segment_may_have_a_class_mix_of_its_own(feed):
    assert feed.send("class_mix", 2000, segment="a")["segments"]["a"]["diagnosis"] is None


def sent_with(feed, change):
    embeddings, probabilities, _ = traffic("clean", 1000, seed=0)
    feed.monitor.score(embedding=embeddings, probabilities=change(probabilities))
    return feed.monitor.status()


def test_a_model_that_doubts_everything_pages_and_cannot_be_accepted(feed):
    status = sent_with(feed, lambda scores: 0.33 + 0.01 * scores)
    assert (status["verdict"]["level"], status["diagnosis"]["cause"]) == ("alarm", "novel")
    with pytest.raises(WrongStateError):
        feed.monitor.accept()


def test_a_model_stuck_on_one_class_is_no_class_mix(feed):
    diagnosis = sent_with(feed, lambda scores: np.tile([0.03, 0.94, 0.03], (1000, 1)))["diagnosis"]
    assert diagnosis["cause"] == "answers_changed"
    assert diagnosis["accuracy_low"] < 1 / 3 < diagnosis["accuracy_high"]


@pytest.mark.parametrize("towards", range(3))
def test_inputs_that_move_under_steady_predictions_are_not_said_to_stay(feed, towards):
    embeddings, probabilities, labels = traffic("clean", 1000, seed=0)
    moved = embeddings + 2 * embeddings[labels == towards].mean(axis=0)
    feed.monitor.score(embedding=moved, probabilities=probabilities)
    findings = feed.monitor.status()["verdict"]["findings"]
    assert "The inputs or the class mix have moved from their baseline." in findings


def test_unfamiliar_inputs_that_have_stopped_leave_no_class_mix_behind(feed):
    junk = np.random.default_rng(0).normal(1, 3, (2000, 16))
    feed.monitor.score(embedding=junk, probabilities=np.tile([0.8, 0.1, 0.1], (2000, 1)))
    assert "shift" in feed.monitor.status()["diagnosis"]["tests"]
    assert "shift" not in feed.send("clean", 900)["diagnosis"]["tests"]


def test_changed_answers_after_harder_traffic_are_dated_from_their_own_start(feed):
    feed.send("harder", 1500, labelled=True)
    diagnosis = feed.send("answers_changed", 1500, labelled=True)["diagnosis"]
    assert diagnosis["cause"] == "answers_changed"
    assert diagnosis["since"] == pytest.approx(NOW + 160, abs=20)
