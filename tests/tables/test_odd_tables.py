"""Tables that are less tidy than the loans: extreme numbers, rows in groups, many changes."""

import numpy as np
import pandas as pd
import pytest

from cautious_monitor import Monitor, fit, load


@pytest.fixture
def generator():
    return np.random.default_rng(0)


def with_scores(frame):
    generator = np.random.default_rng(len(frame))
    second = generator.beta(0.6, 0.6, len(frame))
    labels = (generator.random(len(frame)) < second).astype(int)
    return {"features": frame, "probabilities": np.column_stack([1 - second, second])}, labels


def fitted(frame):
    sent, labels = with_scores(frame)
    return fit(**sent, labels=labels)


def send(monitor, frame, labelled=False):
    """The verdict's level, and what is said of each column."""
    sent, labels = with_scores(frame)
    monitor.score(**sent, label=labels if labelled else None)
    status = monitor.status()
    return status["verdict"]["level"], [each["what"] for each in status["diagnosis"]["features"]]


def numbers(count, generator):
    def sometimes(share, value, others):
        return np.where(generator.random(count) < share, value, others)

    return pd.DataFrame(
        {
            "centred": generator.normal(size=count),
            "ratio": sometimes(0.02, np.inf, generator.lognormal(size=count)),
            "days": sometimes(0.02, 1e15, generator.lognormal(3, 0.2, count)),
            "code": generator.choice([1, 2, 3], count, p=[0.85, 0.1, 0.05]),
            "latitude": generator.uniform(40.701, 40.703, count),
            "bonus": sometimes(0.9, 0, generator.lognormal(3, 1, count)),
            "score": sometimes(0.5, np.nan, generator.normal(50, 5, count)),
        }
    )


@pytest.fixture(scope="module")
def of_numbers():
    return fitted(numbers(2000, np.random.default_rng(1)))


def every(frame, step, column, value):
    return frame.assign(**{column: frame[column].mask(frame.index % step == 0, value)})


FAULTS = {
    "`centred` is not a number in 20%, as with `-inf`": lambda f: every(f, 5, "centred", -np.inf),
    "`centred` is stuck at `0` in 10%": lambda f: every(f, 10, "centred", 0),
    "`days` is about 60 times its usual size": lambda f: f.assign(days=f["days"] * 60),
    "`code` has shifted: `3` in 8": lambda f: f.assign(code=4 - f["code"]),
    "`latitude` is above its range of 40.701 to 40.70": lambda f: every(f, 4, "latitude", 41),
    "`bonus` is stuck at `5` in 25%": lambda f: every(f, 4, "bonus", 5),
    ", and its gaps have gone": lambda f: f.fillna(0),
}


@pytest.mark.parametrize("what", FAULTS)
def test_what_is_said_of_odd_numbers_is_true(of_numbers, generator, what):
    with Monitor(of_numbers) as monitor:
        assert send(monitor, numbers(1000, generator)) == ("healthy", [])
        level, [said] = send(monitor, FAULTS[what](numbers(1000, generator)))
    assert level == "alarm" and what in said


def orders(count, generator, each=8):
    """A customer's come one after another."""
    customers = np.cumsum(generator.random(count) < 1 / each)
    size = customers[-1] + 1
    own = {
        "customer_id": np.arange(size),
        "login": [f"u{number}" for number in generator.integers(10**9, size=size)],
        "age": generator.integers(18, 90, size),
        "income": generator.lognormal(10, 1, size),
        "city": [f"c{number}" for number in generator.zipf(1.5, size).clip(0, 50)],
    }
    frame = pd.DataFrame(own).iloc[customers].reset_index(drop=True)
    return frame.assign(amount=generator.lognormal(3, 1, count), way=generator.choice(3, count))


def test_new_customers_are_not_strange_before_a_refit_or_after(generator, tmp_path):
    fitted(orders(4000, generator)).save(tmp_path / "orders")
    bundle = load(tmp_path / "orders")
    assert bundle.summary["features"] == ["age", "income", "city", "amount", "way"]
    now = [1.7e9]
    with Monitor(bundle, settings={"refit": {"automatic": True}}, clock=lambda: now[0]) as monitor:
        for _ in range(4):
            assert send(monitor, orders(2000, generator)) == ("healthy", [])
        for _ in range(4):
            now[0] += 60
            send(monitor, every(orders(1000, generator), 3, "way", 7), labelled=True)
        assert monitor.status()["refit"]["history"][-1]["decision"] == "promoted"
        for _ in range(3):
            assert send(monitor, every(orders(2000, generator), 3, "way", 7)) == ("healthy", [])
        stuck = every(orders(1500, generator), 3, "way", 7).assign(age=30)
        assert send(monitor, stuck) == ("alarm", ["`age` is stuck at `30`"])


def test_a_customers_columns_are_no_leak_where_their_rows_share_a_label(generator):
    frame = orders(4000, generator, each=60)
    labels = generator.integers(2, size=len(frame))[frame["customer_id"]]
    sent, _ = with_scores(frame.assign(outcome=np.where(labels, "left", "stayed")))
    kept = set(fit(**sent, labels=labels).summary["features"])
    assert {"age", "income", "city"} <= kept and "outcome" not in kept


def test_a_copy_of_the_label_is_left_out_though_the_model_seldom_errs(generator):
    labels = generator.integers(2, size=200)
    second = np.where(np.arange(200) < 3, 0.8 - 0.6 * labels, 0.1 + 0.8 * labels)
    features = {"x": generator.normal(size=200), "outcome": np.where(labels, "left", "stayed")}
    bundle = fit(features=features, probabilities=second, labels=labels)
    assert bundle.summary["features"] == ["x"]


def test_shuffled_times_are_left_out_and_sparse_amounts_are_not(generator):
    frame = pd.DataFrame(
        {
            "created_at": generator.integers(1.7e12, 1.71e12, 4000),
            "order_date": 20240101 + generator.integers(28, size=4000),
            "refund": np.where(np.arange(4000) % 100, np.nan, generator.permutation(4000) * 5),
            "revenue": generator.integers(1.7e9, 1.9e9, 4000),
        }
    )
    assert fitted(frame).summary["features"] == ["refund", "revenue"]


def linked(count, generator, centre=0.0):
    """Thirty columns that move together, and one that does not."""
    together = generator.normal(centre, 1, (count, 1)) + generator.normal(0, 0.2, (count, 30))
    return pd.DataFrame(together).add_prefix("c").assign(lone=generator.normal(size=count))


@pytest.fixture(scope="module")
def of_linked():
    return fitted(linked(2000, np.random.default_rng(1)))


def test_gaps_are_listed_though_more_columns_have_moved_than_the_list_holds(of_linked, generator):
    with Monitor(of_linked) as monitor:
        level, said = send(monitor, every(linked(1000, generator, 1.3), 16, "lone", None))
    assert level == "alarm" and said[0].startswith("`lone` is missing in 6%")


def test_a_fault_within_one_large_batch_is_told_beside_a_lasting_warning(of_linked, generator):
    frame = linked(4000, generator, 0.6)
    frame.loc[1500:1800, "lone"] = None
    with Monitor(of_linked) as monitor:
        level, said = send(monitor, frame)
        assert level == "alarm" and said[0].startswith("`lone` is missing")
        _, said = send(monitor, linked(10, generator, 0.6))
    assert said and not any("lone" in each for each in said)


def test_more_of_a_segment_that_lacks_a_column_only_warns_but_a_lost_source_pages(generator):
    def traffic(count, abroad=0.2, unmatched=0.1):
        is_abroad, is_lost = (generator.random(count) < share for share in (abroad, unmatched))
        return pd.DataFrame(
            {
                "country": np.where(is_abroad, "abroad", "home"),
                "credit": np.where(is_abroad, np.nan, generator.normal(size=count)),
                "visits": np.where(is_lost, np.nan, generator.poisson(9, count)),
                "spent": np.where(is_lost, np.nan, generator.lognormal(size=count)),
            }
        )

    bundle = fitted(traffic(3000))
    for level, change in ("warning", {"abroad": 0.45}), ("alarm", {"unmatched": 0.35}):
        with Monitor(bundle) as monitor:
            assert send(monitor, traffic(2000, **change))[0] == level
