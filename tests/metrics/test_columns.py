"""The series of a table's columns, and the alert text that is made of them."""

import subprocess
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from cautious_monitor.drift.features.change import ChangeKind
from cautious_monitor.metrics.exposition import Exposition
from testing.loans import ODD_NAME, ODD_VALUE, as_table, odd_bundle, odd_task
from testing.prerequisites import require_program
from testing.refits import Journalled
from testing.statuses import status_of
from testing.tables import nulled, with_value
from tests.deploy.test_diagnosis_text import MODEL, is_told, with_diagnosis
from tests.metrics.test_exposition import parsed


def status_after(folder, rows):
    monitor = Journalled(folder, odd_bundle())
    monitor.send(as_table(odd_task(), rows))
    return status_of(monitor.state, name=MODEL, bundle=odd_bundle().summary)


@pytest.fixture(scope="module")
def gappy(tmp_path_factory):
    rng = np.random.default_rng(1)
    rows = nulled(odd_task().fresh(640, rng), ODD_NAME, rng, share=0.5)
    return status_after(tmp_path_factory.mktemp("gappy"), rows), rows


def test_the_series_match_a_recount(gappy):
    (status, rows), reference = gappy, odd_task().reference
    gaps = {(name,): rows[name].isna().sum() for name in rows.columns[:-1]}
    assert parsed(status, "column_missing_values_total") == gaps
    usual = parsed(status, "column_missing_usual_fraction", column="region")
    assert usual == {(): pytest.approx(reference.region.isna().mean())}
    assert parsed(status, "diagnosis_column_rank") == {(ODD_NAME,): 1}
    share = parsed(status, "diagnosis_column_fraction", column=ODD_NAME)
    assert share == {("missing",): pytest.approx(rows[ODD_NAME].isna().mean(), abs=0.03)}
    bins = parsed(status, "column_bin_usual_fraction")
    assert {column for column, _ in bins} == {ODD_NAME}
    commonest = (reference[ODD_NAME] == ODD_VALUE).mean()
    assert bins[ODD_NAME, f"01. {ODD_VALUE}"] == pytest.approx(commonest)
    command = [require_program("promtool"), "check", "metrics"]
    finished = subprocess.run(command, input=Exposition().render([status]), capture_output=True)
    assert (finished.returncode, finished.stderr) == (0, b"")


def test_a_new_value_is_never_a_label(tmp_path):
    rng = np.random.default_rng(1)
    rows = with_value(odd_task().fresh(640, rng), "region", "Atlantis", rng, share=0.3)
    status = status_after(tmp_path, rows)
    assert "Atlantis" in status.snapshot.diagnosis.columns[0].what
    assert b"Atlantis" not in Exposition().render([status])


def test_long_names_are_cut_and_stay_apart(gappy):
    snapshot = gappy[0].snapshot
    columns = [replace(c, name="x" * 200 + c.name) for c in snapshot.table.columns]
    snapshot = replace(snapshot, table=replace(snapshot.table, columns=tuple(columns)))
    names = parsed(replace(gappy[0], snapshot=snapshot), "column_distance")
    assert len(names) == len(columns)
    assert max(len(name) for (name,) in names) < 70


WORDS = {
    "text": "is not a number in 30%",
    "new_value": "has new values in 30%",
    "out_of_range": "is outside its range in 30%",
    "scale": "has another scale, as if its units had changed",
    "stuck": "is stuck at one value",
    "mismatched": "does not go with the other columns in 30%",
    "shifted": "has shifted in 30%",
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ChangeKind)
def test_the_alert_names_the_column_and_what_happened(tmp_path, gappy, kind):
    """Each kind comes with another number of further columns."""
    diagnosis, more = gappy[0].snapshot.diagnosis, list(ChangeKind).index(kind)
    worst = replace(diagnosis.columns[0], kind=kind, share=0.3)
    others = [replace(worst, name=name) for name in "gfedcba"[:more]]
    status = with_diagnosis(gappy[0], columns=(worst, *others), observed=None, classes=())
    gaps = status.snapshot.table.columns[0].missing.now
    text = (
        f"{MODEL}: {f'{more + 1} columns have' if more else 'A column has'} changed since "
        f"{datetime.fromtimestamp(diagnosis.since, UTC):%Y-%m-%d %H:%M} UTC: `{ODD_NAME}` "
        f"{WORDS.get(kind, f'is missing in {gaps:.0%}, against 0%')}."
    )
    if more:
        named = ", ".join(f"`{each.name}`" for each in others[:4])
        text += f" Also changed: {named}{f' and {more - 4} more' * (more > 4)}."
    is_told(tmp_path, status, "CautiousMonitorColumnBroken", text)
