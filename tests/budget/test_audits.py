"""Audits, and figures from labels that come more often for some records than for others."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from cautious_monitor.scoring.policy import Policy
from cautious_monitor.scoring.risk_curve import Certificate
from cautious_monitor.storage.folder import ModelFolder
from cautious_monitor.windows.binomial import highest_rate, wilson_interval
from cautious_monitor.windows.strata import fair_weights
from testing.budgeted import Budgeted, budgeted_bundle
from testing.synthetic import scores_of


@pytest.mark.parametrize("batch", [1, 7, 500])
@pytest.mark.parametrize("rate", [0, 0.02, 0.3])
def test_audits_never_pass_the_cap(batch, rate):
    count = {1: 300, 7: 1400, 500: 5000}[batch]
    sent = Budgeted(settings={"budget": {"audit_rate": rate}}).send(count, "none", batch)
    ends = np.arange(batch, count + 1, batch)
    assert (sent.audit.cumsum()[ends - 1] <= rate * ends + 1e-9).all()
    assert sent.audit.sum() >= 0.5 * rate * count


def test_most_audits_are_of_accepted_records():
    sent = Budgeted().send(5000, "none")
    assert 0.7 < sent.accepted[sent.audit].mean() < 0.9


def test_each_record_is_drawn_with_the_chance_that_it_is_given():
    scores = scores_of(np.ones(12), f=np.tile([0.99, 0.99, 0.6], 4))
    policy = Policy(Certificate(0.05, 0.9, 0.6, 0.03), 0, None, (0.25, 0.05), 0.1, 0)
    draws = [policy.decide(replace(scores, id=np.full(12, f"id-{i}"))) for i in range(3000)]
    # The cap allows one audit, of the 2.2 that are wanted.
    chances = np.tile([0.25, 0.25, 0.05], 4) / 2.2
    np.testing.assert_allclose(draws[0].audit_chance, chances, rtol=1e-6)
    counts = np.sum([draw.audit for draw in draws], axis=0)
    assert (np.abs(counts - 3000 * chances) < 4 * np.sqrt(3000 * chances)).all()


@pytest.mark.parametrize(
    ("labels", "traffic", "weights"),
    [
        ([0, 52, 0, 48], [0, 500, 0, 500], [1, 1, 1, 1]),
        ([0, 40, 0, 400], [0, 600, 0, 400], [0, 1, 0, 1 / 15]),
        ([0, 0, 0, 400], [0, 600, 0, 400], [0, 0, 0, 0]),
        ([0, 400, 0, 0], [0, 600, 0, 400], [0, 0, 0, 0]),
        ([0, 400, 0, 10], [0, 595, 5, 400], [0, 595 / 400 / 40, 0, 1]),
    ],
)
def test_labels_are_weighted_to_the_traffic(labels, traffic, weights):
    assert fair_weights(np.array(labels), np.array(traffic)) == pytest.approx(weights)


@pytest.mark.parametrize("label", ["audits", "both"])
def test_unevenly_sampled_labels_give_unbiased_figures_with_honest_intervals(label):
    errors, covered, plain = [], 0, []
    for seed in range(25):
        watched = Budgeted(seed=seed, settings={"budget": {"audit_rate": 0.15}})
        sent = watched.send(3000, label, batch=1000)
        figures, accuracy = watched.status["windows"]["5m"], 1 - sent.wrong.mean()
        labelled = sent.audit | (~sent.accepted if label == "both" else False)
        assert figures["labels"] == labelled.sum()
        assert figures["automated_fraction"] == pytest.approx(sent.accepted.mean())
        audited = sent.wrong[sent.audit & sent.accepted].mean()
        assert figures["accepted_error"] == pytest.approx(audited)
        errors.append((figures["accuracy"] - accuracy, audited - sent.error))
        plain.append(1 - sent.wrong[labelled].mean() - accuracy)
        covered += figures["accuracy_low"] <= accuracy <= figures["accuracy_high"]
    assert np.abs(np.mean(errors, axis=0)).max() < 0.008 < abs(np.mean(plain))
    assert covered >= 22


def test_with_every_label_the_figures_are_a_plain_recount():
    sent = (watched := Budgeted()).send(2000, "all")
    figures = watched.status["windows"]["5m"]
    assert figures["accuracy"] == pytest.approx(1 - sent.wrong.mean())
    assert figures["accepted_error"] == pytest.approx(sent.error)


@pytest.mark.parametrize("nightly", [False, True])
def test_labels_of_all_reviews_raise_no_alarm_on_a_sound_model(nightly):
    watched = Budgeted(budgeted_bundle(0.1))  # which reviews only what is flagged or very doubtful
    sent = watched.send(30_000, "audits" if nightly else "both", batch=1000)
    if nightly:
        watched.clock.now += 50
        watched.label(sent, "reviews")
    assert [name for name, test in watched.status["drift"].items() if test["firing_since"]] == []


def test_an_audited_record_keeps_its_embedding_until_its_label_comes(tmp_path):
    watched = Budgeted(state=tmp_path, settings={"journal": {"max_payload_bytes": 100_000}})
    sent = watched.send(30_000, "none", batch=1000)
    (folder,) = (tmp_path / "models").iterdir()
    with ModelFolder(folder).reading() as reader:
        kept = set(reader.with_payloads(reader.latest(30_000, 100)).entries.ids)
    assert set(sent.ids[sent.audit]) <= kept
    assert len(kept) < 28_000


@pytest.mark.parametrize(("errors", "count"), [(0, 59), (3, 40), (500, 1000), (7, 7)])
def test_the_interval_is_wilsons(errors, count):
    wanted = binomtest(errors, count).proportion_ci(method="wilson")
    assert wilson_interval(errors / count, count) == pytest.approx(tuple(wanted), abs=1e-4)


@pytest.mark.parametrize("count", [50, 800, 20_000])
def test_the_highest_rate_is_as_rare_as_it_says(count):
    chance = binom.sf(highest_rate(0.02, count, 10) * count, count, 0.02)
    assert np.exp(-15) < chance <= np.exp(-10)
