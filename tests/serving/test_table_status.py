"""What the status says of a table's columns."""

import numpy as np
import pandas as pd
import pytest

from cautious_monitor import Monitor, fit
from testing.aggregation import NOW, Clock, bundle
from testing.loans import loan_bundle, loan_task
from testing.tables import changed_units, loans, nulled


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def status_after(*frames):
    """Each frame comes a minute after the last."""
    with Monitor(loan_bundle(), clock=(clock := Clock())) as monitor:
        for frame in frames:
            monitor.score(**loan_task().records(frame))
            clock.now += 60
        return monitor.status()


def column(status, name):
    return next(each for each in status["table"]["columns"] if each["name"] == name)


def test_a_model_without_a_table_has_no_columns():
    with Monitor(bundle()) as monitor:
        status = monitor.status()
    assert (status["table"], status["bundle"]["features"]) == (None, None)
    assert (status["diagnosis"]["features"], "features" in status["drift"]) == ([], False)


def test_clean_rows_stand_beside_the_reference(rng):
    task, before = loan_task(), status_after()
    assert column(before, "region")["missing"]["now"] is None
    status = status_after(rows := task.fresh(500, rng))
    assert status["bundle"]["features"] == list(rows.columns[:-1])
    assert (status["drift"]["features"]["state"], "crowd" in status["drift"]) == ("quiet", False)
    assert (status["verdict"]["level"], status["diagnosis"]["features"]) == ("healthy", [])
    assert "never in the reference" not in str(status["verdict"])
    region, gaps = column(status, "region"), rows.region.isna()
    assert (region["type"], region["missing_count"]) == ("categorical", gaps.sum())
    usual, now = (
        each.region.fillna("missing").value_counts(True) for each in (task.reference, rows)
    )
    assert {b["label"]: b["usual"] for b in region["bins"]} == pytest.approx(usual.to_dict())
    assert {b["label"]: b["now"] for b in region["bins"]} == pytest.approx(now.to_dict())
    assert region["distance"] == pytest.approx((usual - now).abs().sum() / 2)


def test_a_broken_column_leads_the_diagnosis_and_the_table(rng):
    clean, broken = np.split(np.arange(1280), [640])
    rows = loan_task().fresh(1280, rng)
    status = status_after(rows.iloc[clean], changed_units(rows.iloc[broken], "income"))
    (change,) = status["diagnosis"]["features"]
    assert (change["name"], change["kind"], change["since"]) == ("income", "scale", NOW + 60)
    assert (change["serious"], change["moved_with"]) == (True, None)
    assert change["what"] in status["diagnosis"]["summary"]
    first = status["table"]["columns"][0]
    assert (first["name"], first["type"]) == ("income", "numeric")
    assert first["unseen"]["now"] > 0.95 > 0.01 > first["unseen"]["usual"]


def test_one_gap_and_one_word_are_counted_and_named(rng):
    rows = loan_task().fresh(300, rng)
    sent = loan_task().records(rows)
    sent["features"] = features = sent["features"].to_dict("records")
    del features[7]["age"]
    features[299]["debt"] = "lots"
    with Monitor(loan_bundle()) as monitor:
        monitor.score(**sent)
        status = monitor.status()
    assert (status["verdict"]["level"], status["counters"]["records"]) == ("healthy", 300)
    assert status["verdict"]["findings"][-1] == (
        "So far, and never in the reference: `age` was missing in 1 record; `debt` was not a "
        "number in 1 record."
    )
    assert (column(status, "age")["missing_count"], column(status, "debt")["text_count"]) == (1, 1)


def test_gaps_that_raise_an_alarm_are_told_once(rng):
    status = status_after(nulled(loan_task().fresh(500, rng), "age", rng))
    assert " ".join(status["verdict"]["findings"]).count("`age`") == 1


def test_a_wide_table_shows_what_matters_within_bounds(rng):
    def wide(count):
        return pd.DataFrame(rng.normal(size=(count, 70)).round(3)).add_prefix("c")

    reference, live = wide(600), wide(300)
    live.loc[:, "c69"] *= 1000
    live.loc[5, [f"c{number}" for number in range(60, 68)]] = None
    labels, chances = loans(600, rng).repaid, rng.dirichlet([1, 1], 600)
    with Monitor(fit(features=reference, probabilities=chances, labels=labels)) as monitor:
        monitor.score(features=live, probabilities=chances[:300])
        status = monitor.status()
    names = [each["name"] for each in status["table"]["columns"]]
    assert (status["table"]["column_count"], len(names)) == (70, 50)
    assert names[:10] == ["c69", *(f"c{number}" for number in range(60, 68)), "c0"]
    assert status["verdict"]["findings"][-1].endswith("and so on for 3 more columns.")
