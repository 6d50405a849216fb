from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cautious_monitor.evaluation.evaluate import Evaluated, evaluation_figures
from cautious_monitor.evaluation.reports.evaluation import accuracy_by_coverage
from cautious_monitor.fitting.separation import Separation
from cautious_monitor.records import Truth
from testing.synthetic import scores_of, uniform_profile


def figures_of(p_values, profile=None, **truth):
    known = replace(Truth.unknown(len(p_values)), **{k: np.array(v) for k, v in truth.items()})
    return evaluation_figures(Evaluated(scores_of(p_values), known), profile or uniform_profile())


def test_the_worked_auroc():
    scores = np.repeat([0.1, 0.9, 0.0], [100, 90, 10])
    separation = Separation.of(scores, np.arange(200) >= 100)
    assert (separation.auroc, separation.fpr95) == pytest.approx((0.9, 1))


@given(st.lists(st.tuples(st.integers(0, 8), st.booleans()), max_size=60))
def test_separation_agrees_with_counting_despite_ties(rows):
    scores, ood = map(np.array, zip((3, True), (4, False), *rows, strict=True))
    separation = Separation.of(scores, ood)
    flagged = scores >= np.unique(scores)[::-1, None]
    false_positives, recall = flagged[:, ~ood].mean(axis=1), flagged[:, ood].mean(axis=1)
    precision = flagged[:, ood].sum(axis=1) / flagged.sum(axis=1)
    np.testing.assert_allclose(separation.roc_curve, [[0, *false_positives], [0, *recall]])
    np.testing.assert_allclose(separation.precision_recall_curve, [precision, recall])
    wins = (np.sign(scores[ood, None] - scores[~ood]) + 1) / 2
    assert separation.auroc == pytest.approx(wins.mean())
    assert separation.prauc == pytest.approx(
        np.mean([ood[scores >= s].mean() for s in scores[ood]])
    )
    assert separation.fpr95 == false_positives[recall >= 0.95].min()


def test_twenty_right_answers_of_one_class():
    figures = figures_of([0.5] * 20, labels=[0] * 20)
    assert (figures["accuracy"], figures["ece"]) == pytest.approx((1, 0.1))
    assert figures["auroc"] is figures["prauc"] is figures["ood_flagged_fraction"] is None


def test_without_labels_only_the_estimates_are_defined():
    figures = figures_of(np.append(np.linspace(0.001, 1, 500), np.zeros(500)))
    assert figures["ood_fraction"] == pytest.approx(0.5, abs=0.01)
    assert figures["accuracy_estimate"] == pytest.approx(0.45, abs=0.01)
    undefined = ("accuracy", "ece", "ecaue", "ecaue_adaptive", "id_flagged_fraction", "auroc")
    assert [figures[key] for key in undefined] == [None] * 6


def test_ood_flags_alone_give_detection_figures_but_no_ece():
    figures = figures_of([0.9, 0.01, 0.001, 0.5], said_ood=[0, 0, 1, -1])
    assert (figures["auroc"], figures["id_flagged_fraction"], figures["ece"]) == (1, 0.5, None)


def test_the_adaptive_g_helps_on_unflagged_ood_but_is_not_applied_to_x2():
    p_values = np.append(np.linspace(0.001, 1, 1000), np.full(1000, 0.1))
    truth = {"said_ood": np.repeat([0, 1], 1000), "labels": (np.arange(2000) % 10 == 0) * 1}
    figures = figures_of(p_values, **truth)
    assert figures["ecaue_adaptive"] < figures["ecaue"] / 5
    fixed = figures_of(p_values, replace(uniform_profile(), adaptable=False), **truth)
    assert fixed["ecaue_adaptive"] == fixed["ecaue"]


def test_tied_records_are_answered_or_abstained_on_together():
    rankings, correct = np.array([0.2, 0.9, 0.9, 0.5]), np.array([0, 1, 0, 1], bool)
    coverage, accuracy = accuracy_by_coverage(rankings, correct)
    assert coverage == pytest.approx([0.5, 0.75, 1])
    assert accuracy == pytest.approx([1 / 2, 2 / 3, 1 / 2])
