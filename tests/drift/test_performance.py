"""The `performance` and `base_rate` tests, on pairs of a label and a prediction."""

import numpy as np
import pytest
from scipy.stats import chi2_contingency
from sklearn.metrics import precision_recall_fscore_support

from cautious_monitor.drift.performance.measures import Caution, Measure
from cautious_monitor.errors import WrongStateError
from cautious_monitor.records.names import NO_CLASS, UNKNOWN_CLASS
from cautious_monitor.scoring.decisions import Stratum
from testing.labelled import Labelled

ALARM, WARNING, QUIET = {"performance"}, {"base_rate"}, set()
RARE, EVEN = (0.95, 0.05), (0.25,) * 4


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def draw(rng, count, mix=RARE, recalls=(0.97, 0.52)):
    """A miss goes to any other class."""
    labels = rng.choice(len(mix), count, p=mix)
    others = (labels + rng.integers(1, len(mix), count)) % len(mix)
    return labels, np.where(rng.random(count) < np.array(recalls)[labels], labels, others)


def watching(rng, mix=RARE, recalls=(0.97, 0.52), rows=2500):
    return Labelled(*draw(rng, rows, mix, recalls), len(mix))


def in_batches(watched, labels, predictions, size=250):
    parts = (np.array_split(each, len(labels) // size) for each in (labels, predictions))
    return list(map(watched.send, *parts))


def ever(*arguments):
    return set().union(*in_batches(*arguments))


@pytest.mark.parametrize("size", [7, 1000, 16_000])
def test_a_rare_class_that_is_never_found_is_named_within_1000_labels(rng, size):
    watched = watching(rng)
    stream = np.hstack([draw(rng, 15_000), draw(rng, 1000, recalls=(1, 0))])
    if size < 100:
        watched.send(*stream[:, :15_000])
        stream = stream[:, 15_000:]
    assert in_batches(watched, *stream, size)[-1] == ALARM
    verdict = watched.verdict()
    assert verdict.detail.startswith("The recall of class 1 is ")
    assert verdict.statistic > verdict.threshold


@pytest.mark.parametrize("classes", [2, 10, 1000])
def test_clean_labels_are_quiet_and_take_bounded_room(rng, classes):
    mix = rng.dirichlet(np.full(classes, 2))
    recalls = rng.uniform(0.5, 1, classes)
    watched = watching(rng, mix, recalls)
    assert ever(watched, *draw(rng, 60_000, mix, recalls), 2000) == QUIET
    assert sum(map(len, watched.table.rows("performance labels", 0).values())) < 10 * 26_000
    assert len(watched.performance.figures().classes) == min(classes, 10)


def test_a_better_model_is_no_alarm(rng):
    assert ever(watching(rng), *draw(rng, 10_000, recalls=(0.995, 0.95)), 1000) == QUIET


def test_a_small_reference_is_allowed_its_own_error():
    def fired(rows):
        reference = np.zeros(rows, int), (np.arange(rows) % 10 == 0).astype(int)  # 90% right
        return ever(Labelled(*reference, 2), *draw(rng, 20_000, (1, 0), (0.82, 0)), 2000)

    rng = np.random.default_rng(0)
    assert (fired(50), fired(5000)) == (QUIET, ALARM)


@pytest.mark.parametrize("mix", [(0.9, 0.1), (0.99, 0.01), (0.3, 0.7)])
def test_another_base_rate_is_only_a_warning_though_precision_and_accuracy_move(rng, mix):
    watched = watching(rng)
    assert ever(watched, *draw(rng, 15_000, mix), 1000) == WARNING
    assert watched.verdict("base_rate").detail.startswith("The share of class ")
    assert in_batches(watched, *draw(rng, 8000), 1000)[-1] == QUIET


def test_false_positives_show_in_precision_where_accuracy_hardly_moves(rng):
    watched = watching(rng, (0.98, 0.02), (0.999, 0.9), rows=20_000)
    assert ever(watched, *draw(rng, 20_000, (0.98, 0.02), (0.984, 0.9)), 2000) == ALARM
    assert watched.verdict().detail.startswith("The precision of class 1 is 5")


@pytest.mark.parametrize("rows", [0, 3])
def test_a_hard_class_that_the_reference_hardly_has_is_a_change_of_mix(rng, rows):
    lucky = np.full((2, rows), 2)
    watched = Labelled(*np.hstack([draw(rng, 2500, (0.5, 0.5), (0.95, 0.95)), lucky]), 3)
    labels, predictions = draw(rng, 10_000, (0.3, 0.3, 0.4), (0.95, 0.95, 0.5))
    predictions = np.where((predictions == 2) & (labels < 2), 1 - labels, predictions)
    assert ever(watched, labels, predictions, 1000) == WARNING


def test_the_alarm_stays_while_the_harm_does_and_ends_on_newer_labels(rng):
    watched = watching(rng, rows=5000)
    assert watched.send(*draw(rng, 1000, recalls=(1, 0))) == ALARM
    assert all(in_batches(watched, *draw(rng, 60_000, recalls=(0.97, 0.25)), 1000))
    after = in_batches(watched, *draw(rng, 10_000), 500)
    assert after[5:] == [QUIET] * 15


def test_harm_to_every_class_ends_as_soon_as_accuracy_is_back(rng):
    mix, recalls = np.full(150, 1 / 150), np.full(150, 0.9)
    watched = watching(rng, mix, recalls)
    assert in_batches(watched, *draw(rng, 5000, mix, recalls * 0), 1000)[-1] == ALARM
    assert watched.send(*draw(rng, 300, mix, recalls)) == QUIET


def test_labels_without_a_class_are_judged_on_accuracy(rng):
    def unsaid(recalls):
        labels, predictions = draw(rng, 3000, EVEN, recalls)
        return np.where(labels == predictions, labels, NO_CLASS), predictions

    for watched in (watching(rng, EVEN, [0.8] * 4), Labelled(*unsaid([0.8] * 4), 4)):
        assert ever(watched, *unsaid([0.8] * 4)) == QUIET
        assert ever(watched, *unsaid([0.6] * 4)) == ALARM
        assert watched.verdict().detail.startswith("Accuracy is 6")


def test_ood_records_are_wrong_answers_unless_they_are_all_that_is_marked(rng):
    watched = watching(rng, EVEN, [0.9] * 4)
    watched.send(*draw(rng, 300, EVEN, [0.9] * 4))
    assert ever(watched, np.full(2000, UNKNOWN_CLASS), np.zeros(2000, int), 4) == QUIET
    labels, predictions = draw(rng, 2000, EVEN, [0.9] * 4)
    labels[rng.random(2000) < 0.3] = UNKNOWN_CLASS
    assert ever(watched, labels, predictions) == ALARM
    assert "recall" not in watched.verdict().detail


@pytest.mark.parametrize(("recalls", "fired"), [((0.9, 0.8), QUIET), ((0.9, 0.4), ALARM)])
def test_under_a_budget_reviewed_records_count_for_their_share_of_the_traffic(rng, recalls, fired):
    watched = watching(rng, (0.5, 0.5), (0.9, 0.8))
    labels, predictions = draw(rng, 20_000, (0.5, 0.5), recalls)
    reviewed = rng.random(20_000) < np.where(labels == predictions, 0.1, 0.9)
    traffic = np.array([0, 1 - reviewed.mean(), 0, reviewed.mean()])
    strata = np.where(reviewed, Stratum.DOUBTFUL, Stratum.ACCEPTED)
    sent = reviewed | (rng.random(20_000) < 0.1)
    assert watched.send(labels[sent], predictions[sent], strata[sent], traffic) == fired
    assert watched.performance.figures().accuracy == pytest.approx(np.mean(recalls), abs=0.03)


def test_its_figures_are_scikit_learns(rng):
    watched = watching(rng, EVEN, [0.9] * 4)
    labels, predictions = draw(rng, 150, EVEN, [0.9, 0.9, 0.3, 0.9])
    watched.send(labels, predictions)
    figures = watched.performance.figures()
    precisions, recalls, _, counts = precision_recall_fscore_support(
        labels, predictions, average=None
    )
    assert figures.classes[0].index == 2
    assert figures.accuracy == pytest.approx(np.mean(labels == predictions))
    for each in figures.classes:
        expected = counts[each.index], recalls[each.index], precisions[each.index]
        assert tuple(vars(each.recent).values()) == pytest.approx((*expected, expected[0] / 150))


def test_without_tolerance_its_threshold_is_the_g_test():
    g = chi2_contingency([[30, 70], [20, 180]], correction=False, lambda_="log-likelihood")[0]
    measure = Measure(*np.array([100, 0.3, 200, 0.1, 0.7, 0.9, 0.2, 0])[:, None])
    assert measure.thresholds(Caution(g**0.5, g**0.5)) == pytest.approx([0.2])


def test_accept_takes_only_the_labels_since_the_change(rng):
    watched = watching(rng, EVEN, [0.9] * 4)
    watched.send(*draw(rng, 150, EVEN, [0.9] * 4))
    with pytest.raises(WrongStateError, match=r"150 recent labels, .* takes 200"):
        watched.performance.check_acceptable()
    watched.send(*draw(rng, 15_000, EVEN, [0.9] * 4))
    assert watched.send(*draw(rng, 1000, EVEN, [0.5] * 4)) == ALARM
    assert watched.performance.accept(0).before.accuracy == pytest.approx(0.5, abs=0.04)
    assert ever(watched, *draw(rng, 30_000, EVEN, [0.5] * 4), 2000) == QUIET
    assert watched.send(*draw(rng, 1000, EVEN, [0.2] * 4)) == ALARM
