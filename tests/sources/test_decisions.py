"""A record's `action` and `audit` reach its sender by every way out, and an export."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cautious_monitor import Client, fit
from cautious_monitor.formats.bodies import encode_arrow
from testing.events import KAFKA_CONFIG
from testing.refits import fields
from testing.server import Server, eventually
from testing.synthetic import task, task_table
from tests.cli.file_commands import succeeded

pytestmark = pytest.mark.slow

DECISION = ["action", "audit", "audit_chance"]
COUNT = 200


@pytest.fixture(scope="module")
def kafka(make_kafka):
    return make_kafka()


@pytest.fixture(scope="module")
def server(kafka, tmp_path_factory):
    folder = tmp_path_factory.mktemp("decisions")
    for name in "m", "copy":
        fit(*task(1000, seed=0), name=name, max_error=0.15).save(folder / name)
    config = KAFKA_CONFIG.format(brokers=kafka.address)
    with Server(folder, folder / "m", folder / "copy", config=config, backend="local") as server:
        yield server


def exported(server, folder, *options):
    path = folder / "export.parquet"
    succeeded("export", "--url", server.url, "--model", "m", "--out", path, *options)
    return pq.read_table(path)


def by_json(server, kafka, rows):
    return server.results("m", "predictions", rows.to_pylist())


def by_arrow(server, kafka, rows):
    headers = dict.fromkeys(("Content-Type", "Accept"), "application/vnd.apache.arrow.stream")
    reply = server.http.post(
        "/v1/models/m/predictions", content=encode_arrow(rows), headers=headers
    )
    return pa.ipc.open_stream(reply.content).read_all().to_pylist()


def by_client(server, kafka, rows):
    with Client(server.url, "m") as client:
        return list(map(vars, client.score(**fields(rows))))


def by_kafka(server, kafka, rows):
    kafka.send("predictions", json.dumps(rows.to_pylist()))
    kafka.flush()
    eventually(lambda: len(kafka.messages("results")) == len(rows))
    return [json.loads(message.value()) for message in kafka.messages("results")]


@pytest.mark.parametrize(
    ("seed", "send"), list(enumerate([by_json, by_arrow, by_client, by_kafka], 1))
)
def test_each_sender_is_told_what_the_export_holds(server, kafka, tmp_path, seed, send):
    results = send(server, kafka, task_table(COUNT, seed).drop_columns("label"))
    kept = {row["id"]: row for row in exported(server, tmp_path).to_pylist()}
    for name in DECISION:
        assert [each[name] for each in results] == [kept[each["id"]][name] for each in results]
    assert {each["action"] for each in results} == {"accept", "review"}
    assert 0 < np.mean([each["audit"] for each in results]) < 0.1


def test_unanswered_audits_are_exported_and_an_export_is_replayed(server, tmp_path):
    results = server.results("m", "predictions", task_table(COUNT, 9))
    answered, *unanswered = (each["id"] for each in results if each["audit"])
    server.results("m", "labels", [{"id": answered, "label": 0}])
    to_label = exported(server, tmp_path, "--unlabelled-audits")["id"].to_pylist()
    assert [id for id in to_label if id.startswith("9-")] == unanswered

    count = len(exported(server, tmp_path))
    target = "--url", server.url, "--model", "copy", "--labels-after", 0
    out = succeeded("replay", tmp_path / "export.parquet", *target).out
    assert f"Records: {count:,} sent, 0 refused\nLabels: 1 sent, 0 refused" in out
