"""The same 2,500 records give the same h and the same windows, whichever way they come.

Each source's records carry its name as their segment, and so have windows of their own. That
lets the tests share a server.
"""

import json
import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from cautious_monitor import Client, ecaue
from cautious_monitor.formats.bodies import encode_arrow
from cautious_monitor.formats.writers import open_writer
from testing.command import succeed
from testing.events import ENVIRONMENT, Growth, kserve, log, seldon
from testing.prerequisites import lacking
from testing.synthetic import task

pytestmark = pytest.mark.slow

COUNT, BATCH = 2500, 100
STARTS = range(0, COUNT, BATCH)
ENCODERS = Path(__file__).parents[2] / ".venv" / "encoders" / "bin" / "python"
EMBEDDINGS, PROBABILITIES, LABELS = map(
    np.concatenate, zip(task(2250, seed=1), task(250, seed=2, ood=True), strict=True)
)


def ids_of(source):
    return [f"{source}-{start}:{row}" for start in STARTS for row in range(BATCH)]


def table_of(source):
    arrays = {"embedding": list(EMBEDDINGS), "probabilities": list(PROBABILITIES)}
    return pa.table({"id": ids_of(source), **arrays, "segment": [source] * COUNT})


def batches(source):
    for start in STARTS:
        rows = slice(start, start + BATCH)
        yield f"{source}-{start}", EMBEDDINGS[rows].tolist(), PROBABILITIES[rows].tolist()


@pytest.fixture(scope="module")
def kafka(make_kafka):
    return make_kafka()


@pytest.fixture(scope="module")
def server(make_server, kafka):
    with make_server(kafka) as server:
        yield server


@pytest.fixture(scope="module")
def encoded_by_others(tmp_path_factory):
    if not ENCODERS.exists():
        lacking("needs the environment that requirements-encoders.txt describes")
    folder, encoded = tmp_path_factory.mktemp("encoders"), {}
    np.savez(folder / "records.npz", embedding=EMBEDDINGS, probabilities=PROBABILITIES)
    for peer in "kserve", "mlserver":
        script = Path(__file__).with_name(f"encode_with_{peer}.py")
        subprocess.run([ENCODERS, "-I", script, "records.npz", "out"], cwd=folder, check=True)
        encoded |= pickle.loads((folder / "out").read_bytes())
    return encoded


@pytest.fixture(scope="module")
def check(server, bundle):
    """Sends the truth, and compares with the bundle's own scores and with plain JSON's window."""
    expected = bundle.score(EMBEDDINGS, PROBABILITIES)
    truth = [{"ood": True} if label < 0 else {"label": int(label)} for label in LABELS]
    windows_by_source = {}

    def check(source):
        ids = ids_of(source)
        labels = [{"id": id, **each} for id, each in zip(ids, truth, strict=True)]
        assert {r["status"] for r in server.results("m", "labels", labels)} == {"joined"}
        # A repeated id gets its first answer, whatever it is sent with.
        other = table_of(source).set_column(1, "embedding", pa.array(list(-EMBEDDINGS)))
        h = [result["cautious_confidence"] for result in server.results("m", "predictions", other)]
        np.testing.assert_allclose(h, expected.cautious_confidence, rtol=0, atol=1e-5)

        window = windows_by_source[source] = server.status("m")["segments"][source]["windows"]["1h"]
        assert window["records"] == window["labels"] == COUNT
        f, g = expected.confidence, expected.ood_probability
        assert window["flagged_fraction"] == pytest.approx((g > 0).mean())
        recounted = ecaue(f, g, expected.prediction == LABELS, LABELS < 0)
        assert window["ecaue"] == pytest.approx(recounted, abs=1e-5)
        assert window == pytest.approx(windows_by_source["baseline"], abs=1e-5)

    server.results("m", "predictions", table_of("baseline").to_pylist())
    check("baseline")
    return check


@pytest.fixture
def arrived(server, check):
    growth = Growth(server, "records_total", "m")

    def arrived(source):
        growth.reaches(COUNT)
        check(source)
        assert growth() == COUNT

    return arrived


def test_json(server, arrived):
    server.results("m", "predictions", table_of("json").to_pylist())
    arrived("json")


def test_json_lines(server, arrived):
    lines = "\n".join(map(json.dumps, table_of("lines").to_pylist()))
    server.http.post("/v1/models/m/predictions", content=lines).raise_for_status()
    arrived("lines")


def test_arrow(server, arrived):
    server.results("m", "predictions", table_of("arrow"))
    arrived("arrow")


def test_client(server, arrived):
    with Client(
        server.url, "m", ENVIRONMENT["CAUTIOUS_MONITOR_TOKEN"], timeout_seconds=60
    ) as client:
        for id, embedding, scores in zip(ids_of("client"), EMBEDDINGS, PROBABILITIES, strict=True):
            client.log(id=id, embedding=embedding, probabilities=scores, segment="client")
    arrived("client")


def test_replay(server, arrived, tmp_path):
    with open_writer(tmp_path / "a.parquet") as writer:
        writer.write(table_of("replay"))
    options = "--url", server.url, "--model", "m"
    succeed("replay", tmp_path / "a.parquet", *options, env=os.environ | ENVIRONMENT)
    arrived("replay")


def test_kserve_v1(server, arrived):
    for id, embeddings, scores in batches("v1"):
        metadata = '{"X-Source": ["v1"]}'
        log(server, "m", kserve("response", id, {"predictions": scores})).raise_for_status()
        request = kserve("request", id, {"instances": embeddings}, metadata=metadata)
        log(server, "m", request).raise_for_status()
    arrived("v1")


@pytest.mark.parametrize("source", ["v2", "binary", "structured"])
def test_kserve_v2_by_its_own_encoder(server, arrived, encoded_by_others, source):
    for index in np.random.default_rng(0).permutation(len(encoded_by_others[source])):
        assert log(server, "m", encoded_by_others[source][index]).json() == {"stored": True}
    arrived(source)


def seldon_events(source):
    for id, embeddings, scores in batches(source):
        yield seldon("request", id, {"jsonData": {"embedding": embeddings, "segment": source}})
        tensor = {"shape": [BATCH, 3], "values": np.ravel(scores).tolist()}
        yield seldon("response", id, {"data": {"names": ["a", "b", "c"], "tensor": tensor}})


def test_seldon_v1(server, arrived):
    for event in seldon_events("seldon"):
        log(server, "m", event).raise_for_status()
    arrived("seldon")


def test_seldon_v1_on_kafka(kafka, arrived):
    for headers, body in seldon_events("seldon-kafka"):
        kafka.send("seldon", body, headers={k.removeprefix("ce-"): v for k, v in headers.items()})
    arrived("seldon-kafka")


def test_kafka_json(kafka, arrived):
    for record in table_of("kafka").to_pylist():
        kafka.send("predictions", json.dumps(record))
    arrived("kafka")


def test_kafka_arrow(kafka, arrived):
    table = table_of("kafka-arrow")
    for start in STARTS:
        kafka.send("predictions", encode_arrow(table.slice(start, BATCH)))
    arrived("kafka-arrow")


@pytest.mark.parametrize("source", ["protobuf", "raw-protobuf", "mlserver"])
def test_seldon_v2_and_mlserver_by_their_own_encoders(kafka, arrived, encoded_by_others, source):
    for number, (topic, value, key, headers) in enumerate(encoded_by_others[source]):
        framed = source == "protobuf" and number % 3 == 0  # as a schema registry's serializer does
        kafka.send(topic, b"\0\0\0\0\x07\x02\x10" * framed + value, key, headers)
    arrived(source)
