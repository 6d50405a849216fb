import numpy as np
import pytest
from scipy.stats import kstest

from cautious_monitor import Bundle, fit
from cautious_monitor.scoring.rare_classes import Allowances
from testing.rare_class import rare_class


@pytest.fixture(scope="module")
def bundle():
    return Bundle.from_files(fit(*rare_class(5000, seed=0, base_rate=0.03)).to_files())


@pytest.fixture(scope="module")
def fresh():
    return rare_class(30_000, seed=1, base_rate=0.03)[:2]


def test_each_decided_class_is_flagged_near_alpha_and_p_stays_uniform(bundle, fresh):
    scores = bundle.score(*fresh)
    for decided in (0, 1):
        flagged = scores.ood_probability[scores.prediction == decided] > 0
        assert flagged.mean() == pytest.approx(0.05, abs=0.035)
    assert kstest(scores.p_value, "uniform").statistic < 0.025


def test_ood_that_lands_in_the_rare_class_is_caught(bundle, fresh):
    embeddings, probabilities = (part[fresh[1][:, 1] > 0.5] for part in fresh)
    embeddings[:, 1] += 15
    assert (bundle.score(embeddings, probabilities).ood_probability > 0).mean() > 0.9


def scores_with(rare_scores):
    """1,000 rows of class 0 that score from 0 to 1, and then class 7."""
    scores = np.append(np.linspace(0, 1, 1000), rare_scores)
    return scores, np.repeat([0, 7], [1000, len(rare_scores)])


def test_the_allowance_is_the_gap_between_the_95th_percentiles():
    allowances = Allowances.fit(*scores_with(np.linspace(2, 3, 19)))
    assert allowances.of(np.array([0, 7, 9])) == pytest.approx([0, 3 - 0.968, 0], abs=0.001)


@pytest.mark.parametrize(
    "rare_scores",
    [np.full(4, 3), np.full(600, 3), np.zeros(20)],
    ids=["too few rows", "not rare", "scores low"],
)
def test_a_class_without_an_allowance(rare_scores):
    assert len(Allowances.fit(*scores_with(rare_scores)).classes) == 0


def test_one_wild_row_does_not_blind_its_class():
    allowances = Allowances.fit(*scores_with(np.append(np.linspace(0, 1, 18), 1000)))
    assert allowances.of(np.array([7])) < 1
