import numpy as np
import pytest
from scipy.stats import binomtest

from cautious_monitor import InputError, fit, load
from cautious_monitor.scoring.risk_curve import RiskCurve
from testing.budgeted import BUDGET, budgeted_bundle, traffic


def flawless(rows, distinct=None):
    return RiskCurve.of(np.linspace(0.9, 1, rows), np.ones(rows, bool), distinct)


@pytest.mark.parametrize(("max_error", "rows"), [(0.01, 299), (0.02, 149), (0.05, 59)])
def test_a_budget_takes_so_many_rows_without_a_mistake(max_error, rows):
    assert flawless(rows).certify(max_error).automated == 1
    with pytest.raises(InputError, match=f"takes {rows} rows without a mistake, and it has"):
        flawless(rows - 1).check(max_error)


def test_copies_of_rows_certify_nothing_more():
    assert not flawless(580, distinct=58).certify(0.05).certified


@pytest.mark.parametrize("seed", range(5))
def test_the_accepted_rows_pass_an_exact_binomial_test(seed):
    generator = np.random.default_rng(seed)
    chances = generator.beta(6, 1, 3000).round(1 + seed % 3)  # with ties
    correct = generator.random(3000) < chances
    certificate = RiskCurve.of(chances, correct).certify(0.08)
    right = correct[chances >= certificate.threshold]
    assert (len(right) / 3000, 1 - right.mean()) == pytest.approx(
        (certificate.automated, certificate.error)
    )
    assert binomtest((~right).sum(), len(right), 0.08, alternative="less").pvalue <= 0.05


@pytest.mark.parametrize("flat", [False, True], ids=["rising risk", "just over the budget"])
def test_the_true_error_is_within_budget_19_times_in_20(flat):
    generator, over = np.random.default_rng(0), 0
    for _ in range(400):
        chances = generator.uniform(0.7, 1, 1000)
        correct = generator.random(1000) < (0.949 if flat else chances)
        certificate = RiskCurve.of(chances, correct).certify(0.05)
        over += certificate.certified and (flat or (1 - certificate.threshold) / 2 > 0.05)
    assert over <= 20


def test_mistakes_among_the_very_surest_rows_do_not_end_the_search():
    correct = np.arange(4000) % 50 != 49
    correct[:8] = False
    assert RiskCurve.of(np.linspace(1, 0.9, 4000), correct).certify(0.05).automated == 1


def test_a_refusal_names_a_budget_that_can_be_certified():
    reference = traffic(400, np.random.default_rng(0))
    with pytest.raises(InputError, match="least budget that it can certify is") as refusal:
        fit(*reference, max_error=0.005)
    least = float(str(refusal.value).split()[-1])
    assert fit(*reference, max_error=least).summary["reference"]["automated"] > 0


@pytest.mark.parametrize("max_error", [0, 1, 5, -0.1, float("nan"), "2%", True])
def test_a_budget_that_is_no_share_is_refused(max_error):
    with pytest.raises(InputError, match=r"max_error: is .* such as 0\.02 for 2%"):
        fit(*traffic(100, np.random.default_rng(0)), max_error=max_error)


@pytest.mark.parametrize("calibrator", ["spline", "histogram", "isotonic", "temperature"])
def test_a_saved_bundle_automates_what_fit_said_within_the_budget(tmp_path, calibrator):
    budgeted_bundle(calibrator=calibrator).save(tmp_path / "bundle")
    bundle = load(tmp_path / "bundle")
    embeddings, probabilities, labels = traffic(20_000, np.random.default_rng(9))
    scores = bundle.score(embeddings, probabilities)
    accepted, chances = scores.action == "accept", scores.confidence * (1 - scores.ood_probability)
    assert accepted.mean() == pytest.approx(bundle.summary["reference"]["automated"], abs=0.03)
    assert accepted.mean() > 0.45
    assert (scores.prediction != labels)[accepted].mean() <= BUDGET
    assert chances[accepted].min() > chances[scores.action == "review"].max()
