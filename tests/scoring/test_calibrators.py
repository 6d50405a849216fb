import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from cautious_monitor import ece, fit
from cautious_monitor.scoring.calibrators import fit_calibrator
from cautious_monitor.scoring.inferences import Inferences

CALIBRATORS = ["spline", "histogram", "isotonic", "temperature"]
TEN_EMBEDDINGS = np.random.default_rng(0).normal(size=(10, 8))
TEN_LOGITS = np.tile([4.0, 0.0], (10, 1))


def outputs(probabilities):
    return Inferences.of_probabilities(np.zeros((len(probabilities), 0)), probabilities)


def overconfident(count, seed):
    """Logits three times too large, and their labels."""
    rng = np.random.default_rng(seed)
    logits = 2 * rng.normal(size=(count, 4))
    return 3 * logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def calibrated(name, logits, labels):
    correct = logits.argmax(axis=1) == labels
    return fit_calibrator(name, outputs(softmax(logits, axis=1)), correct, labels)


@pytest.mark.parametrize(
    "output", [{"logits": TEN_LOGITS}, {"probabilities": softmax(TEN_LOGITS, axis=1)}]
)
@pytest.mark.parametrize("truth", [{"labels": [0] * 8 + [1] * 2}, {"correct": [1] * 8 + [0] * 2}])
def test_the_worked_temperature(output, truth):
    bundle = fit(TEN_EMBEDDINGS, calibrator="temperature", **output, **truth)
    assert bundle.calibrator.temperature == pytest.approx(4 / np.log(4), abs=1e-3)
    assert bundle.score(TEN_EMBEDDINGS, **output).confidence == pytest.approx(0.8, abs=1e-4)


def test_the_temperature_stays_finite_for_a_model_that_is_never_wrong():
    bundle = fit(TEN_EMBEDDINGS, logits=TEN_LOGITS, labels=[0] * 10, calibrator="temperature")
    assert 0.01 < bundle.calibrator.temperature < 1
    assert bundle.score(TEN_EMBEDDINGS, logits=TEN_LOGITS).confidence == pytest.approx(1, abs=1e-3)


def test_the_temperature_maximises_the_likelihood_of_the_labels():
    logits, labels = overconfident(2000, seed=0)

    def loss(temperature):
        return -log_softmax(logits / temperature, axis=1)[np.arange(2000), labels].mean()

    best = minimize_scalar(loss, bounds=(0.1, 10)).x
    assert calibrated("temperature", logits, labels).temperature == pytest.approx(best, rel=1e-3)


def test_temperature_gives_padding_no_weight():
    calibrator = calibrated("temperature", *overconfident(500, seed=0))
    short, padded = (outputs(np.array([row])) for row in ([0.9, 0.1], [0.9, 0.1, 0, 0]))
    assert calibrator.confidence(padded) == pytest.approx(calibrator.confidence(short))


@pytest.mark.parametrize("name", CALIBRATORS)
def test_an_overconfident_model_is_calibrated_on_fresh_rows(name):
    logits, labels = overconfident(20_000, seed=1)
    fresh, correct = outputs(softmax(logits, axis=1)), logits.argmax(axis=1) == labels
    f = calibrated(name, *overconfident(5000, seed=0)).confidence(fresh)
    assert ece(fresh.raw_confidences, correct) > 0.15
    assert ece(f, correct) < 0.025


def test_histogram_binning_gives_each_of_two_confidences_its_own_accuracy():
    probabilities = np.repeat([[0.6, 0.4], [0.9, 0.1]], 100, axis=0)
    labels = np.repeat([0, 1, 0, 1], [30, 70, 80, 20])
    calibrator = fit_calibrator("histogram", outputs(probabilities), labels == 0, labels)
    rounded = np.array([[0.6 + 1e-7, 0.4], [0.9 - 1e-7, 0.1]])
    assert calibrator.confidence(outputs(rounded)) == pytest.approx([0.3, 0.8])


@pytest.mark.parametrize("name", CALIBRATORS)
@given(
    st.lists(
        st.tuples(st.sampled_from([0.5, np.nextafter(1, 0), 1]) | st.floats(0.5, 1), st.booleans()),
        min_size=8,
        max_size=200,
    )
)
def test_f_is_a_probability_whatever_the_reference(name, rows):
    raw, correct = map(np.array, zip(*rows, strict=True))
    reference = outputs(np.column_stack([raw, 1 - raw]))
    calibrator = fit_calibrator(name, reference, correct, 1 - correct)
    probes = np.linspace(0.5, 1, 21)
    f = calibrator.confidence(outputs(np.column_stack([probes, 1 - probes])))
    assert ((f >= 0) & (f <= 1)).all()
