from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cautious_monitor.evaluation.automation import AutomationCurve
from cautious_monitor.evaluation.evaluate import Evaluated
from cautious_monitor.records import Truth
from cautious_monitor.scoring.decisions import Stratum
from testing.synthetic import scores_of

RIGHT, WRONG, OOD, UNKNOWN = range(4)


def curve_of(f, kinds, **changes):
    """An OoD record is said to be rightly answered too, which must not count."""
    kinds = np.array(kinds)
    correct = np.array([1, 0, 1, -1])[kinds]
    truth = Truth(np.full(len(kinds), -1), correct, np.where(kinds == OOD, 1, -1))
    scores = replace(scores_of(np.ones(len(kinds)), np.array(f)), **changes)
    return AutomationCurve.of(Evaluated(scores, truth))


def test_a_worked_curve():
    curve = curve_of([0.9, 0.8, 0.8, 0.7, 0.6], [RIGHT, RIGHT, OOD, RIGHT, WRONG])
    assert curve.automated == pytest.approx([0.2, 0.6, 0.8, 1])
    assert curve.errors == pytest.approx([0, 1 / 3, 1 / 4, 2 / 5])
    assert [curve.most_automated(e) for e in (0.1, 0.25)] == [0.2, 0.8]
    assert [curve.at(0.75), curve.at(0.95)] == [(0.6, pytest.approx(1 / 3)), (0, None)]


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(0, 3)), min_size=1, max_size=40))
def test_every_threshold_agrees_with_counting(rows):
    tenths, kinds = map(np.array, zip(*rows, strict=True))
    curve = curve_of(tenths / 10, kinds)
    for least in range(8):
        labelled = kinds[(tenths >= least) & (kinds != UNKNOWN)]
        error = (labelled != RIGHT).mean() if len(labelled) else None
        assert curve.at(least / 10 - 0.05) == pytest.approx(((tenths >= least).mean(), error))


def test_labels_that_favour_reviewed_records_are_weighted_and_those_alone_say_nothing():
    f = np.repeat([0.9, 0.5], [900, 100])
    stratum = np.where(f > 0.7, Stratum.ACCEPTED, Stratum.DOUBTFUL).astype(np.uint8)
    kinds = np.repeat([RIGHT, UNKNOWN, RIGHT, WRONG], [45, 855, 50, 50])
    assert curve_of(f, kinds, stratum=stratum).at(0) == (1, pytest.approx(0.05))
    kinds[:45] = UNKNOWN
    assert curve_of(f, kinds, stratum=stratum).most_automated(0.5) is None
