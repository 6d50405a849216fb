import numpy as np
import pytest

from cautious_monitor.config import DriftSettings, WindowSettings
from cautious_monitor.windows.sliding import Windows
from cautious_monitor.windows.sums import Judged
from testing.synthetic import records_of, scores_of, uniform_profile

NOW = 1_800_000_000.0
rng = np.random.default_rng


def new_windows(**settings):
    return Windows(uniform_profile(), WindowSettings(**settings), DriftSettings())


def send(windows, p_values, now, **columns):
    return windows.add_records(records_of(len(p_values), **columns), scores_of(p_values), now)


def label(windows, counted, correct, now):
    served, yes = counted.served, np.ones(len(correct), bool)
    judged = Judged(
        served.confidence,
        served.ood_probability,
        served.cautious_confidence,
        served.ignorance,
        np.asarray(correct),
        ~yes,
    )
    windows.add_labels(judged, counted.times, counted.slots, yes, now)


def states(windows, now):
    return {test: verdict.state for test, verdict in windows.view(now).drift.items()}


def test_an_empty_window_has_counts_but_no_fractions():
    figures = new_windows().view(NOW).windows["5m"]
    assert (figures.records, figures.labels) == (0, 0)
    assert figures.ood_fraction is figures.ecaue is figures.flagged_fraction is None


def test_one_alarming_record_is_too_few():
    windows = new_windows()
    send(windows, [0.0005], NOW)
    assert windows.view(NOW).windows["5m"].records == 1
    assert states(windows, NOW)["ood"] == "too_few_records"


def test_twenty_right_answers_of_one_class():
    windows = new_windows()
    label(windows, send(windows, [0.5] * 20, NOW), [True] * 20, NOW)
    figures = windows.view(NOW).windows["5m"]
    assert (figures.accuracy, figures.ece) == pytest.approx((1, 0.1))


def test_windows_expire_with_the_clock_alone():
    windows = new_windows()
    send(windows, [0.5] * 7, NOW)
    counts = [
        [figures.records for figures in windows.view(NOW + age).windows.values()]
        for age in (290, 301, 3601, 86401)
    ]
    assert counts == [[7, 7, 7], [0, 7, 7], [0, 0, 7], [0, 0, 0]]


def test_old_records_go_to_their_own_time_and_future_ones_to_now():
    windows = new_windows()
    send(windows, [0.5] * 3, NOW, timestamp=[NOW - 600, NOW + 1e6, 5.0])
    assert [f.records for f in windows.view(NOW).windows.values()] == [1, 2, 2]
    assert windows.view(NOW + 301).windows["5m"].records == 0


def test_a_late_label_counts_at_its_records_time():
    windows = new_windows()
    label(windows, send(windows, [0.5], NOW), [True], NOW + 600)
    assert [f.labels for f in windows.view(NOW + 600).windows.values()] == [0, 1, 1]


def test_the_ood_test_fires_stays_up_for_a_scrape_and_clears_on_clean_traffic():
    windows = new_windows()
    send(windows, rng(1).random(5000), NOW)
    assert states(windows, NOW)["ood"] == "quiet"
    send(windows, np.full(40, 1e-4), NOW + 1)
    send(windows, rng(2).random(5000), NOW + 2)
    assert states(windows, NOW + 50)["ood"] == "firing"
    assert states(windows, NOW + 62)["ood"] == "quiet"


def test_the_ood_test_clears_within_the_shortest_window_when_traffic_stops():
    windows = new_windows()
    send(windows, np.full(40, 1e-4), NOW)
    assert states(windows, NOW + 299)["ood"] == "firing"
    assert states(windows, NOW + 300)["ood"] == "too_few_records"


def test_g_is_the_bundles_until_the_test_fires():
    windows, clean = new_windows(), rng(3).random(1000)
    assert (
        send(windows, clean, NOW).served.ood_probability == scores_of(clean).ood_probability
    ).all()
    mixed = np.concatenate([clean, np.full(2000, 0.04)])
    assert send(windows, mixed, NOW).served.ood_probability[-1] > 0.9
    off = new_windows(adaptive_g=False)
    assert send(off, mixed, NOW).served.ood_probability[-1] == pytest.approx(0.2)


def test_the_calibration_test_needs_labels_and_clears_with_good_ones():
    windows = new_windows()
    counted = send(windows, rng(4).random(1000), NOW)
    assert states(windows, NOW)["calibration"] == "too_few_labels"
    label(windows, counted, rng(5).random(1000) < 0.5, NOW)
    assert states(windows, NOW)["calibration"] == "firing"
    later = NOW + 301
    label(windows, send(windows, rng(6).random(1000), later), rng(7).random(1000) < 0.9, later)
    assert states(windows, later)["calibration"] == "quiet"


def test_a_small_segments_drift_is_not_drowned():
    windows = new_windows()
    p_values, small = rng(8).random(10_000), np.arange(10_000) % 100 == 0
    p_values[small] = 1e-4
    send(windows, p_values, NOW, segment=np.where(small, "small", "large"))
    view = windows.view(NOW)
    assert view.drift["ood"].state == view.segments["large"].drift.state == "quiet"
    assert view.segments["small"].drift.state == "firing"
    assert view.segments["small"].windows["5m"].ood_fraction == 1


def test_surplus_segments_share_one_value_until_slots_fall_free():
    windows = new_windows()
    send(windows, [0.5] * 10_000, NOW, segment=[f"s{i}" for i in range(10_000)])
    segments = windows.view(NOW).segments
    assert len(segments) == 51
    assert segments["__other__"].windows["5m"].records == 9950
    assert windows.view(NOW + 86401).segments == {}
    send(windows, [0.5], NOW + 86402, segment=["new"])
    assert windows.view(NOW + 86402).segments["new"].windows["24h"].records == 1
