import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from cautious_monitor import InputError, fit
from cautious_monitor.records.features.encoder import MISSING, TEXT, Categorical, Encoder, Numeric
from cautious_monitor.scoring.folds import Folds
from cautious_monitor.scoring.table.bins import BINS, Bin, Bins
from cautious_monitor.scoring.table.parents import find_parents
from cautious_monitor.scoring.table.surprise import TableModel
from testing.tables import TableTask, loans, shuffled, with_value


def fit_table(frame, generator):
    second = generator.random(len(frame))
    probabilities = np.column_stack([1 - second, second])
    return fit(
        features=frame, probabilities=probabilities, labels=generator.random(len(frame)) < second
    )


def flagged(bundle, frame):
    probabilities = np.tile([0.3, 0.7], (len(frame), 1))
    return (bundle.score(features=frame, probabilities=probabilities).ood_probability > 0).mean()


def encoder_of(*is_numeric):
    knots = np.array([-1.0, 1])
    return Encoder(
        tuple(Numeric("", knots) if own else Categorical("", ()) for own in is_numeric), ()
    )


def test_each_kind_of_value_has_its_bin():
    numbers = np.linspace(-2, 2, 600)
    few, words = np.resize([-2.0, 0, 2], 600), np.resize([0.5, 0.5, -1.25], 600)
    codes = np.column_stack([numbers, few, words]).astype(np.float32)
    bins, held_out = Bins.fit(codes, encoder_of(True, True, False))
    found = bins.of(np.array([[-2.1, 0, -1.25], [2.1, 1, 0.75], [MISSING, TEXT + 0.3, 0.5]]))
    assert found.tolist() == [
        [Bin.LOW, Bin.FIRST + 1, Bin.FIRST + 1],
        [Bin.HIGH, Bin.NEW, Bin.NEW],
        [Bin.MISSING, Bin.TEXT, Bin.FIRST],
    ]
    assert held_out[[0, -1], 0].tolist() == [Bin.LOW, Bin.HIGH]
    assert (held_out[1:-1] == bins.of(codes)[1:-1]).all()


def test_no_column_runs_out_of_bins():
    generator = np.random.default_rng(0)
    for _ in range(50):
        heavy = generator.choice(generator.uniform(-2, 2, generator.integers(1, 15)), 3000)
        is_heavy = generator.random(3000) < generator.random()
        codes = np.where(is_heavy, heavy, generator.uniform(-2, 2, 3000))[:, None]
        bins, _ = Bins.fit(codes.astype(np.float32), encoder_of(True))
        assert bins.bins.max() < Bin.OTHER < BINS


def test_the_tree_follows_a_chain_and_leaves_an_independent_column_alone():
    generator = np.random.default_rng(0)
    chain = [generator.integers(6, size=3000)]
    for _ in range(3):
        chain.append(
            np.where(generator.random(3000) < 0.7, chain[-1], generator.integers(6, size=3000))
        )
    binned = Bin.FIRST + np.column_stack([*chain, generator.integers(20, size=3000)])
    assert find_parents(binned.astype(np.uint8)).tolist() == [0, 0, 1, 2, 4]


def test_a_cells_surprise_is_that_of_a_recount():
    generator = np.random.default_rng(0)
    parent = generator.random(20_000) < 0.3
    child = generator.random(20_000) < np.where(parent, 0.9, 0.2)
    codes = np.column_stack([parent, child]).astype(np.float32)
    folds = Folds.assign(np.arange(20_000.0)[:, None], np.zeros(20_000, int))
    model = TableModel.fit(codes, encoder_of(True, True), folds).model
    _, surprises = model.surprises(np.array([[1, 0]], np.float32))
    assert np.exp(-surprises[0]) == pytest.approx(
        [parent.mean(), 1 - child[parent].mean()], abs=2e-3
    )


@pytest.mark.parametrize("columns", [12, 200])
def test_one_far_value_is_flagged_whatever_the_other_columns_units(columns):
    generator = np.random.default_rng(0)

    def rows(count):
        return pd.DataFrame(generator.normal(size=(count, columns))).assign(
            pay=generator.normal(5e4, 1e4, count)
        )

    bundle, fresh = fit_table(rows(3000), generator), rows(3000)
    assert flagged(bundle, fresh) == pytest.approx(0.05, abs=0.02)
    fresh[3] += 10
    assert flagged(bundle, fresh) > 0.98


def test_new_categories_and_pairs_that_never_occur_are_flagged():
    generator = np.random.default_rng(0)
    bundle = fit_table(loans(3000, generator).drop(columns="repaid"), generator)
    fresh = loans(3000, generator)
    assert flagged(bundle, fresh) == pytest.approx(0.05, abs=0.02)
    assert flagged(bundle, with_value(fresh, "job", "astronaut", generator)) > 0.98
    mixed = shuffled(fresh, "status", generator)
    assert flagged(bundle, mixed[mixed["status"] != fresh["status"]]) > 0.95


def test_a_table_of_few_distinct_rows_is_not_flagged_more_than_alpha():
    generator = np.random.default_rng(0)
    rows = [
        pd.DataFrame({"a": generator.choice(list("xyz"), 2000), "b": generator.random(2000) < 0.2})
        for _ in range(2)
    ]
    assert flagged(fit_table(rows[0], generator), rows[1]) <= 0.06


def test_without_a_model_a_head_does_as_well_as_one_hot_logistic_regression():
    generator = np.random.default_rng(0)
    frame = loans(6000, generator)
    features, labels = frame.drop(columns="repaid"), frame["repaid"].to_numpy()
    bundle = fit(features=features[:3000], labels=labels[:3000])
    dummies = pd.get_dummies(features).astype(float)
    dummies = (dummies - dummies.mean()) / dummies.std()
    peer = (
        LogisticRegression().fit(dummies[:3000], labels[:3000]).score(dummies[3000:], labels[3000:])
    )
    assert (
        bundle.score(features=features[3000:]).prediction == labels[3000:]
    ).mean() > peer - 0.025


def test_numbers_are_not_taken_for_a_tables_codes():
    generator = np.random.default_rng(0)
    bundle = TableTask.of(loans(900, generator), "repaid", generator).fit()
    with pytest.raises(InputError, match="features: missing"):
        bundle.score(np.zeros((1, bundle.expected.dimension)), np.array([[0.5, 0.5]]))
