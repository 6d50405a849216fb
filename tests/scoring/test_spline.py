import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit
from scipy.stats import spearmanr

from cautious_monitor import fit
from cautious_monitor.fitting.calibration import calibrate
from cautious_monitor.fitting.dataset import Dataset
from cautious_monitor.fitting.layout import Layout
from cautious_monitor.records import Expected, Truth
from cautious_monitor.scoring import mixed_logistic
from cautious_monitor.scoring.folds import Folds
from cautious_monitor.scoring.inferences import Inferences
from cautious_monitor.scoring.spline import Spline
from testing.rare_class import rare_class


def claims(decided, confidences):
    decided, confidences = np.broadcast_arrays(decided, np.atleast_1d(confidences))
    nothing, zeros = np.zeros((len(decided), 0)), np.zeros(len(decided), int)
    return Inferences(nothing, nothing, zeros, decided, confidences, zeros)


def fitted(decided, confidences, correct, by_class=True):
    return Spline.fit(claims(decided, confidences), correct, len(correct), by_class=by_class)


def drawn(count, classes, shifts=0, seed=0):
    """Decisions, confidences and outcomes of a model whose log-odds are off by class."""
    rng = np.random.default_rng(seed)
    decided, log_odds = rng.integers(classes, size=count), rng.normal(2, 1.5, count)
    chances = expit(log_odds + np.broadcast_to(shifts, classes)[decided])
    return decided, expit(log_odds), rng.random(count) < chances


def test_with_fixed_priors_the_coefficients_are_the_posterior_mode(monkeypatch):
    monkeypatch.setattr(mixed_logistic, "_precision", lambda squares, *_: np.ones(len(squares)))
    monkeypatch.setattr(mixed_logistic, "_DEGREES_OF_FREEDOM", 1e12)
    classes, confidences, correct = drawn(300, 3, shifts=[-2, 0, 1])
    x = logit(confidences)
    terms = np.column_stack([np.ones(300), x])

    def loss(values):
        log_odds = x + (terms * (values[:2] + values[2:].reshape(3, 2)[classes])).sum(axis=1)
        return values @ values / 2 - log_expit(np.where(correct, log_odds, -log_odds)).sum()

    priors = mixed_logistic.Priors(np.arange(2), np.ones(2), np.ones(2))
    found = mixed_logistic.fit_coefficients(terms, x, classes, correct, priors)
    assert np.append(*found) == pytest.approx(minimize(loss, np.zeros(8)).x, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_doubtful_rare_class_is_not_given_the_common_ones_accuracy(seed):
    bundle = fit(*rare_class(5000, seed), discriminator="mahalanobis")
    assert bundle.score(np.zeros(16), [0.4, 0.6]).confidence == pytest.approx(0.6, abs=0.1)


def test_a_bias_against_the_rare_class_is_learnt_from_the_common_one():
    embeddings, probabilities, labels = rare_class(5000, seed=0, base_rate=0.02)
    second = expit(logit(probabilities[:, 1]) - 1.5)
    bundle = fit(embeddings, np.column_stack([1 - second, second]), labels)
    f = bundle.score(np.zeros(16), [0.4, 0.6]).confidence
    assert f == pytest.approx(expit(logit(0.6) + 1.5), abs=0.12)


def test_one_bad_class_among_many_gets_its_own_f_and_an_unseen_one_the_shared():
    decided, confidences, correct = drawn(20_000, 100, shifts=np.r_[-3, np.zeros(99)])
    spline, bad = fitted(decided, confidences, correct), decided == 0
    f = spline.confidence(claims(0, confidences[bad]))
    assert f.mean() == pytest.approx(correct[bad].mean(), abs=0.02)
    assert spline.confidence(claims(np.arange(1, 101), 0.9)) == pytest.approx(0.9, abs=0.04)


def test_classes_that_do_not_differ_are_not_told_apart_by_their_noise():
    decided, confidences, correct = drawn(3000, 150)
    f = fitted(decided, confidences, correct).confidence(claims(decided, confidences))
    assert spearmanr(f, confidences).statistic > 0.98
    assert len(np.unique(f)) == len(f)


def test_in_multiple_choice_the_place_of_the_answer_does_not_count():
    spline = fitted(*drawn(2000, 4, shifts=[-2, 0, 0, 0]), by_class=False)
    assert len(set(spline.confidence(claims(np.arange(5), 0.9)))) == 1


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("confidence", [0.0, 0.5, 0.9, 1.0])
def test_a_constant_confidence_becomes_the_accuracy(confidence, classes):
    decided = np.arange(1000) % classes
    spline = fitted(decided, confidence, np.arange(1000) < 700)
    assert spline.confidence(claims(decided, confidence)) == pytest.approx(0.7, abs=0.02)


def test_a_saturated_confidence_does_not_bend_the_rest():
    decided, confidences, correct = drawn(4000, 3)
    confidences[:2000], correct[:2000] = 1, np.arange(2000) % 50 > 0
    f = fitted(decided, confidences, correct).confidence(claims(0, [0.7, 0.9, 1]))
    assert f == pytest.approx([0.7, 0.9, 0.98], abs=0.03)


@pytest.mark.parametrize("right", [True, False])
def test_ten_rows_without_an_exception_prove_no_certainty(right):
    spline = fitted(0, np.linspace(0.6, 1, 10), np.full(10, right))
    f = spline.confidence(claims(0, [0, 0.6, 1]))
    assert ((f > 0.02) & (f < 0.98)).all()


def calibration_of(decided, confidences, correct):
    unsaid = np.full(len(correct), -1)
    reference = Dataset(claims(decided, confidences), Truth(unsaid, correct.astype(int), unsaid))
    folds = Folds.assign(np.arange(len(correct), dtype=float)[:, None], unsaid)
    return calibrate(reference, "spline", Layout(Expected()), folds)


def test_a_threshold_is_certified_on_an_order_that_its_rows_did_not_shape():
    shifts = np.random.default_rng(1).normal(0, 1, 500)
    reference, fresh = (drawn(count, 500, shifts, seed=count) for count in (5000, 100_000))
    calibration = calibration_of(*reference)
    f = calibration.calibrator.confidence(claims(*fresh[:2]))
    accepted, accuracy = (f > 0.8).mean(), fresh[2][f > 0.8].mean()
    assert (calibration.for_ranking > 0.8).mean() == pytest.approx(accepted, abs=0.02)
    assert reference[2][calibration.for_ranking > 0.8].mean() == pytest.approx(accuracy, abs=0.01)
    assert reference[2][calibration.confidences > 0.8].mean() > accuracy + 0.01


def test_rows_with_one_f_are_not_ranked_by_their_fold():
    calibration = calibration_of(0, np.full(500, 0.9), np.arange(500) % 7 > 0)
    assert len(set(calibration.held_out)) > 1
    assert set(calibration.for_ranking) == set(calibration.confidences)
