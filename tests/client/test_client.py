import asyncio
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from uuid import UUID

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cautious_monitor import Client
from cautious_monitor.client import Counts
from cautious_monitor.client.fields import to_records, to_tables
from cautious_monitor.client.outbox import Outbox
from cautious_monitor.errors import DeploymentError, InputError, RetryLaterError
from cautious_monitor.records.fields import PREDICTION_FIELDS
from testing.prerequisites import require_module
from testing.server import eventually
from testing.stub_monitor import HANG_UP, refusing_url, running_stub

RECORD = {"embedding": [1.0, 2.0], "probabilities": [0.25, 0.75]}


@pytest.fixture
def stub():
    with running_stub() as stub:
        yield stub


@pytest.fixture
def client(stub):
    with Client(stub.url, "m") as client:
        yield client


def batch(count):
    return {name: np.tile(values, (count, 1)) for name, values in RECORD.items()}


def run_python(code, *arguments):
    finished = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=60
    )
    assert finished.returncode == 0, finished.stderr
    return finished


def test_it_imports_nothing_heavy(stub):
    code = f"""
import sys
from cautious_monitor import Client
Client(sys.argv[1], "m").score(**{RECORD})
print(sorted({{"ray", "scipy", "sklearn", "torch"}} & set(sys.modules)))
"""
    assert run_python(code, stub.url).stdout == "[]\n"


def test_records_are_batched_and_arrive_as_given(stub, client):
    before = time.time()
    first = client.log(**RECORD, segment="eu")
    second = client.log(id=UUID(int=1), text="é", timestamp="1970-01-02", **RECORD)
    assert client.log(id=np.array([7, 8]), segment="us", **batch(2)) == ["7", "8"]
    assert client.flush()
    rows = stub.taken()
    assert [row["id"] for row in rows] == [first, second, "7", "8"]
    assert [row["segment"] for row in rows] == ["eu", None, "us", "us"]
    assert all(row.items() >= RECORD.items() for row in rows)
    assert before <= rows[0]["timestamp"] <= time.time()
    assert (second, rows[1]["text"], rows[1]["timestamp"]) == (str(UUID(int=1)), "é", 86_400)
    assert client.counts == Counts(sent=4, refused=0, dropped=0, pending=0)


def test_records_leave_without_a_flush(stub, client):
    for sent in 1, 2:
        client.log(**RECORD)
        deadline = time.monotonic() + 10
        while client.counts.sent < sent and time.monotonic() < deadline:
            time.sleep(0.01)
        assert len(stub.taken()) == sent


def test_the_caller_may_reuse_its_arrays(stub, client):
    embedding, probabilities = np.float32([1, 2]), [0.25, 0.75]
    client.log(embedding=embedding, probabilities=probabilities)
    embedding[:], probabilities[:] = 0, [0, 0]
    client.flush()
    assert stub.taken()[0].items() >= RECORD.items()


@pytest.mark.slow
def test_torch_tensors(stub, client):
    require_module("torch")
    import torch

    embeddings = torch.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    confidences, predictions = torch.tensor([[0.25, 0.75], [1.0, 0.0]]).max(dim=1)
    client.log(embedding=embeddings.bfloat16(), prediction=predictions, confidence=confidences)
    client.log(embedding=list(embeddings), prediction=list(predictions), confidence=[0.75, 1])
    for n in 0, 1:
        client.log(embedding=embeddings[n], prediction=predictions[n], confidence=confidences[n])
    client.flush()
    rows = [(row["embedding"], row["prediction"], row["confidence"]) for row in stub.taken()]
    assert rows == [([1, 2], 1, 0.75), ([3, 4], 0, 1)] * 3


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"embedding": ["a", "b"]}, "embedding: expected a list of numbers"),
        ({"embedding": np.zeros((2, 2, 2))}, "got ndarray of shape (2, 2, 2)"),
        ({"embedding": object()}, "embedding: expected a list of numbers"),
        ({"embedding": [[1, 2]] * 3}, "embedding has 3, probabilities has 1"),
        ({"embedding": [1, 2, 3]}, "embedding: has 3 values, expected 2"),
        ({"id": "\ud800"}, "id: expected a string or an integer"),
        ({"prediction": 2**70}, "prediction: expected a class"),
    ],
)
def test_a_malformed_call_costs_only_itself(stub, client, caplog, fields, message):
    client.log(**RECORD)
    client.log(**RECORD | fields)
    client.log(**RECORD)
    client.flush()
    assert client.counts == Counts(sent=2, refused=1, dropped=0, pending=0)
    assert message in caplog.text


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=5,
)


@given(st.lists(st.dictionaries(st.sampled_from(list(PREDICTION_FIELDS)), values, max_size=2)))
def test_whatever_passes_the_callers_check_can_be_batched(calls):
    records = []
    for call in calls:
        try:
            records += [record | {"id": "x"} for record in to_records(call, PREDICTION_FIELDS)[0]]
        except InputError:
            continue
    assert sum(map(len, to_tables(records))) == len(records)


def test_labels_keep_their_order_and_their_type(stub, client):
    client.label("a", 1)
    client.label("a", "1")
    client.label(["b", "c"], ood=True, selected=True)
    client.label(None, 1)
    client.flush()
    sent = [(row["id"], row.get("label"), row.get("ood")) for row in stub.taken("labels")]
    assert sent == [("a", 1, None), ("a", "1", None), ("b", None, True), ("c", None, True)]
    assert [row.get("selected") for row in stub.taken("labels")] == [None, None, True, True]
    assert client.counts == Counts(sent=4, refused=1, dropped=0, pending=0)


def test_truth_given_with_a_record_becomes_its_label(stub, client):
    ids = client.log(label=["cat", "dog"], correct=None, **batch(2))
    client.flush()
    assert [row["id"] for row in stub.taken()] == ids
    assert stub.taken("labels") == [{"id": ids[0], "label": "cat"}, {"id": ids[1], "label": "dog"}]


def test_a_retry_repeats_the_same_ids(stub, client):
    stub.script += [HANG_UP, (503, {}), (500, {}), (429, {"Retry-After": "soon"})]
    id = client.log(**RECORD)
    assert client.flush()
    assert [request.rows[0]["id"] for request in stub.requests] == [id] * 5
    assert client.counts.sent == 1


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(stub, client, as_date):
    wait = formatdate(time.time() + 2.5, usegmt=True) if as_date else "1"
    stub.script.append((429, {"Retry-After": wait}))
    client.log(**RECORD)
    assert client.flush()
    assert stub.requests[1].at - stub.requests[0].at >= 1


@pytest.mark.parametrize("answers", [[404], [401], [200], [500, 500, 500]])
def test_a_hopeless_batch_is_dropped_and_the_next_is_sent(stub, client, caplog, answers):
    stub.script += [(status, {}) for status in answers]
    for arrives in False, True:
        client.log(**RECORD)
        assert client.flush() is arrives
    assert client.counts == Counts(sent=1, refused=0, dropped=1, pending=0)
    assert "1 dropped" in caplog.text


def test_a_flush_tells_of_what_was_dropped_before_it_began(stub):
    stub.script.append((401, {}))
    with Client(stub.url, "m", max_buffer_bytes=10_000) as client:
        client.log(**RECORD)
        eventually(lambda: client.counts.dropped)
        client.log(**RECORD)
        assert [client.flush(), client.flush()] == [False, True]
        client.log(text="x" * 10_000, **RECORD)
        assert [client.flush(), client.flush()] == [False, True]


def test_closing_logs_the_losses_that_the_warnings_left_out(stub, client, caplog):
    stub.script += [(401, {})] * 3
    for _ in range(3):
        client.log(**RECORD)
        client.flush()
    client.close()
    assert caplog.messages[1:] == ["closed with 0 sent, 0 refused and 3 dropped"]


def test_records_outlast_minutes_of_503s_and_a_restart(stub, client, monkeypatch):
    waits = []
    monkeypatch.setattr(Outbox, "_wait", lambda _, error, seconds: waits.append(seconds))
    stub.script += [(503, {"Retry-After": "1"})] * 60 + [(500, {}), HANG_UP, (502, {})]
    ids = client.log(label=0, **batch(3000))
    assert client.flush()
    assert sum(waits) > 120
    assert [row["id"] for row in stub.taken()] == ids
    assert client.counts == Counts(sent=6000, refused=0, dropped=0, pending=0)


def test_a_request_that_is_too_large_is_split(stub, client):
    stub.max_rows = 3
    fields = batch(10)
    fields["embedding"][6] = np.nan
    results = client.score(id=range(10), **fields)
    assert [row["id"] for row in stub.taken()] == [result.id for result in results]
    assert [result.id for result in results if result.error] == ["6"]
    stub.max_rows = 0
    with pytest.raises(InputError, match="too large"):
        client.score(**RECORD)


def test_the_buffer_is_bounded_while_the_monitor_hangs(stub, caplog):
    stub.open.clear()
    with Client(stub.url, "m", max_buffer_bytes=100_000) as client:
        for _ in range(100):
            client.log(text="x" * 9000, **RECORD)
        assert not client.flush(timeout_seconds=0.05)
        assert client.counts == Counts(sent=0, refused=0, dropped=90, pending=10)
        assert caplog.text.count("the buffer is full") == 1
        stub.open.set()
        assert client.flush()
        client.log(text="x" * 9000, **RECORD)
    assert client.counts == Counts(sent=11, refused=0, dropped=90, pending=0)


def test_closing_gives_up_on_a_monitor_that_is_down():
    with refusing_url() as url, Client(url, "m", timeout_seconds=0.2) as client:
        client.log(**RECORD)
        with pytest.raises(RetryLaterError, match=url):
            client.score(**RECORD)
    client.log(**RECORD)
    assert client.counts == Counts(sent=0, refused=0, dropped=2, pending=0)


def test_threads_lose_and_double_nothing(stub, client):
    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(lambda _: client.log(**RECORD), range(5000)))
    client.flush()
    assert sorted(row["id"] for row in stub.taken()) == sorted(set(ids))
    assert len(set(ids)) == 5000
    assert len(stub.requests) < 500


def test_every_process_flushes_its_own_records_at_exit(stub):
    code = f"""
import multiprocessing, os, sys
from cautious_monitor import Client
client = Client(sys.argv[1], "m")
def log(segment):
    client.log(segment=segment, **{RECORD})
log("sent before")
client.flush()
log("queued before")
worker = multiprocessing.get_context("fork").Process(target=log, args=["worker"])
worker.start()
worker.join()
if os.fork() == 0:
    log("child")
    sys.exit()
os.wait()
log("parent")
"""
    run_python(code, stub.url)
    segments = sorted(row["segment"] for row in stub.taken())
    assert segments == ["child", "parent", "queued before", "sent before", "worker"]
    assert len({row["id"] for row in stub.taken()}) == 5


def test_a_monitor_that_hangs_does_not_keep_the_process_alive(stub):
    stub.open.clear()
    code = f"""
import sys
from cautious_monitor import Client
Client(sys.argv[1], "m", timeout_seconds=0.2).log(**{RECORD})
"""
    assert "1 dropped on closing" in run_python(code, stub.url).stderr


def test_a_pickled_client_has_its_own_buffer(stub, client):
    client.log(**RECORD)
    with pickle.loads(pickle.dumps(client)) as copy:
        copy.log(**RECORD)
    client.flush()
    assert (copy.counts.sent, len({row["id"] for row in stub.taken()})) == (1, 2)


def test_score_raises_what_the_caller_can_act_on(stub, client):
    with pytest.raises(InputError, match="embedding: has 1 values"):
        client.score(**RECORD | {"embedding": [1]})
    stub.script += [(401, {}), (200, {}), (503, {"Retry-After": "60"})]
    with pytest.raises(InputError, match="401: scripted; give a token"):
        client.score(**RECORD)
    with pytest.raises(DeploymentError, match="not a cautious-monitor"):
        client.score(**RECORD)
    with pytest.raises(RetryLaterError, match="503"):
        client.score(**RECORD)
    stub.open.clear()
    with pytest.raises(RetryLaterError, match="timed out"):
        Client(stub.url, "m", timeout_seconds=0.3).score(**RECORD)


def test_async_scores_wait_together_and_leave_the_loop_free(stub, client):
    async def main():
        stub.open.clear()
        calls = asyncio.gather(*(client.score_async(id=n, **RECORD) for n in range(20)))
        async with asyncio.timeout(10):
            while len(stub.requests) < 20:
                await asyncio.sleep(0.01)
        stub.open.set()
        return await calls

    assert [result.id for result in asyncio.run(main())] == list(map(str, range(20)))


@pytest.mark.parametrize(
    ("model", "quoted"), [("a/b?c #é", "a%2Fb%3Fc%20%23%C3%A9"), ("..", "%2E%2E")]
)
def test_the_models_name_is_quoted(stub, model, quoted):
    Client(f"{stub.url}/behind/proxy/", model).score(**RECORD)
    assert stub.requests[0].path == f"/behind/proxy/v1/models/{quoted}/predictions"


def test_tokens(stub, monkeypatch):
    monkeypatch.setenv("CAUTIOUS_MONITOR_TOKEN", "from-environment\n")
    Client(stub.url, "m").score(**RECORD)
    Client(stub.url, "m", token="given").score(**RECORD)
    sent = [request.headers["Authorization"] for request in stub.requests]
    assert sent == ["Bearer from-environment", "Bearer given"]
    with pytest.raises(InputError) as bad_token:
        Client(stub.url, "m", token="secret\nX: 1")
    stub.script.append((404, {}))
    with pytest.raises(InputError) as bad_model:
        Client(stub.url.replace("//", "//me:secret@"), "m").score(**RECORD)
    assert "secret" not in f"{bad_token.value} {bad_model.value}"


@pytest.mark.parametrize("url", ["", "ftp://127.0.0.1", "http://127.0.0.1:port"])
def test_a_bad_url_fails_at_once(url):
    with pytest.raises(InputError, match="URL must look like"):
        Client(url, "m")
