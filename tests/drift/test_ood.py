"""How the `ood` test's alarms begin and end, on made-up p-values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cautious_monitor.config import ModelSettings
from cautious_monitor.drift.ood import OodTest
from cautious_monitor.drift.protocol import Context
from cautious_monitor.windows.sum_table import SumTable
from testing.synthetic import uniform_profile


def new_test():
    return OodTest(Context.of(uniform_profile(), ModelSettings(), SumTable()))


def mixed(rng, count, ood_share):
    return np.where(rng.random(count) < ood_share, 1e-4, rng.random(count))


@settings(max_examples=30)
@given(
    st.integers(0, 1000),
    st.integers(1, 300),
    st.lists(st.tuples(st.integers(1, 300), st.sampled_from([0, 0.3, 1])), max_size=5),
)
def test_batching_changes_nothing_and_the_figures_agree_with_the_state(seed, batch, stretches):
    rng, whole, cut = np.random.default_rng(seed), new_test(), new_test()
    for number, (count, ood_share) in enumerate(stretches):
        now, p_values = 1000.0 + 40 * number, mixed(rng, count, ood_share)
        whole.add_p_values(p_values, now)
        for start in range(0, count, batch):
            cut.add_p_values(p_values[start : start + batch], now)
        for later in (now, now + 100):
            verdict = whole.verdict(later)
            assert vars(cut.verdict(later)) == pytest.approx(vars(verdict))
            if verdict.statistic is not None:
                assert verdict.firing == (verdict.statistic > verdict.threshold)


@pytest.mark.parametrize(("ood_share", "most_to_clear"), [(0.1, 600), (0.3, 200), (1, 200)])
def test_a_million_records_of_steady_drift_are_one_episode(ood_share, most_to_clear):
    rng, test, starts = np.random.default_rng(0), new_test(), set()
    # Each batch comes after the hold, so that any gap in the alarm would start a new episode.
    for step in range(1, 1001):
        test.add_p_values(mixed(rng, 1000, ood_share), 100.0 * step)
        starts.add(test.verdict(100.0 * step).firing_since)
    assert len(starts - {None}) == 1
    test.add_p_values(mixed(rng, most_to_clear, 0), 200_000)
    assert test.verdict(200_061).state == "quiet"
