"""How a local client keeps its copy: through changes, outages, threads, forks and pickling."""

import asyncio
import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from cautious_monitor import Client, DeploymentError, InputError, RetryLaterError
from cautious_monitor.client import Counts, follower
from cautious_monitor.records.logged_answers import ANSWER, LOGGED_ANSWER
from cautious_monitor.scoring.policy import Policy
from cautious_monitor.windows.adaptive import AdaptiveTable
from testing.budgeted import budgeted_bundle, traffic
from testing.server import eventually
from testing.stub_monitor import refusing_url, running_stub
from tests.client.test_client import run_python

EMBEDDINGS = traffic(4, np.random.default_rng(0))[0]
SURE = {"embedding": EMBEDDINGS[0].tolist(), "prediction": 0, "confidence": 0.999}


def soon(condition):
    return eventually(condition, pause=0.005)


def table_of(bundle, threshold):
    policy = Policy(replace(bundle.certificate, threshold=0), threshold, None, (0, 0), 0, 0)
    return AdaptiveTable(bundle.version, None, policy)


@pytest.fixture
def bundle():
    return budgeted_bundle()


@pytest.fixture
def other(bundle):
    return replace(bundle, figures=bundle.figures | {"note": "another version"})


@pytest.fixture
def stub(bundle, monkeypatch):
    for name in ("POLL_SECONDS", "_FIRST_COPY_POLL_SECONDS", "_REFUSED_POLL_SECONDS"):
        monkeypatch.setattr(follower, name, 0.01)
    with running_stub() as stub:
        stub.offer(bundle, table_of(bundle, 0))
        yield stub


def local(url):
    return Client(url, "m", local=True, timeout_seconds=60)


@pytest.fixture
def client(stub):
    with local(stub.url) as client:
        yield client


def after_polls(stub, count=3):
    start = len(stub.fetches)
    soon(lambda: len(stub.fetches) >= start + count)


def test_it_follows_changes_and_fetches_a_bundle_only_when_that_changes(
    stub, client, bundle, other
):
    assert client.score(**SURE).action == "accept"
    stub.offer(bundle, table_of(bundle, np.inf))
    soon(lambda: client.score(**SURE).action == "review")
    soon(lambda: stub.fetches[-1] == ("copy", 304))
    assert stub.fetches.count(("bundle", 200)) == 1
    stub.offer(other, table_of(other, 0))
    soon(lambda: client.score(**SURE).bundle_version == other.version)
    assert stub.fetches.count(("bundle", 200)) == 2


def test_a_table_is_not_used_before_its_bundle_has_come(stub, client, bundle, other):
    stub.failing, archive = 503, stub.files["bundle"]
    after_polls(stub)
    stub.offer(other, table_of(other, np.inf))
    stub.files["bundle"], stub.failing = archive, None
    after_polls(stub, 6)
    result = client.score(**SURE)
    assert (result.bundle_version, result.action) == (bundle.version, "accept")


@pytest.mark.parametrize("status", [503, 401, 404])
def test_it_answers_through_trouble_and_says_how_old_its_copy_is(
    stub, client, status, monkeypatch, caplog
):
    monkeypatch.setattr(follower, "STALE_SECONDS", 0.05)
    stub.failing = status
    soon(lambda: f"s old: the monitor at {stub.url} answered {status}" in caplog.text)
    assert client.score(**SURE).action == "accept"
    after_polls(stub)
    assert caplog.text.count("s old") == 1
    age, stub.failing = client.copy_age_seconds, None
    assert age > 0.05
    soon(lambda: client.copy_age_seconds < age)


def test_it_logs_the_answer_that_it_gave_after_an_outage(stub, client, bundle, other):
    stub.failing = 503
    result = asyncio.run(client.score_async(**SURE))
    batch = asyncio.run(client.score_async(embedding=EMBEDDINGS[:2], logits=np.eye(3)[:2]))
    with pytest.raises(InputError, match="has 2 values"):
        client.score(**SURE | {"embedding": [1.0, 2.0]})
    stub.offer(other, table_of(other, np.inf))
    stub.failing = None
    assert client.flush()
    assert client.counts == Counts(sent=3, refused=1, dropped=0, pending=0)
    *rows, refused = stub.taken()
    assert [row["id"] for row in rows] == [each.id for each in (result, *batch)]
    logged = np.frombuffer(b"".join(row[LOGGED_ANSWER] for row in rows), ANSWER)
    assert logged["confidence"].tolist() == [each.confidence for each in (result, *batch)]
    assert logged["bundle_version"].tolist() == [bundle.version.encode()] * 3
    assert refused[LOGGED_ANSWER] == b""


def test_without_a_first_copy_it_says_so_and_keeps_trying(stub):
    stub.failing = 503
    with local(stub.url) as client:
        with pytest.raises(RetryLaterError, match=r"no copy of the bundle yet: .* answered 503"):
            client.score(**SURE)
        assert client.copy_age_seconds is None
        stub.failing = None
        soon(lambda: client.copy_age_seconds is not None)
        assert client.score(**SURE).action == "accept"
    assert client.counts.sent == 1
    with refusing_url() as url, local(url) as client, pytest.raises(RetryLaterError, match="reach"):
        client.score(**SURE)


@pytest.mark.parametrize(
    ("route", "body", "kind", "message"),
    [
        ("copy", b"<html>", DeploymentError, "is not a cautious-monitor"),
        ("copy", b'{"format": 2}', DeploymentError, "has format 2, and this client reads 1"),
        ("bundle", b"<html>", InputError, "not an uncompressed tar archive"),
    ],
)
def test_what_it_cannot_read_is_a_clear_error(stub, route, body, kind, message):
    stub.files[route] = body
    with local(stub.url) as client, pytest.raises(kind, match=message):
        client.score(**SURE)


def test_a_backbone_is_a_clear_error_until_it_is_rolled_back(stub, client, bundle):
    stub.offer(replace(bundle, backbone={"name": "any"}))
    with pytest.raises(InputError, match="needs a backbone"):
        local(stub.url)
    soon(lambda: client.copy_age_seconds is None)
    with pytest.raises(InputError, match="needs a backbone"):
        client.score(**SURE)
    stub.offer(bundle, table_of(bundle, 0))
    soon(lambda: client.copy_age_seconds is not None)
    assert client.score(**SURE).action == "accept"


def test_a_monitor_without_the_route_is_a_clear_error(stub):
    stub.files.clear()
    with pytest.raises(DeploymentError, match="too old for local=True"):
        local(stub.url)


def test_threads_never_see_one_bundle_with_anothers_table(stub, client, bundle, other):
    def answers_until(version):
        seen = set()
        while not any(each == version for each, _ in seen):
            result = client.score(**SURE)
            seen.add((result.bundle_version, result.action))
        return seen

    with ThreadPoolExecutor(3) as pool:
        calls = pool.map(answers_until, [other.version] * 3, timeout=60)
        stub.offer(other, table_of(other, np.inf))
        assert set().union(*calls) <= {(bundle.version, "accept"), (other.version, "review")}


def test_a_pickled_client_takes_its_copy_along(stub, client, bundle):
    stub.failing = 503
    with pickle.loads(pickle.dumps(client)) as copied:
        assert copied.score(**SURE).action == "accept"
        stub.offer(bundle, table_of(bundle, np.inf))
        stub.failing = None
        soon(lambda: copied.score(**SURE).action == "review")


def test_a_worker_that_was_handed_a_stale_copy_catches_up_first(stub, client, bundle, monkeypatch):
    pickled = pickle.dumps(client)
    monkeypatch.setattr(follower, "STALE_SECONDS", 0)
    monkeypatch.setattr(follower, "_CATCH_UP_SECONDS", 60)
    stub.offer(bundle, table_of(bundle, np.inf))
    with pickle.loads(pickled) as copied:
        assert copied.score(**SURE).action == "review"


def test_a_forked_worker_answers_polls_and_logs_and_nothing_heavy_is_imported(stub):
    code = f"""
import multiprocessing, sys, time
from cautious_monitor import Client
client = Client(sys.argv[1], "m", local=True, timeout_seconds=60)

def work():
    forked = time.time()
    print(client.score(id="child", **{SURE}).action)
    while time.time() - client.copy_age_seconds < forked:
        time.sleep(0.01)

worker = multiprocessing.get_context("fork").Process(target=work)
worker.start()
worker.join()
client.score(id="parent", **{SURE})
print(sorted({{"ray", "scipy", "sklearn", "torch"}} & set(sys.modules)))
"""
    assert run_python(code, stub.url).stdout == "accept\n[]\n"
    assert [row["id"] for row in stub.taken()] == ["child", "parent"]


def test_its_thread_ends_when_it_is_closed_or_dropped(stub):
    before = set(threading.enumerate())
    closed, dropped = local(stub.url), local(stub.url)
    started = [t for t in set(threading.enumerate()) - before if t.name.endswith("-copy")]
    assert len(started) == 2
    closed.close()
    del dropped
    gc.collect()
    soon(lambda: not any(thread.is_alive() for thread in started))
