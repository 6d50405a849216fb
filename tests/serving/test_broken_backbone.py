"""A record is blamed only while an input that is known to be good passes."""

import numpy as np
import pyarrow as pa
import pytest

from cautious_monitor import InputError, Monitor
from cautious_monitor.errors import RetryLaterError
from cautious_monitor.serving.scorer import Scorer
from testing.aggregation import bundle
from testing.prerequisites import require_module
from testing.refits import fields
from testing.synthetic import task_table
from tests.cli.file_commands import call, saved

pytestmark = pytest.mark.slow

SPEC = "python:tests.backbones.factories:Unreliable"


def texts(count):
    return ["".join(row) for row in np.random.default_rng(0).choice(list("aeioustx"), (count, 30))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    require_module("torch")
    folder = tmp_path_factory.mktemp("outage")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OUTAGE_FILE", str(folder / "outage"))
        reference = pa.table({"text": texts(400), "label": [1, 1, 1, 0] * 100})
        call(
            "fit", saved(reference, folder / "a.pq"), "--backbone", SPEC, "--out", folder / "model"
        )
        yield folder


@pytest.fixture
def outage(folder):
    yield folder / "outage"
    (folder / "outage").unlink(missing_ok=True)


@pytest.fixture
def monitor(folder):
    return Monitor(folder / "model", settings={"allow_code": [SPEC]})


@pytest.mark.parametrize("kind", ["raise", "nan", "memory"])
@pytest.mark.parametrize("earlier", [0, 5])
def test_an_outage_refuses_no_record_and_ends_by_itself(monitor, outage, kind, earlier):
    if earlier:
        monitor.score(text=texts(earlier))
    outage.write_text(kind)
    for sent in texts(40), "one text":
        with pytest.raises(RetryLaterError, match="no scorer works"):
            monitor.score(text=sent)
    status = monitor.status()
    assert (status["ready"], status["verdict"]["level"]) == (False, "alarm")
    assert "no scorer works" in status["verdict"]["findings"][0]

    outage.unlink()
    assert [result.error for result in monitor.score(text=texts(40))] == [None] * 40
    status = monitor.status()
    assert (status["ready"], status["counters"]["rejected_records"]) == (True, {})
    assert status["counters"]["records"] == earlier + 40


def test_one_failed_call_refuses_no_record(monitor, outage):
    outage.write_text("once")
    assert monitor.score(text="one text").error is None


@pytest.mark.parametrize("bad", ["poison", "nan", "huge", "fatal"])
def test_a_bad_record_is_still_refused_alone_even_if_it_breaks_the_backbone(monitor, bad):
    with pytest.raises(InputError):
        monitor.score(text=bad)
    results = monitor.score(text=[*texts(7), bad, *texts(60)])
    assert [place for place, result in enumerate(results) if result.error] == [7]
    assert monitor.status()["ready"]


def test_a_model_with_no_answer_to_the_made_up_input_is_not_taken_for_broken(folder, monkeypatch):
    from tests.backbones import factories, inputs

    backbone = inputs.load(factories.SPEC + "KnownWords")
    backbone.warm_up()
    embedded, refusals = backbone.embed(pa.array(["two words", "tea"]))
    assert (embedded.rows.tolist(), [refusal.position for refusal in refusals]) == ([1], [0])
    monkeypatch.setattr(factories.Letters, "weight", float("nan"))
    with pytest.raises(RetryLaterError, match="known to be good"):
        backbone.embed(pa.array(["toast"]))


def test_a_scorer_that_fails_without_a_backbone_refuses_no_record_either(monkeypatch):
    def fail(*_):
        raise MemoryError

    monitor, sent = Monitor(bundle()), fields(task_table(50, seed=1))
    with monkeypatch.context() as patched, pytest.raises(RetryLaterError, match="MemoryError"):
        patched.setattr(Scorer, "score", fail)
        monitor.score(**sent)
    monitor.score(**sent)
    counters = monitor.status()["counters"]
    assert (counters["records"], counters["rejected_records"]) == (50, {})
