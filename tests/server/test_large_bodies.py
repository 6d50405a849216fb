"""A large body takes another way through the server than a small one, to the same answers."""

import gzip
import json
from dataclasses import replace

import pyarrow as pa
import pytest

from cautious_monitor import fit
from cautious_monitor.formats.bodies import ARROW
from cautious_monitor.formats.offloading import LARGE_BYTES
from testing.events import Growth, kserve, log, records
from testing.server import Server
from testing.synthetic import task

pytestmark = pytest.mark.slow

PADDING = {"ignored": "x" * LARGE_BYTES}
ODD_VALUES = [None, "", "1", 1, 1.5, True, "2026-01-01", [], [1, None, 0], [1e300] * 16, {"a": 1}]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    bundle = fit(*task(1000, seed=0), classes=["2", "0", "1"])
    # As in release 1.0's bundles, a value's type says whether it is a name or an index.
    replace(bundle, expected=replace(bundle.expected, reading=None)).save(folder / "m")
    with Server(folder, folder / "m", backend="local") as server:
        yield server


def as_array(rows):
    return json.dumps(rows).encode()


def as_lines(rows):
    return "\n".join([*map(json.dumps, rows), "{cut off"]).encode()


def post(server, route, body):
    reply = server.http.post(f"/v1/models/m/{route}", content=body)
    return reply.status_code, reply.json()


def odd_rows(good, fields, prefix):
    rows = [good | {name: value} for name in fields for value in ODD_VALUES]
    rows = [row | {"id": f"{prefix}-{number}"} for number, row in enumerate(rows)]
    return [*rows, *(good | {"id": id} for id in (7, "8", 2**63, 1.5, [1])), 5, None]


@pytest.mark.parametrize("encode", [as_array, as_lines, lambda rows: gzip.compress(as_array(rows))])
def test_records_get_the_same_results_at_any_size(server, encode):
    (good,) = records(1, seed=1)
    top_class = {"embedding": good["embedding"], "prediction": 1, "confidence": 0.5}
    rows = odd_rows(good, ["embedding", "probabilities", "logits", "timestamp", "segment"], "a")
    rows += odd_rows(top_class, ["prediction", "confidence", "text"], "b")
    small = post(server, "predictions", encode(rows))
    assert {"error" in result for result in small[1]["results"]} == {True, False}
    # The padding also puts the rows in different pieces.
    rows[20] |= PADDING
    assert post(server, "predictions", encode(rows)) == small


def test_labels_get_the_same_results_at_any_size(server):
    rows = odd_rows({"label": 0}, ["label", "correct", "ood", "selected"], "unseen")
    post(server, "labels", as_array(rows))
    small = post(server, "labels", as_array(rows))
    rows[20] |= PADDING
    assert post(server, "labels", as_array(rows)) == small


def test_a_large_body_tells_a_class_name_from_an_index(server):
    (record,) = records(1, seed=2)
    rows = [{"embedding": record["embedding"], "prediction": c, "confidence": 1} for c in (0, "0")]
    _, reply = post(server, "predictions", as_array([rows[0] | PADDING, rows[1]]))
    assert [result["prediction"] for result in reply["results"]] == [0, 1]


def test_a_large_body_that_fails_counts_no_record_and_frees_the_queue(server):
    accepted = Growth(server, "records_total", "m")
    body = as_array([*records(2000, seed=3), PADDING])
    assert post(server, "predictions", body[:-1])[0] == 400
    assert post(server, "predictions", as_array([PADDING]))[0] == 422
    assert post(server, "predictions", b"[" + b" " * LARGE_BYTES + b"]") == post(
        server, "predictions", b"[]"
    )
    assert (accepted(), server.metric("queue_bytes", "m")) == (0, 0)
    results = post(server, "predictions", body)[1]["results"]
    assert (accepted(), len({result["id"] for result in results[:-1]})) == (2000, 2000)


def test_arrow_that_inflates_to_a_large_table(server):
    table = pa.Table.from_pylist([records(1, seed=4)[0] | {"text": "x" * 2 * LARGE_BYTES}])
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    body, headers = sink.getvalue().to_pybytes(), {"content-type": ARROW}
    reply = server.http.post("/v1/models/m/predictions", content=body, headers=headers)
    assert pa.ipc.open_stream(reply.content).read_all()["error"].to_pylist() == [None]


def test_large_events_pair(server):
    accepted = Growth(server, "records_total", "m")
    embeddings, probabilities, _ = task(2000, seed=5)
    halves = {"request": ("instances", embeddings), "response": ("predictions", probabilities)}
    for kind, (key, values) in halves.items():
        reply = log(server, "m", kserve(kind, "large", {key: values.tolist()} | PADDING))
        assert reply.json() == {"stored": True}
    accepted.reaches(2000)
