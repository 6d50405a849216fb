from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cautious_monitor import InputError, ecaue, ece

shares = st.floats(0, 1)
records = st.lists(st.tuples(shares, shares, st.booleans(), st.booleans()), min_size=1, max_size=50)


def test_a_confidence_of_one_belongs_to_the_last_bin():
    assert ece([0.96, 1.0], [1, 0]) == pytest.approx(0.48)


@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_each_end_has_its_own_bin(zero):
    assert ece([zero, 1.0], [1, 0]) == 1


@pytest.mark.parametrize(("g", "expected"), [([0, 0, 1, 1], 0.2), ([0, 0, 0, 0], 0.4)])
def test_the_worked_example_of_ecaue(g, expected):
    assert ecaue([0.9] * 4, g, [1, 0, 0, 0], [0, 0, 1, 1]) == pytest.approx(expected)


@given(records)
def test_ecaue_equals_a_recount_by_cell(rows):
    gaps = defaultdict(float)
    for f, g, correct, ood in rows:
        cell = min(int(f * 10), 9), min(int(g * 10), 9)
        gaps[cell] += (0.5 if ood else correct) - (f * (1 - g) + g / 2)
    recount = sum(map(abs, gaps.values())) / len(rows)
    assert ecaue(*zip(*rows, strict=True)) == pytest.approx(recount)


@given(records)
def test_without_g_or_ood_ecaue_is_ece(rows):
    f, _, correct, _ = zip(*rows, strict=True)
    zeros = np.zeros(len(rows))
    assert ecaue(f, zeros, correct, zeros) == pytest.approx(ece(f, correct))


@pytest.mark.parametrize(
    ("confidence", "correct", "message"),
    [([], [], "non-empty"), ([0.5], [1, 0], "one length"), ([np.nan], [1], "confidence: holds")],
)
def test_unusable_input_is_named(confidence, correct, message):
    with pytest.raises(InputError, match=message):
        ece(confidence, correct)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"bins": 2.5}, "bins: is 2.5"),
        ({"ignorance": 2}, "ignorance: holds"),
        ({"ignorance": "chance"}, "ignorance: expected numbers"),
        ({"ignorance": [0.5, 0.5]}, "one length"),
    ],
)
def test_an_unusable_option_is_named(option, message):
    with pytest.raises(InputError, match=message):
        ecaue([0.9], [0], [1], [0], **option)
