"""The windows and the drift tests together, on made-up p-values."""

import numpy as np
import pytest

from cautious_monitor.windows.adaptive import adapt
from testing.aggregation import tick_until
from testing.made_up_scores import MadeUp
from testing.synthetic import scores_of

NOW = 1_800_000_000.0
rng = np.random.default_rng


def states(model, now):
    return {test: verdict.state for test, verdict in model.tick(now).drift.items()}


def test_an_empty_window_has_counts_but_no_fractions():
    figures = MadeUp().tick(NOW).windows["5m"]
    assert (figures.records, figures.labels) == (0, 0)
    assert figures.ood_fraction is figures.ecaue is figures.flagged_fraction is None


def test_one_alarming_record_is_too_few():
    model = MadeUp()
    model.send([0.0005], NOW)
    assert model.tick(NOW).windows["5m"].records == 1
    assert states(model, NOW)["ood"] == "too_few_records"


def test_twenty_right_answers_of_one_class():
    model = MadeUp()
    model.label(model.send([0.5] * 20, NOW), [True] * 20, NOW)
    figures = model.tick(NOW).windows["5m"]
    assert (figures.accuracy, figures.ece) == pytest.approx((1, 0.1))


def test_windows_expire_with_the_clock_alone():
    model = MadeUp()
    model.send([0.5] * 7, NOW)
    counts = [
        [figures.records for figures in model.tick(NOW + age).windows.values()]
        for age in (290, 301, 3601, 86401)
    ]
    assert counts == [[7, 7, 7], [0, 7, 7], [0, 0, 7], [0, 0, 0]]


def test_old_records_go_to_their_own_time_and_future_ones_to_now():
    model = MadeUp()
    model.send([0.5] * 3, NOW, timestamp=[NOW - 600, NOW + 1e6, 5.0])
    assert [f.records for f in model.tick(NOW).windows.values()] == [1, 2, 2]
    assert model.tick(NOW + 301).windows["5m"].records == 0


def test_a_late_label_counts_at_its_records_time():
    model = MadeUp()
    model.label(model.send([0.5], NOW), [True], NOW + 600)
    assert [f.labels for f in model.tick(NOW + 600).windows.values()] == [0, 1, 1]


def test_the_ood_test_fires_stays_up_for_a_scrape_and_clears_on_clean_traffic():
    model = MadeUp()
    model.send(rng(1).random(5000), NOW)
    assert states(model, NOW)["ood"] == "quiet"
    model.send(np.full(40, 1e-4), NOW + 1)
    model.send(rng(2).random(5000), NOW + 2)
    assert states(model, NOW + 50)["ood"] == "firing"
    assert states(model, NOW + 62)["ood"] == "quiet"


def test_there_is_no_table_for_the_scorers_until_the_test_fires():
    model, clean = MadeUp(), rng(3).random(1000)
    model.send(clean, NOW)
    assert model.table is None
    mixed = np.concatenate([clean, np.full(2000, 0.04)])
    model.send(mixed, NOW)
    assert adapt(scores_of([0.04]), model.table.ood_shares).ood_probability[0] > 0.9
    model.tick(NOW + 300)
    assert model.table is None
    off = MadeUp(adaptive_g=False)
    off.send(mixed, NOW)
    assert off.table is None


def test_the_calibration_test_needs_labels_and_clears_with_good_ones():
    model = MadeUp()
    counted = model.send(rng(4).random(1000), NOW)
    assert states(model, NOW)["calibration"] == "too_few_labels"
    model.label(counted, rng(5).random(1000) < 0.5, NOW)
    assert states(model, NOW)["calibration"] == "firing"
    later = NOW + 301
    model.label(model.send(rng(6).random(1000), later), rng(7).random(1000) < 0.9, later)
    assert states(model, later)["calibration"] == "quiet"


def test_a_small_segments_drift_is_not_drowned():
    model = MadeUp()
    p_values, small = rng(8).random(10_000), np.arange(10_000) % 100 == 0
    p_values[small] = 1e-4
    model.send(p_values, NOW, segment=np.where(small, "small", "large"))
    view = model.tick(NOW)
    assert view.drift["ood"].state == view.segments["large"].drift.state == "quiet"
    assert view.segments["small"].drift.state == "firing"
    assert view.segments["small"].windows["5m"].ood_fraction == 1


def test_surplus_segments_share_one_value_until_slots_fall_free():
    model = MadeUp()
    model.send([0.9] * 10_000, NOW, segment=[f"s{i}" for i in range(10_000)])
    segments = model.tick(NOW).segments
    assert len(segments) == 51
    assert segments["__other__"].windows["5m"].records == 9950
    assert tick_until(model.state, NOW, NOW + 86500).segments == {}
    model.send([0.5], NOW + 86501, segment=["new"])
    assert model.tick(NOW + 86501).segments["new"].windows["24h"].records == 1
