"""How the `ood` test's alarms begin and end, on made-up p-values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from cautious_monitor.config import ModelSettings
from cautious_monitor.drift.novelty import Ranks
from cautious_monitor.drift.ood import OodTest
from cautious_monitor.drift.protocol import Context
from cautious_monitor.windows.sum_table import SumTable
from testing.synthetic import scores_of, uniform_profile


def new_test():
    return OodTest(Context.of(uniform_profile(conditional=True), ModelSettings(), SumTable()))


def mixed(rng, count, ood_share, harder=False):
    """Harder records have small plain p-values, and uniform conditional ones."""
    conditional = np.where(rng.random(count) < ood_share, 1e-4, rng.random(count))
    plain = conditional * (rng.random(count) if harder else 1)
    return Ranks.of(scores_of(plain, conditional=conditional))


@settings(max_examples=30)
@given(
    st.integers(0, 1000),
    st.integers(1, 300),
    st.lists(
        st.tuples(st.integers(1, 300), st.sampled_from([0, 0.3, 1]), st.booleans()), max_size=5
    ),
)
def test_batching_changes_nothing_and_the_figures_agree_with_the_state(seed, batch, stretches):
    rng, whole, cut = np.random.default_rng(seed), new_test(), new_test()
    for number, (count, ood_share, harder) in enumerate(stretches):
        now, ranks = 1000.0 + 40 * number, mixed(rng, count, ood_share, harder)
        whole.add_ranks(ranks, now)
        for start in range(0, count, batch):
            cut.add_ranks(ranks.part(start, start + batch), now)
        for later in (now, now + 100):
            verdict = whole.verdict(later)
            same = {name: pytest.approx(value) for name, value in vars(verdict).items()}
            assert vars(cut.verdict(later)) == same
            if verdict.statistic is not None:
                assert verdict.firing == (verdict.statistic > verdict.threshold)


@pytest.mark.parametrize(("ood_share", "most_to_clear"), [(0.1, 600), (0.3, 200), (1, 200)])
def test_a_million_records_of_steady_drift_are_one_episode(ood_share, most_to_clear):
    rng, test, starts = np.random.default_rng(0), new_test(), set()
    # Each batch comes after the hold, so that any gap in the alarm would start a new episode.
    for step in range(1, 1001):
        test.add_ranks(mixed(rng, 1000, ood_share), 100.0 * step)
        starts.add(test.verdict(100.0 * step).firing_since)
    assert len(starts - {None}) == 1
    test.add_ranks(mixed(rng, most_to_clear, 0), 200_000)
    assert test.verdict(200_061).state == "quiet"


def test_a_million_harder_records_are_a_change_but_no_alarm():
    rng, test = np.random.default_rng(0), new_test()
    for step in range(100):
        test.add_ranks(mixed(rng, 10_000, 0, harder=True), step)
        assert (test.sees_change, test.verdict(step).state) == (True, "quiet")


def test_the_alarm_follows_unfamiliar_inputs_among_harder_ones():
    rng, test, states = np.random.default_rng(0), new_test(), []
    for step, ood_share in enumerate([0, 0.2, 0.2, 0, 0]):
        test.add_ranks(mixed(rng, 1000, ood_share, harder=True), 100 * step)
        states.append(test.verdict(100 * step + 61).firing)
    assert states == [False, True, True, False, False]


def test_a_drift_that_no_single_level_shows_is_found():
    rng, found = np.random.default_rng(0), 0
    for _ in range(10):
        # An eighth of the records score 1.4 standard deviations higher.
        p_values = norm.sf(rng.normal(size=5000) + 1.4 * (rng.random(5000) < 0.125))
        (test := new_test()).add_ranks(Ranks.of(scores_of(p_values)), 0)
        found += test.verdict(0).firing
    assert found >= 9


def test_an_alarm_stored_without_its_conditional_part_stays_up():
    (test := new_test()).add_ranks(mixed(np.random.default_rng(0), 100, 1), 0)
    stored = {key: test.stored()[key] for key in ("records", "episode", "latch")}
    context = Context.of(uniform_profile(), ModelSettings(), SumTable())
    assert OodTest(context, stored | {"statistics": [0.0] * 28}).verdict(1000).firing
