"""Scores in any form get the same answer by every way in to a server."""

import json
import logging

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cautious_monitor import Client
from cautious_monitor.formats.bodies import encode_arrow
from testing.events import KAFKA_CONFIG
from testing.server import Server, eventually
from testing.synthetic import task
from tests.cli.file_commands import succeeded

pytestmark = pytest.mark.slow

NAMES = ["a", "b", "c"]
COUNT = 12
EMBEDDINGS, SCORES, _ = task(COUNT, seed=1)
FORMS = {
    "by class": ("probabilities", lambda row: dict(zip(NAMES[::-1], row[::-1], strict=True))),
    "top 2": (
        "probabilities",
        lambda row: [{"label": NAMES[at], "score": row[at]} for at in np.argsort(row)[:0:-1]],
    ),
    "logprobs": (
        "logprobs",
        lambda row: [
            {"token": f" {name.upper()}", "logprob": float(np.log(p / 2)), "bytes": [32]}
            for name, p in zip([*NAMES, "x"], [*row, 0.1], strict=True)
        ],
    ),
    "list": ("probabilities", list),
}


@pytest.fixture(scope="module")
def kafka(make_kafka):
    return make_kafka()


@pytest.fixture(scope="module")
def server(kafka, bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    bundle.save(folder / "m")
    config = "journal.keep_inputs = true\n" + KAFKA_CONFIG.format(brokers=kafka.address)
    with Server(folder, folder / "m", config=config, backend="local") as server:
        yield server


def rows_of(prefix, *forms):
    """The forms take turns."""
    rows = []
    for at, (embedding, scores) in enumerate(
        zip(EMBEDDINGS.tolist(), SCORES.tolist(), strict=True)
    ):
        field, write = FORMS[forms[at % len(forms)]]
        rows.append({"id": f"{prefix}-{at}", "embedding": embedding, field: write(scores)})
    return rows


def exported(server, folder):
    succeeded("export", "--url", server.url, "--model", "m", "--out", folder / "export.parquet")
    return {row["id"]: row for row in pq.read_table(folder / "export.parquet").to_pylist()}


def by_json(server, rows, **_):
    server.results("m", "predictions", rows)


def by_large_json(server, rows, **_):
    filler = [{"embedding": [0.123456789] * 16, "probabilities": [1, 0, 0]}] * 6000
    server.results("m", "predictions", rows + filler)


def by_arrow(server, rows, **_):
    body = encode_arrow(pa.Table.from_pylist(rows))
    server.http.post("/v1/models/m/predictions", content=body).raise_for_status()


def by_score(server, rows, **_):
    with Client(server.url, "m") as client:
        client.score(**{name: [row[name] for row in rows] for name in rows[0]})


def by_log(server, rows, **_):
    with Client(server.url, "m") as client:
        for row in rows:
            client.log(**row)


def by_kafka(server, rows, kafka, **_):
    before = len(kafka.messages("results"))
    kafka.send("predictions", json.dumps(rows))
    kafka.flush()
    eventually(lambda: len(kafka.messages("results")) == before + len(rows))


def by_replay(server, rows, folder, **_):
    pd.DataFrame(rows).to_csv(folder / "a.csv", index=False)
    succeeded("replay", folder / "a.csv", "--url", server.url, "--model", "m")


@pytest.mark.parametrize(
    ("send", "forms"),
    [(send, [*FORMS]) for send in (by_json, by_log, by_kafka, by_replay, by_large_json)]
    + [(send, [form]) for send in (by_arrow, by_score) for form in [*FORMS][:3]],
)
def test_each_form_by_each_way(server, kafka, bundle, tmp_path, request, send, forms):
    rows = rows_of(request.node.name, *forms)
    send(server, rows, kafka=kafka, folder=tmp_path)
    kept, wanted = exported(server, tmp_path), bundle.score(EMBEDDINGS, SCORES)
    for name in "prediction", "confidence", "p_value":
        assert [kept[row["id"]][name] for row in rows] == pytest.approx(getattr(wanted, name), 1e-4)


def test_a_frame_through_the_client(server):
    frame = pd.DataFrame(SCORES, columns=NAMES)[NAMES[::-1]]
    with Client(server.url, "m") as client:
        results = client.score(embedding=EMBEDDINGS, probabilities=frame)
        client.log(embedding=EMBEDDINGS, probabilities=frame)
    assert [result.prediction for result in results] == SCORES.argmax(axis=1).tolist()
    assert client.counts.sent == COUNT


def test_an_extra_field_is_ignored_and_a_text_is_kept(server, tmp_path, caplog):
    with Client(server.url, "m") as client, caplog.at_level(logging.WARNING):
        for row in rows_of("extra", "list"):
            client.log(**row | {"embedding": [-9.0] * 16}, user="u1", text=f"about {row['id']}")
    assert (client.counts.sent, client.counts.refused) == (COUNT, 0)
    assert caplog.messages == ["ignoring user: a record has no such field"]
    assert exported(server, tmp_path)["extra-3"]["text"] == "about extra-3"
    assert "about extra-" in server.http.get("/v1/models/m/review").text
