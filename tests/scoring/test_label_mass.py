"""An LLM that gives its labels little probability has been asked something else."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cautious_monitor import InputError, Monitor, fit, load
from testing.refits import Journalled
from testing.synthetic import task
from tests.cli.file_commands import call

NAMES = ["Negative", "Neutral", "Positive"]
NO_LABEL = {"Negative": -19, "Positive": -15}


def llm_task(count, seed, usual_mass=0.9):
    """Embeddings, OpenAI-style log-probabilities and labels."""
    embeddings, scores, labels = task(count, seed)
    masses = usual_mass * np.random.default_rng(seed).uniform(0.7, 1, count)
    logprobs = [
        [{"token": f" {n}", "logprob": np.log(p * mass)} for n, p in zip(NAMES, row, strict=True)]
        + [{"token": "The", "logprob": np.log(1 - mass)}]
        for row, mass in zip(scores, masses, strict=True)
    ]
    return embeddings, logprobs, np.array(NAMES)[labels]


def fitted(usual_mass=0.9, **settings):
    embeddings, logprobs, labels = llm_task(1000, 0, usual_mass)
    return fit(embeddings, logprobs=logprobs, labels=labels, name="m", **settings)


def flagged(bundle, mass):
    embeddings, logprobs, _ = llm_task(1000, 1, mass)
    return (bundle.score(embeddings, logprobs=logprobs).ood_probability > 0).mean()


@pytest.mark.parametrize("discriminator", ["fused", "knn", "x2"])
def test_little_mass_is_flagged_and_the_usual_is_not(tmp_path, discriminator):
    fitted(discriminator=discriminator).save(tmp_path / "m")
    bundle = load(tmp_path / "m")
    assert bundle.class_names == tuple(NAMES)
    assert 0.02 < flagged(bundle, 0.9) < 0.08
    assert flagged(bundle, 0.3) == 1
    answer = bundle.score(task(1, seed=2)[0], logprobs=NO_LABEL)
    assert answer.cautious_confidence == pytest.approx(0.5, abs=0.01)


def test_little_is_relative_to_the_reference():
    bundle = fitted(usual_mass=0.001)
    assert 0.03 < flagged(bundle, 0.001) < 0.07
    assert flagged(bundle, 0.0001) == 1


def test_a_reference_that_at_times_gives_no_label_still_has_uniform_p_values():
    def with_gaps(count, seed):
        embeddings, logprobs, labels = llm_task(count, seed)
        gaps = [own[-1:] if at % 40 == 0 else own for at, own in enumerate(logprobs)]
        return {"embeddings": embeddings, "logprobs": gaps}, labels

    reference, labels = with_gaps(2000, seed=0)
    g = fit(**reference, labels=labels).score(**with_gaps(2000, seed=1)[0]).ood_probability
    assert (g[::40] > 0).all()
    assert 0.035 < (g > 0).mean() < 0.065


def test_without_a_reference_for_it_very_little_mass_is_flagged():
    bundle = fit(*task(1000, seed=0), classes=NAMES)
    assert 0.03 < flagged(bundle, 0.3) < 0.07
    assert bundle.score(task(1, seed=2)[0], logprobs=NO_LABEL).ood_probability > 0.99


def test_tokens_need_names_from_somewhere():
    embeddings, logprobs, labels = llm_task(200, seed=0)
    indices = np.searchsorted(NAMES, labels)
    with pytest.raises(InputError, match=r"no label says which are classes.*--classes"):
        fit(embeddings, logprobs=logprobs, labels=indices)
    bundle = fit(embeddings, logprobs=logprobs, labels=indices, classes=NAMES)
    assert bundle.figures["accuracy"] > 0.7


def test_tokens_that_are_ratings():
    embeddings, scores, labels = task(200, seed=0)
    logprobs = [
        dict(zip(["1", " 2", "3", "10"], np.log([*row, 1]) - 1, strict=True)) for row in scores
    ]
    bundle = fit(embeddings, logprobs=logprobs, labels=labels + 1)
    assert bundle.class_names == ("1", "2", "3")
    assert bundle.figures["accuracy"] == (scores.argmax(axis=1) == labels).mean()


def test_logprobs_sent_as_logits_draw_a_warning():
    embeddings, scores, labels = task(200, seed=0)
    for shift, is_warned in (-1, True), (0, False), (3, False):
        warnings = fit(embeddings, logits=np.log(scores) + shift, labels=labels).figures["warnings"]
        assert any("send them as logprobs" in each for each in warnings) == is_warned


def test_a_null_in_a_list_is_probability_0():
    with Monitor(fit(*task(200, seed=0))) as monitor:
        assert monitor.score(embedding=[0.0] * 16, logprobs=[-2.0, None, -0.2]).prediction == 2


def as_rows(count, seed, usual_mass):
    columns = zip(*llm_task(count, seed, usual_mass), strict=True)
    return [
        {"id": f"{seed}-{at}", "embedding": embedding, "logprobs": logprobs, "label": str(label)}
        for at, (embedding, logprobs, label) in enumerate(columns)
    ]


@pytest.mark.parametrize("payload_bytes", [1 << 24, 20_000], ids=["payloads", "samples"])
def test_the_mass_outlasts_a_restart_an_export_and_a_refit(tmp_path, payload_bytes):
    first, journal = fitted(), {"max_payload_bytes": payload_bytes}
    monitor = Journalled(tmp_path, first, journal=journal)
    for seed in range(10, 25):
        monitor.send(as_rows(100, seed, usual_mass=0.1), labelled=True)
    monitor.state.close()

    monitor = Journalled(tmp_path, first, journal=journal)
    masses = np.exp(monitor.exported()["logprobs"].to_pylist()).sum(axis=1)
    assert (len(masses), masses.min() > 0.069, masses.max() < 0.101) == (1500, True, True)
    attempt, candidate = monitor.refit()
    assert candidate, attempt
    assert (flagged(first, 0.1), flagged(candidate, 0.1) < 0.08) == (1, True)
    assert flagged(candidate, 0.001) == 1


def test_check_sees_the_mass(tmp_path):
    fitted().save(tmp_path / "m")
    rows = as_rows(600, seed=5, usual_mass=0.05)
    pq.write_table(pa.Table.from_pylist(rows).drop_columns("label"), tmp_path / "a.parquet")
    finished = call("check", tmp_path / "m", tmp_path / "a.parquet", "--json")
    assert (finished.code, finished.json["figures"]["flagged_fraction"]) == (3, 1)
