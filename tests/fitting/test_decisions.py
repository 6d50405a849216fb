"""The decision that is judged: a record's prediction, the bundle's threshold, or the top class."""

from pathlib import Path
from typing import get_args

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

from cautious_monitor import Bundle, InputError, Monitor, fit, load
from cautious_monitor.records import Expected, validate_records
from cautious_monitor.scoring.settings import CalibratorName
from testing.rare_class import rare_class
from testing.refits import Journalled
from testing.synthetic import task
from tests.cli.file_commands import refusal, saved, succeeded

CALIBRATORS = get_args(CalibratorName)
RELEASED = Path(__file__).parents[1] / "formats/released/1.0/bundles"


def balanced(count, seed):
    return rare_class(count, seed, base_rate=0.5)


def table_of(embeddings, probabilities, labels, **columns):
    vectors = {"embedding": list(embeddings), "probabilities": list(probabilities)}
    ids = [str(row) for row in range(len(labels))]
    return pa.table({"id": ids, **vectors, "label": labels, **columns})


@pytest.fixture(scope="module")
def at_threshold():
    return Bundle.from_files(fit(*balanced(1000, seed=0), threshold=0.8).to_files())


def test_each_record_of_a_batch_is_judged_on_its_own_decision():
    outputs = [
        {"probabilities": [0.3, 0.7], "prediction": "no"},
        {"logits": [0, 0], "prediction": 1, "confidence": 0.99},
        {"probabilities": [0.3, 0.7]},
        {"probabilities": [0.2, 0.8]},
        {"prediction": 1, "confidence": 0.6},
        {"probabilities": [0.3, 0.7], "prediction": "maybe"},
        {"probabilities": [0.3, 0.7], "prediction": 2},
        {"probabilities": [0.3, 0.7], "prediction": -1},
        {"prediction": 1},
    ]
    rows = [{"embedding": [1.0]} | output for output in outputs]
    records, refusals = validate_records(rows, Expected(1, 2, ("no", "yes"), threshold=0.8))
    assert records.predictions.tolist() == [0, 1, 0, 1, 1]
    assert records.raw_confidences == pytest.approx([0.3, 0.5, 0.3, 0.8, 0.6])
    assert [refusal.reason for refusal in refusals] == ["prediction"] * 3 + ["confidence"]
    assert "'maybe' is none of the model's classes" in refusals[0].message


def test_in_multiple_choice_a_prediction_must_be_one_of_the_records_own_choices():
    scores = [[0.5, 0.3, 0.2], [0.5, 0.5]]
    rows = [{"embedding": [1.0], "probabilities": each, "prediction": 2} for each in scores]
    asked = {"question": "?", "choices": ["a", "b"]}
    rows += [asked | {"prediction": 1}, asked | {"prediction": 2}]
    records, refusals = validate_records(rows, Expected(1, None, (), "question", "backbone"))
    assert records.positions.tolist() == [0, 2]
    assert [refusal.reason for refusal in refusals] == ["prediction"] * 2


def test_a_threshold_decides_alike_on_every_path(at_threshold):
    embeddings, probabilities, labels = balanced(300, seed=1)
    decided = probabilities[:, 1] >= 0.8
    fast = at_threshold.score(embeddings, probabilities)
    assert fast.prediction.tolist() == decided.tolist()
    for output in {"logits": np.log(probabilities)}, {"probabilities": probabilities.tolist()}:
        assert at_threshold.score(embeddings, **output).confidence == pytest.approx(fast.confidence)
    with Monitor(at_threshold) as monitor:
        monitor.score(embedding=embeddings, probabilities=probabilities, label=labels)
        status = monitor.status()
    assert status["bundle"]["threshold"] == 0.8
    assert status["windows"]["1h"]["accuracy"] == pytest.approx((decided == labels).mean())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_probability_equal_to_the_threshold_reaches_it(dtype):
    bundle = fit(*balanced(50, seed=0), threshold=0.7)
    probabilities = np.array([[0.3, 0.7], [0.30001, 0.69999]], dtype)
    assert bundle.score(np.ones((2, 16)), probabilities).prediction.tolist() == [1, 0]


def test_a_sent_prediction_wins_over_the_threshold(at_threshold):
    with Monitor(at_threshold) as monitor:
        result = monitor.score(embedding=np.ones(16), probabilities=[0.7, 0.3], prediction=True)
    assert (result.prediction, result.confidence) == (1, pytest.approx(0.3, abs=0.1))


def test_the_commands_judge_the_predictions_and_name_their_threshold(tmp_path):
    arrays = balanced(1000, seed=0)
    decided = (arrays[1][:, 1] >= 0.8).astype(int)
    sent = saved(table_of(*arrays, prediction=decided), tmp_path / "sent.parquet")
    bare = saved(table_of(*arrays), tmp_path / "bare.parquet")
    warned = succeeded("fit", sent, "--out", tmp_path / "a").err
    assert "--threshold 0.8," in " ".join(warned.split())
    assert succeeded("fit", bare, "--out", tmp_path / "b", "--threshold", 0.8).err == ""
    accuracy = pytest.approx((decided == arrays[2]).mean())
    for bundle, path in (tmp_path / "a", sent), (tmp_path / "b", bare):
        assert load(bundle).figures["accuracy"] == accuracy
        assert succeeded("evaluate", bundle, path, "--json").json["accuracy"] == accuracy
        assert succeeded("check", bundle, path, "--json").json["figures"]["accuracy"] == accuracy


@pytest.mark.parametrize("calibrator", CALIBRATORS)
def test_a_bundle_of_top_classes_is_sensible_about_other_decisions(calibrator):
    two = fit(*rare_class(2000, seed=0, base_rate=0.1), calibrator=calibrator)
    scores = two.score(np.ones((2, 16)), [[0.7, 0.3], [0.3, 0.7]], predictions=[1, 0])
    assert scores.confidence == pytest.approx(0.3, abs=0.07)
    three = fit(*task(2000, seed=0), calibrator=calibrator)
    scores = three.score(np.ones((2, 16)), [[0.6, 0.3, 0.1]] * 2, predictions=[1, 2])
    assert scores.confidence == pytest.approx([0.3, 0.1], abs=0.05)


def test_a_released_bundle_judges_a_sent_prediction():
    bundle = load(RELEASED / "toy")
    embedding, probabilities = np.ones(bundle.expected.dimension), [0.6, 0.3, 0.1]
    top, other = (bundle.score(embedding, probabilities, predictions=[c]) for c in (0, 1))
    assert top.confidence == bundle.score(embedding, probabilities).confidence
    assert (other.prediction, other.confidence) == (1, pytest.approx(0.3, abs=0.1))


@pytest.mark.parametrize("calibrator", CALIBRATORS)
def test_f_learns_that_a_rule_knows_better_than_the_scores(calibrator):
    embeddings, probabilities, labels = task(3000, seed=0)
    decided = np.where(np.arange(3000) % 2, labels, probabilities.argmax(axis=1))
    bundle = fit(embeddings, probabilities, labels, predictions=decided, calibrator=calibrator)
    bundle = Bundle.from_files(bundle.to_files())
    assert bundle.score(np.ones(16), [0.6, 0.3, 0.1], predictions=[1]).confidence > 0.95
    (warning,) = bundle.figures["warnings"]
    assert "not the top class" in warning and "--threshold" not in warning


@pytest.mark.parametrize("calibrator", CALIBRATORS)
def test_a_reference_without_one_top_class_can_be_fitted(calibrator):
    embeddings, probabilities, labels = balanced(200, seed=0)
    worst = probabilities.argmin(axis=1)
    bundle = fit(embeddings, probabilities, labels, predictions=worst, calibrator=calibrator)
    f = bundle.score(embeddings, probabilities, predictions=worst).confidence
    assert f.mean() == pytest.approx((worst == labels).mean(), abs=0.03)


def test_a_linear_head_follows_the_threshold_unless_a_prediction_is_sent():
    embeddings, _, labels = balanced(400, seed=0)
    bundle = Bundle.from_files(fit(embeddings, labels=labels, threshold=0.9).to_files())
    second = bundle.head.probabilities(embeddings)[:, 1]
    assert bundle.score(embeddings).prediction.tolist() == (second >= 0.9).tolist()
    assert bundle.profile.class_mix[1] == pytest.approx((second >= 0.9).mean(), abs=0.03)
    sent = bundle.score(embeddings, predictions=np.ones(400, int))
    assert sent.prediction.all()
    assert sent.confidence.mean() == pytest.approx(labels.mean(), abs=0.05)


def test_a_refit_keeps_the_threshold_and_the_decisions_that_were_sent(at_threshold, tmp_path):
    embeddings, probabilities, _ = balanced(1200, seed=1)
    decided = (probabilities[:, 1] >= 0.05).astype(int)
    labels = (np.random.default_rng(0).random(1200) < expit(3 * decided - 2)).astype(int)
    moved = embeddings + 3 * np.eye(16, dtype=np.float32)[1:5].sum(axis=0)
    monitor = Journalled(tmp_path, at_threshold)
    monitor.send(table_of(moved, probabilities, labels, prediction=decided), labelled=True)
    attempt, candidate = monitor.refit()
    assert candidate, attempt.reason
    assert candidate.score(moved[0], [0.3, 0.7]).prediction == 0
    f = candidate.score(moved[0], [0.8, 0.2], predictions=[1]).confidence
    assert f == pytest.approx(expit(1), abs=0.1)


@pytest.mark.parametrize("threshold", [0, 1, -0.1, 20, float("nan"), "0.2", True])
def test_a_threshold_that_is_no_probability_is_refused(threshold):
    with pytest.raises(InputError, match=r"threshold: is .* between 0 and 1"):
        fit(*balanced(50, seed=0), threshold=threshold)


def test_a_threshold_needs_the_scores_of_two_classes(tmp_path):
    path = saved(table_of(*task(50, seed=0)), tmp_path / "three.parquet")
    assert "reference has 3" in refusal("fit", path, "--out", tmp_path / "m", "--threshold", 0.2)
    embeddings, probabilities, labels = balanced(50, seed=0)
    with pytest.raises(InputError, match=r"threshold: .* is multiple choice"):
        fit(embeddings, probabilities, labels, multiple_choice=True, threshold=0.2)
    with pytest.raises(InputError, match=r"threshold: .* has no class scores"):
        fit(embeddings, labels=labels, predictions=labels, confidences=[1] * 50, threshold=0.2)
