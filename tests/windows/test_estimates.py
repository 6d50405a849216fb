import numpy as np
import pytest

from cautious_monitor.windows.adaptive import adapt, ood_shares
from cautious_monitor.windows.estimates import (
    Interval,
    estimated_accuracy,
    estimated_ecaue,
    labelled_errors,
    ood_fraction,
)
from cautious_monitor.windows.sums import GridSums, LabelSums, TrafficSums
from testing.synthetic import judged_of, scores_of, uniform_profile


def mixture(clean, ood, p_value=1e-9):
    return scores_of(np.concatenate([(np.arange(clean) + 0.5) / clean, np.full(ood, p_value)]))


@pytest.mark.parametrize("p_value", [1e-9, 0.3])
def test_the_ood_fraction_also_counts_records_that_are_not_flagged(p_value):
    share = ood_fraction(TrafficSums.of(mixture(700, 300, p_value), 0.05), 2500)
    assert share.value == pytest.approx(0.3)


@pytest.mark.parametrize("true_share", [0, 0.3])
def test_the_interval_covers_the_truth_though_the_reference_is_small(true_share):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(300):
        reference = np.sort(rng.random(200))
        p_values = (1 + np.searchsorted(reference, rng.random(5000))) / 201
        p_values[rng.random(5000) < true_share] = 1e-9
        share = ood_fraction(TrafficSums.of(scores_of(p_values), 0.05), 200)
        covered += share.low <= true_share <= share.high
        assert share.high - share.low < 0.35  # ±2.24 standard errors of 1 / √200
    assert covered >= 0.93 * 300


def test_the_worked_example_of_ecaue():
    scores = scores_of([1, 1, 0, 0])
    sums = LabelSums.of(judged_of(scores, [True, False, False, False], [False, False, True, True]))
    errors = labelled_errors(LabelSums.unpack(sums.pack()))
    assert (errors.ecaue, errors.ecaue_without_g) == pytest.approx((0.2, 0.4))
    assert (errors.accuracy, errors.ece) == pytest.approx((0.25, 0.4))


def test_the_noise_floor_is_what_a_calibrated_model_reads():
    rng = np.random.default_rng(1)
    scores = scores_of(np.ones(400), f=rng.uniform(0.3, 0.95, 400))
    runs = [
        labelled_errors(
            LabelSums.of(judged_of(scores, rng.random(400) < scores.confidence, [False] * 400))
        )
        for _ in range(300)
    ]
    assert np.mean([run.ecaue for run in runs]) == pytest.approx(
        runs[0].ecaue_noise_floor, rel=0.06
    )


def test_estimates_match_the_hand_worked_values_on_unflagged_ood():
    scores = mixture(5000, 5000, p_value=0.3)
    grid = GridSums.of(scores, scores, uniform_profile())
    # Half are OoD at h = 0.9; 2.5% are flagged ID records, whose mean h is 0.7.
    assert estimated_ecaue(grid, 0.5) == pytest.approx(0.5 * 0.4 + 0.025 * 0.2, abs=1e-3)
    assert estimated_accuracy(grid, Interval(0.5, 0.45, 0.55)) == pytest.approx(0.45)


def accuracy_estimate(scores, profile):
    share = ood_fraction(TrafficSums.of(scores, 0.05), profile.rows)
    return estimated_accuracy(GridSums.of(scores, scores, profile), share)


def test_noise_in_the_ood_fraction_does_not_lower_a_clean_windows_accuracy():
    rng, profile = np.random.default_rng(0), uniform_profile(f=0.9)
    estimates = [accuracy_estimate(scores_of(rng.random(200)), profile) for _ in range(100)]
    assert np.mean(estimates) == pytest.approx(0.9, abs=0.002)


def test_the_accuracy_follows_f_when_familiar_inputs_get_harder():
    scores = scores_of(mixture(1000, 0).p_value, f=np.resize([0.9, 0.55], 1000))
    assert accuracy_estimate(scores, uniform_profile(f=0.9)) == pytest.approx((0.9 + 0.55) / 2)


def test_the_adaptive_g_is_the_share_of_ood_at_that_p_value():
    # Of 10,000 clean records 500 have p ≤ 0.05; 1,500 OoD ones are spread over the same range.
    scores = scores_of(np.append(np.arange(10_000) + 0.5, (np.arange(1500) + 0.5) / 3) / 10_000)
    g = adapt(scores, ood_shares(TrafficSums.of(scores, 0.05).p_values)).ood_probability
    assert g[[400, 700, 7000]] == pytest.approx([0.75, 0, 0], abs=0.001)
    assert g[0] == scores.ood_probability[0] > 0.75


def test_the_adaptive_g_ignores_a_rise_that_chance_explains():
    clean = np.linspace(0.051, 1, 200)
    scores = scores_of(np.append(clean, [0.07] * 3))
    assert not adapt(
        scores, ood_shares(TrafficSums.of(scores, 0.05).p_values)
    ).ood_probability.any()


def test_the_adaptive_g_is_one_when_no_record_looks_familiar():
    scores = scores_of([0.07] * 100)
    assert adapt(
        scores, ood_shares(TrafficSums.of(scores, 0.05).p_values)
    ).ood_probability == pytest.approx(1)
