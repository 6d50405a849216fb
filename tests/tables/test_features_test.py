from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from cautious_monitor import Monitor, fit
from cautious_monitor.config import DriftSettings
from cautious_monitor.drift.features.limits import RECORDS, Limits
from cautious_monitor.scoring.table.bins import BINS, Bin
from testing import tables
from testing.loans import as_table
from testing.refits import Journalled
from testing.tables import TableTask, loans


@dataclass
class Watched:
    task: TableTask
    monitor: Monitor | None = None
    now: float = 1.7e9

    def start(self, bundle, **options):
        self.monitor = Monitor(bundle, clock=lambda: self.now, **options)
        return self

    def send(self, frame, seen=None, batch=250, labelled=False):
        sent = self.task.records(frame, seen) | (
            {"label": frame["repaid"].to_numpy()} if labelled else {}
        )
        for start in range(0, len(frame), batch):
            self.now += batch / 10
            self.monitor.score(**{name: own[start : start + batch] for name, own in sent.items()})
        return self.monitor.status()


@pytest.fixture(scope="module")
def task():
    generator = np.random.default_rng(0)
    return TableTask.of(loans(9000, generator), "repaid", generator)


@pytest.fixture(scope="module")
def bundle(task):
    return task.fit(name="loans")


@pytest.fixture
def generator():
    return np.random.default_rng(1)


@pytest.fixture
def watched(task, bundle, generator):
    watched = Watched(task).start(bundle)
    assert watched.send(loans(1000, generator))["verdict"]["level"] == "healthy"
    yield watched
    watched.monitor.close()


def changes(status):
    return status["diagnosis"]["features"]


INCIDENTS = {
    "`hours` is about 60 times its usual size": lambda f, g: tables.changed_units(f, "hours"),
    "`debt` is about 1/100 of its usual size": lambda f, g: tables.changed_units(f, "debt", 0.01),
    "`debt` is about 2": lambda f, g: tables.changed_units(f, "debt", 2.2),
    "`region` is missing in 100%, against 7%": lambda f, g: tables.nulled(f, "region", g),
    "`age` is missing in 20%, against 0%": lambda f, g: f.assign(
        age=f["age"].mask(f.index % 5 == 0)
    ),
    "`job` has the new value `Gig-worker` in 25%": lambda f, g: f.assign(
        job=f["job"].mask(f.index % 4 == 0, "Gig-worker")
    ),
    "`status` has the new value `Retired` in 1": lambda f, g: tables.renamed(
        f, "status", "retired", "Retired"
    ),
    "`income` is stuck at `31,000`": lambda f, g: f.assign(income=31_000.0),
    "`debt` is stuck at `0`": lambda f, g: f.assign(debt=0.0),
    "`income` is stuck at `25,000` in 50%": lambda f, g: f.assign(
        income=f["income"].mask(f.index % 2 == 0, 25_000)
    ),
    "`age` is below its range of 18 to 89 in 10%, at about -1": lambda f, g: f.assign(
        age=f["age"].mask(f.index % 10 == 0, -1)
    ),
    "`age` is not a number in 20%, as with `adult`": lambda f, g: f.assign(
        age=f["age"].astype(object).mask(f.index % 5 == 0, "adult")
    ),
    "`job` does not go with `": lambda f, g: tables.shuffled(f, "job", g),
}


@pytest.mark.parametrize("what", INCIDENTS)
def test_a_broken_column_is_named_with_what_happened(watched, generator, what):
    began, clean = watched.now, loans(1000, generator)
    status = watched.send(INCIDENTS[what](clean, generator), seen=clean)
    [change] = changes(status)
    assert change["what"].startswith(what)
    assert (status["verdict"]["level"], status["diagnosis"]["cause"]) == ("alarm", "features")
    assert change["what"] in status["verdict"]["findings"][0]
    assert began - 25 <= status["diagnosis"]["since"] <= began + 25


def test_a_bins_label_has_the_values_that_it_was_cut_at(watched):
    [hours] = [c for c in watched.monitor.status()["table"]["columns"] if c["name"] == "hours"]
    labels = [each["label"] for each in hours["bins"]]
    assert labels[0].startswith("1") and len(labels) > 10
    assert not any("." in label for label in labels)


def test_both_of_two_swapped_columns_are_named(watched, generator):
    status = watched.send(tables.swapped(loans(1000, generator), "job", "region"))
    assert {change["name"] for change in changes(status)} == {"job", "region"}


def test_rows_of_nothing_but_gaps_are_no_mere_repeats(watched, generator):
    clean = loans(200, generator)
    status = watched.send(clean.assign(**dict.fromkeys(clean.columns[:-1])), seen=clean)
    assert status["verdict"]["level"] == "alarm"
    assert {change["kind"] for change in changes(status)} == {"missing"}


def test_a_row_sent_again_and_again_or_one_odd_household_is_no_alarm(watched, generator):
    watched.send(loans(1, generator).loc[[0] * 100])
    watched.send(loans(12, generator).assign(region="abroad"))
    status = watched.send(loans(100, generator))
    assert status["drift"]["features"]["state"] == status["drift"]["ood"]["state"] == "quiet"


def test_other_traffic_only_warns_and_its_followers_say_what_they_follow(watched, generator):
    status = watched.send(loans(2000, generator, old_share=0.6))
    leader, *followers = changes(status)
    assert status["verdict"]["level"] == "warning"
    assert leader["name"] in ("status", "job") and len(followers) >= 3
    assert {each["moved_with"] for each in followers} == {leader["name"]}


def test_a_column_that_broke_comes_before_those_that_moved_further(watched, generator):
    status = watched.send(tables.nulled(loans(2000, generator, 0.6), "debt", generator, 0.1))
    assert changes(status)[0]["name"] == "debt" and len(changes(status)) > 3
    assert status["verdict"]["level"] == "alarm"


def test_the_alarm_lasts_as_long_as_the_fault_however_long_the_pause(watched, generator):
    since = watched.send(tables.nulled(loans(300, generator), "age", generator))["diagnosis"][
        "since"
    ]
    watched.now += 3000
    status = watched.send(tables.nulled(loans(6000, generator), "age", generator), batch=1000)
    assert status["diagnosis"]["since"] == since
    ending = watched.send(loans(200, generator))
    assert changes(ending)[0]["what"] == "`age` is missing in 100%, against 0%"
    for _ in range(3):
        status = watched.send(loans(1500, generator))
        assert status["verdict"]["level"] == "healthy" and not changes(status)


def test_a_second_fault_takes_the_place_of_a_mended_one(watched, generator):
    watched.send(tables.nulled(loans(500, generator), "age", generator))
    status = watched.send(tables.changed_units(loans(1000, generator), "hours"))
    assert [change["name"] for change in changes(status)] == ["hours"]


def test_batching_and_a_restart_change_nothing(task, bundle, generator, tmp_path):
    frame = pd.concat(
        [loans(300, generator), tables.nulled(loans(700, generator), "job", generator, 0.3)]
    )

    def said(status):
        test = status["drift"]["features"]
        return test["statistic"], [change["what"] for change in changes(status)]

    whole = said(Watched(task).start(bundle).send(frame, batch=1000))
    watched = Watched(task)
    for start in range(0, 1000, 333):
        status = watched.start(bundle, state=tmp_path).send(frame[start : start + 333], batch=37)
        watched.monitor.close()
    assert said(status) == whole and whole[1]


def test_accepting_other_traffic_ends_the_warning_and_can_be_undone(watched, generator):
    watched.send(loans(1500, generator, 0.6))
    watched.monitor.accept()
    assert watched.send(loans(3000, generator, 0.6))["verdict"]["level"] == "healthy"
    watched.monitor.accept(undo=True)
    assert watched.monitor.status()["drift"]["features"]["state"] == "firing"


def test_unfamiliar_rows_are_not_counted_as_wrong(watched, generator):
    watched.now += 400
    frame = loans(2000, generator).assign(region="abroad")
    window = watched.send(frame)["windows"]["5m"]
    right = watched.task.records(frame)["probabilities"].argmax(axis=1) == frame["repaid"]
    assert window["ood_fraction"] > 0.9
    assert window["accuracy_estimate"] == pytest.approx(right.mean(), abs=0.03)
    assert window["accuracy_estimate_low"] < 0.2


def refitting(task, bundle):
    return Watched(task).start(bundle, settings={"refit": {"automatic": True}})


def test_a_refit_learns_a_new_category_and_still_sees_the_next(task, bundle, generator):
    def traffic(count, region="west"):
        return tables.with_value(loans(count, generator), "region", region, generator, 0.3)

    watched = refitting(task, bundle)
    status = watched.send(traffic(2000), labelled=True)
    assert status["refit"]["history"][-1]["decision"] == "promoted"
    assert watched.send(traffic(10_000), batch=1000)["verdict"]["level"] == "healthy"
    [change] = changes(watched.send(traffic(1000, "abroad")))
    assert "has the new value `abroad`" in change["what"] and "`west` has gone" in change["what"]


def test_no_refit_learns_a_column_that_has_gone_missing(task, bundle, generator, tmp_path):
    broken = tables.nulled(loans(2000, generator), "income", generator)
    status = refitting(task, bundle).send(broken, labelled=True)
    assert status["refit"]["history"] == [] and status["verdict"]["level"] == "alarm"

    by_hand = Journalled(tmp_path, bundle)
    table = as_table(task, broken).append_column("id", [broken.index.to_numpy()])
    by_hand.send(table.append_column("label", [broken["repaid"].to_numpy()]), labelled=True)
    attempt, candidate = by_hand.refit()
    assert candidate is None
    assert attempt.reason.startswith("`income` is missing or no number in 100%")
    assert by_hand.refit(accept_unlabelled=True)[1]


@pytest.mark.parametrize("timed", [True, False])
def test_a_column_that_wanders_in_the_reference_may_do_so_in_traffic(task, generator, timed):
    def days(count):
        frame = loans(500 * count, generator)
        return frame.assign(weekday=frame.index // 500 % 7)

    reference = days(14)
    times = 1.6e9 + np.arange(len(reference)) * 86400 / 500 if timed else None
    bundle = fit(**task.records(reference), labels=reference["repaid"], timestamps=times)
    watched, live = Watched(task).start(bundle), days(4)
    for start in range(0, 2000, 250):
        assert not changes(watched.send(live[start : start + 250]))
    [change] = changes(watched.send(tables.nulled(days(1), "weekday", generator)))
    assert change["kind"] == "missing"


def test_the_limits_keep_the_false_alarm_budget():
    generator = np.random.default_rng(0)
    usual = np.zeros((40, BINS + 1))
    usual[:, :BINS] = generator.dirichlet(np.full(BINS, 0.3), 40)
    settings = DriftSettings(run_length=1e6)
    limits = Limits.of(usual, np.full(40, 1e9), np.ones(40), settings, lower=False)
    records = RECORDS[:, None, None]
    chances = binom.sf(np.floor(limits.ceilings * records), records, usual).sum(axis=(1, 2))
    assert (chances / RECORDS).sum() < 1 / settings.run_length
    # They are not simply out of reach.
    assert (limits.ceilings[-1, :, Bin.MISSING] < 1.1 * usual[:, Bin.MISSING] + 0.06).all()
    counts = np.array([generator.multinomial(n, usual[:, :BINS], (300, 40)) for n in RECORDS])
    shares = np.pad(counts / records[..., None], ((0, 0), (0, 0), (0, 0), (0, 1)))
    assert max(limits.nearness(shares[:, trial])[0].max() for trial in range(300)) < 1
