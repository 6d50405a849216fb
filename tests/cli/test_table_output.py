"""What `fit` and `check` say of a table."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from testing.browser import chromium, visit
from testing.loans import ODD_NAME, ODD_VALUE, odd_bundle, odd_task
from testing.tables import changed_units, loans, with_value
from tests.cli.file_commands import call, succeeded

START = 1_800_000_000


def as_log(frame):
    chances = odd_task().records(frame)["probabilities"][:, 1]
    features = frame.drop(columns="repaid").to_dict("records")
    return pd.DataFrame({"features": features, "probability": chances})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A record a second. Two columns break in turn, and both are mended before the end."""
    folder, rng = tmp_path_factory.mktemp("table"), np.random.default_rng(1)
    rows = odd_task().fresh(7000, rng).astype({"age": float})
    rows.loc[3, "age"] = None
    parts = [
        rows[:1000],
        changed_units(rows[1000:2000], "income"),
        rows[2000:4000],
        with_value(rows[4000:5500], ODD_NAME, "<b>pilot</b>\x1b[2J", rng, share=0.3),
        rows[5500:],
    ]
    log = as_log(pd.concat(parts)).assign(timestamp=START + np.arange(7000))
    log.to_parquet(folder / "log.parquet")
    log[:1000].to_parquet(folder / "clean.parquet")
    odd_bundle().save(folder / "bundle")
    return folder


def check(files, *options):
    finished = call("check", files / "bundle", files / "log.parquet", *options)
    assert finished.code == 3, finished.err
    return finished.out


def test_json_has_each_column_as_it_stood_during_its_incident(files):
    reply = json.loads(check(files, "--json"))
    diagnosis, columns = reply["diagnosis"], reply["table"]["columns"]
    changes = [(each["name"], each["kind"]) for each in diagnosis["features"]]
    assert changes == [("income", "scale"), (ODD_NAME, "new_value")]
    starts = [each["since"] - START for each in diagnosis["features"]]
    assert starts == pytest.approx([1000, 4000], abs=130)
    assert (diagnosis["cause"], diagnosis["since"] - START) == ("features", starts[0])
    assert [each["name"] for each in columns[:3]] == ["income", ODD_NAME, "age"]
    assert [each["unseen"]["now"] for each in columns[:2]] == pytest.approx([1, 0.3], abs=0.07)
    assert (columns[2]["missing_count"], columns[2]["records"]) == (1, 7000)
    assert len(reply["drift"]["features"]["episodes"]) == 2


def test_the_text_names_the_columns_and_keeps_them_text(files):
    text = check(files)
    assert f"for `income` and `{ODD_NAME}`." in text
    assert re.search(r"  `income` is about \d\d times its usual size\n    above the range: ", text)
    assert "has the new value `<b>pilot</b> [2J`" in text
    assert "\x1b" not in text


def test_a_single_gap_is_named_in_a_healthy_file_and_no_crowd_is_awaited(files):
    text = succeeded("check", files / "bundle", files / "clean.parquet").out
    assert "Healthy" in text
    assert "`age` was missing in 1 record." in text
    assert "crowd" not in text


@pytest.mark.slow
def test_the_report_draws_each_changed_column_and_keeps_names_text(files):
    check(files, "--report", report := files / "report.html")
    with chromium() as browser, visit(browser, report.as_uri()) as page:
        page.wait_for_selector(".barlayer .point")
        card = page.locator("section", has=page.get_by_role("heading", name=ODD_NAME))
        assert ODD_VALUE[:24] in card.locator(".ytick").all_text_contents()[0]
        assert card.locator(".barlayer .trace").count() == 2
        assert page.locator("main :is(img, script, b)").count() == 0
        assert page.errors == []


def test_fit_counts_the_columns_and_names_those_that_wander(tmp_path):
    frame = loans(2000, np.random.default_rng(0)).assign(month=np.arange(2000) // 250)
    frame.rename(columns={"repaid": "label"}).to_parquet(path := tmp_path / "reference.parquet")
    names = "age,income,job,region,month"
    text = succeeded("fit", path, "--features", names, "--out", tmp_path / "b").out
    assert "5 columns (3 numeric, 2 categorical), 2 classes" in text
    assert "get a wider tolerance: `month` " in text
    assert "dimensions" not in text
    assert "no tolerance" not in text
