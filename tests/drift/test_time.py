"""Late labels, slow traffic, backfills and repeated inputs, as a user of `Monitor` meets them."""

import numpy as np
import pytest

from cautious_monitor import Monitor, fit
from testing.aggregation import NOW, Clock, bundle
from testing.synthetic import task

HOUR, DAY = 3600, 86400


class Watched:
    def __init__(self, fitted=None, state=None, **settings):
        self.clock, self._seed = Clock(), 0
        self.monitor = Monitor(fitted or bundle(), state=state, clock=self.clock, settings=settings)

    def send(self, count, ood_share=0.0, after=0, **fields):
        """Returns the ids, and whether each answer was right."""
        self.clock.now += after
        self._seed += 1
        is_ood = np.random.default_rng(self._seed).random(count) < ood_share
        clean, junk = task(count, 1000 + self._seed), task(count, 1000 + self._seed, ood=True)
        embeddings, probabilities = (np.where(is_ood[:, None], junk[i], clean[i]) for i in (0, 1))
        results = self.monitor.score(embedding=embeddings, probabilities=probabilities, **fields)
        return [result.id for result in results], probabilities.argmax(axis=1) == clean[2]

    def label(self, ids, correct, after=0):
        self.clock.now += after
        self.monitor.label(ids, correct=np.broadcast_to(correct, len(ids)))

    def test(self, name, after=0):
        self.clock.now += after
        return self.monitor.status()["drift"][name]

    def verdict(self):
        verdict = self.monitor.status()["verdict"]
        return verdict["level"], " ".join([verdict["headline"], *verdict["findings"]])


@pytest.mark.parametrize("delay", [2 * HOUR, 25 * HOUR, 6 * DAY])
def test_late_wrong_labels_alarm_until_newer_labels_say_otherwise(delay):
    model = Watched()
    ids, _ = model.send(2000)
    model.label(ids, False, after=delay)
    ids, right = model.send(600, after=20 * HOUR)
    level, words = model.verdict()
    assert (level, "20 hours old" in words) == ("alarm", True)
    assert model.test("calibration")["firing_since"] == NOW + delay
    model.label(ids[:50], right[:50])
    assert model.test("calibration", after=HOUR)["state"] == "firing"
    model.label(ids[50:], right[50:])
    assert model.test("calibration", after=61)["state"] == "quiet"


def test_labels_that_follow_soon_end_the_alarm_once_the_wrong_ones_leave_the_window():
    model = Watched()
    model.label(model.send(2000)[0], False)
    model.label(*model.send(1000, after=100))
    assert model.test("calibration", after=150)["state"] == "firing"
    assert model.test("calibration", after=60)["state"] == "quiet"


def test_the_tail_of_the_same_job_ends_no_alarm():
    model = Watched()
    model.label(model.send(2000)[0], False)
    model.label(*model.send(300, after=6))
    assert model.test("calibration", after=HOUR)["state"] == "firing"


def test_raising_the_least_count_ends_no_alarm(tmp_path):
    model = Watched(state=tmp_path)
    model.label(model.send(400)[0], False)
    model.monitor.close()
    model = Watched(state=tmp_path, drift={"calibration_min_labels": 500})
    assert model.test("calibration", after=HOUR)["state"] == "firing"


def test_labels_of_late_records_end_an_alarm_once_no_live_ones_come():
    model = Watched()
    model.label(model.send(300)[0], False)
    for _ in range(2):
        model.label(*model.send(500, after=0.6 * DAY, timestamp=[NOW] * 500))
    assert model.test("calibration")["state"] == "quiet"


def test_corrections_mend_the_labels_that_they_replace_and_are_no_sample_of_their_own():
    model = Watched()
    ids, right = model.send(4000)
    model.label(ids, False)
    model.label(ids, right, after=DAY)
    assert model.test("calibration")["state"] == "quiet"
    complaints = np.array(ids)[~right].tolist()
    assert len(complaints) > 400
    model.label(complaints, False, after=DAY)
    assert model.test("calibration")["state"] == "quiet"
    model.label(ids, False, after=DAY)
    assert model.test("calibration")["state"] == "firing"


def test_a_labelled_backfill_does_not_drown_wrong_labels_of_live_records():
    model = Watched()
    model.label(*model.send(10_000, timestamp=[NOW - DAY] * 10_000))
    model.label(model.send(250)[0], np.arange(250) % 2 == 0)
    assert model.test("calibration")["state"] == "firing"


def test_slow_labels_show_a_small_fall_in_accuracy_as_one_episode():
    model, episodes = Watched(fit(*task(5000, 0))), set()
    for hour in range(60):
        ids, right = model.send(100, after=HOUR)
        model.label(ids, right & (np.arange(100) >= (20 if 10 <= hour < 45 else 0)))
        episodes.add(since := model.test("calibration")["firing_since"])
    assert (len(episodes - {None}), since) == (1, None)
    assert min(episodes - {None}) > NOW + 10 * HOUR


@pytest.mark.parametrize("seconds", [60, HOUR])
def test_a_steady_drift_in_slow_traffic_is_one_episode(seconds):
    model, states = Watched(), []
    for ood_share in [0.0] * 40 + [0.3] * 220 + [0.0] * 100:
        model.send(1, ood_share, after=seconds)
        states.append(model.test("ood", after=0.9 * seconds)["state"])
        model.clock.now -= 0.9 * seconds
    changes = [place for place in range(1, 360) if states[place] != states[place - 1]]
    assert [states[place] for place in changes] == ["quiet", "firing", "quiet"]
    assert 40 < changes[1] < 200
    assert changes[2] > 260


def test_silence_ends_no_alarm_and_the_status_says_how_old_its_knowledge_is():
    model = Watched()
    model.send(300, 1.0, segment=["kiosk"] * 300)
    result = model.test("ood", after=3 * DAY)
    assert (result["state"], result["evidence_age_seconds"]) == ("firing", 3 * DAY)
    assert result["statistic"] > result["threshold"]
    assert model.monitor.status()["segments"]["kiosk"]["drift"]["state"] == "firing"
    assert "The latest evidence is 3 days old." in model.verdict()[1]
    model.send(400, segment=["kiosk"] * 400)
    assert model.test("ood", after=61)["state"] == "quiet"
    assert model.verdict()[0] == "healthy"
    model.clock.now += 2 * DAY
    level, words = model.verdict()
    assert (level, "2 days old" in words) == ("unknown", True)


@pytest.mark.parametrize("age", [20 * HOUR, 1200])
def test_a_backfill_neither_raises_nor_hides_an_alarm(age):
    model = Watched()
    model.send(300)
    model.send(100, 1.0, timestamp=[NOW - age] * 100)
    status = model.monitor.status()
    assert (status["verdict"]["level"], status["counters"]["late_records"]) == ("healthy", 100)
    assert [status["windows"][window]["records"] for window in ("5m", "24h")] == [300, 400]
    for _ in range(10):
        model.send(5, 1.0, after=1)
        model.send(100, timestamp=[NOW - age] * 100)
    assert model.test("ood", after=100)["state"] == "firing"


def test_a_sender_that_lags_is_judged_and_one_that_is_too_late_is_told():
    model = Watched()
    model.send(100, 1.0, timestamp=[NOW - 5 * HOUR] * 100)
    level, words = model.verdict()
    assert (level, "too old to be live" in words) == ("unknown", True)
    model.send(100, 1.0, timestamp=[NOW - 1200] * 100)
    assert model.test("ood")["state"] == "firing"


def test_a_segment_that_lags_is_judged_alone_and_ends_no_alarm_of_the_rest():
    model, lagging = Watched(), {"timestamp": [NOW - 2400] * 500, "segment": ["lagging"] * 500}
    model.send(300)
    model.send(500, 1.0, **lagging)
    assert model.verdict()[1].startswith("A segment is drifting")
    model.send(50, 1.0)
    model.send(500, **lagging)
    assert model.test("ood", after=100)["state"] == "firing"


def test_a_prompt_probe_does_not_vouch_for_traffic_that_keeps_lagging_behind_it():
    model = Watched()
    model.send(40)
    levels = []
    for _ in range(12):
        model.send(1, after=120)
        model.send(60, 1.0, timestamp=[model.clock.now - 1200] * 60)
        levels.append(model.verdict()[0])
    assert (levels[0], levels[-1]) == ("healthy", "unknown")
    assert "Most records are not being judged" in model.verdict()[1]


def test_a_few_junk_inputs_that_take_turns_are_not_healthy():
    model, rng, (junk, junk_scores, _) = Watched(), np.random.default_rng(0), task(5, 1, ood=True)
    model.send(300)
    for _ in range(40):
        model.send(17, after=30)
        rows = rng.integers(5, size=3)
        model.monitor.score(embedding=junk[rows], probabilities=junk_scores[rows])
    level, words = model.verdict()
    assert (level, "A few unfamiliar inputs have come back" in words) == ("warning", True)
    model.send(100)
    assert model.test("stuck", after=61)["state"] == "quiet"


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_stuck_input_is_a_warning_that_says_so_and_no_evidence_of_drift(noise):
    embeddings, probabilities, _ = task(500, seed=1)
    odd = bundle().score(embeddings, probabilities).p_value.argmin()
    model = Watched(refit={"automatic": True})
    model.send(300)

    def repeat(count):
        jitter = noise * np.random.default_rng(count).normal(size=(count, 16))
        fields = {"probabilities": probabilities[[odd] * count], "segment": ["door"] * count}
        ids = [f"{count}-{place}" for place in range(count)]
        model.monitor.score(id=ids, embedding=embeddings[odd] + jitter, **fields)
        return ids

    repeat(20)
    level, words = model.verdict()
    assert (level, "An input is stuck" in words) == ("warning", True)
    assert "20 times, as in the record “20-19” of “door”" in words
    model.label(repeat(3000), False)
    model.send(200, after=100)
    status = model.monitor.status()
    assert [name for name, test in status["drift"].items() if test["firing_since"]] == ["stuck"]
    assert (status["counters"]["repeated_inputs"], status["refit"]["state"]) == (3019, "idle")
    model.send(60, segment=["door"] * 60, after=100)
    assert model.verdict()[0] == "healthy"


def test_a_rare_segment_that_is_stuck_is_found_among_the_other_traffic():
    model, (embeddings, probabilities, _) = Watched(), task(1, seed=1, ood=True)
    for _ in range(35):
        model.send(200, after=1)
        model.monitor.score(embedding=embeddings[0], probabilities=probabilities[0], segment="a")
    status = model.monitor.status()
    assert status["verdict"]["headline"] == "An input is stuck"
    assert status["segments"]["a"]["drift"]["firing_since"] is None


def test_inputs_that_repeat_in_the_reference_too_are_neither_stuck_nor_lost():
    def draw(count, seed):
        weights = 1 / np.arange(1, 61)
        rows = np.random.default_rng(seed).choice(60, count, p=weights / weights.sum())
        return (column[rows] for column in task(60, seed=0))

    model = Watched(fit(*draw(2000, 0)))
    embeddings, probabilities, _ = draw(3000, 1)
    model.monitor.score(embedding=embeddings, probabilities=probabilities)
    status = model.monitor.status()
    assert status["counters"]["repeated_inputs"] < 30
    assert [status["drift"][name]["state"] for name in ("shift", "stuck")] == ["quiet", "quiet"]


@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0), (1, 1e9 * np.eye(16)[0])])
def test_inputs_that_have_shrunk_or_share_a_huge_value_are_a_drift_and_no_copies(scale, offset):
    model, (embeddings, probabilities, _) = Watched(), task(300, seed=1)
    model.monitor.score(embedding=embeddings * scale + offset, probabilities=probabilities)
    assert [model.test(name)["state"] for name in ("ood", "stuck")] == ["firing", "quiet"]
