import gzip

import httpx
import numpy as np
import pytest

from testing.events import ENVIRONMENT, Growth, kserve, log, records, seldon
from testing.server import eventually

pytestmark = pytest.mark.slow

((EMBEDDING, SCORES),) = (record.values() for record in records(1, seed=3))
REQUEST, RESPONSE = {"instances": [EMBEDDING]}, {"predictions": [SCORES]}


def drained(server, model):
    eventually(lambda: server.metric("pending_events", model) == 0)


def test_a_gzipped_response_before_its_request_makes_one_record(server):
    accepted = Growth(server, "records_total", "m")
    headers, body = kserve("response", "early", RESPONSE)
    for _ in range(2):
        assert log(server, "m", (headers, gzip.compress(body))).status_code == 200
    eventually(lambda: server.metric("pending_events", "m") == 1)
    assert accepted() == 0
    assert log(server, "m", kserve("request", "early", REQUEST)).status_code == 200
    drained(server, "m")
    assert accepted() == 1
    assert server.results("m", "labels", {"id": "early", "label": 0})[0]["status"] == "joined"


def test_only_kserves_own_logger_gets_an_empty_200(server):
    def reply(event, agent="Go-http-client/1.1"):
        reply = log(server, "m", (event[0] | {"user-agent": agent}, event[1]))
        return reply.status_code, reply.content and reply.json()

    accepted = Growth(server, "records_total", "m")
    assert reply(kserve("request", "go", REQUEST)) == (200, b"")
    assert reply(kserve("request", "go", REQUEST, component="explainer")) == (200, b"")
    assert reply(kserve("response", "go", RESPONSE), "curl/8") == (200, {"stored": True})
    assert reply(seldon("request", "go", REQUEST)) == (200, {"stored": True})
    status, body = reply(kserve("request", "go", b"{"))
    assert (status, list(body)) == (400, ["error"])
    accepted.reaches(1)


def test_bad_gzip_is_refused_and_counted(server):
    refused = Growth(server, "rejected_records_total", "tight", reason="body")
    headers, body = kserve("response", "bad", RESPONSE)
    cut_off = log(server, "tight", (headers, gzip.compress(body)[:-9]))
    assert (cut_off.status_code, "cut off" in cut_off.text) == (400, True)
    bomb = log(server, "tight", (headers, gzip.compress(body + b" " * 2_000_000)))
    assert (bomb.status_code, "limits.max_body_bytes is 2000000" in bomb.text) == (413, True)
    refused.reaches(2)


def test_other_names_are_mapped_and_an_error_lists_those_seen(server, bundle):
    accepted = Growth(server, "records_total", "tight")
    refused = Growth(server, "rejected_records_total", "tight", reason="body")
    logits = {"predictions": [np.log(SCORES).tolist()]}
    for name, status in ("pooled", 200), ("input-0", 422):
        tensor = {"name": name, "shape": [1, 16], "datatype": "FP32", "data": EMBEDDING}
        log(server, "tight", kserve("request", name, {"inputs": [tensor]})).raise_for_status()
        reply = log(server, "tight", kserve("response", name, logits))
        assert reply.status_code == status
    drained(server, "tight")
    assert (accepted(), refused()) == (1, 1)
    for text in reply.text, server.output:
        assert "the names seen are 'request.input-0', 'response.predictions'" in text
    (first,) = server.results("tight", "predictions", records(1, 4)[0] | {"id": "pooled"})
    assert first["confidence"] == bundle.score([EMBEDDING], [SCORES]).confidence[0]


def test_what_never_pairs_is_counted_and_scored_if_it_can_be(server):
    accepted = Growth(server, "records_total", "tight")
    unpaired = Growth(server, "unpaired_events_total", "tight")
    whole = {"pooled": EMBEDDING, "probabilities": SCORES}
    for event in (
        kserve("request", "failed", whole),
        kserve("response", "failed", RESPONSE, component="transformer"),
        kserve("response", "complete", whole),
    ):
        log(server, "tight", event).raise_for_status()
    unpaired.reaches(3)
    assert accepted() == 1
    assert server.metric("pending_events", "tight") == 0


def test_health_checks_and_explanations_are_no_errors(server):
    refused = Growth(server, "rejected_records_total", "m", reason="body")
    for event in (
        kserve("request", "probe", b""),
        kserve("response", "probe", {"name": "m", "ready": True}),
        kserve("request", "why", REQUEST),
        kserve("response", "why", {"explanations": {}}),
        kserve("request", "other", REQUEST, component="explainer"),
    ):
        assert log(server, "m", event).status_code == 200
    drained(server, "m")
    assert refused() == 0


def test_seldons_feedback_labels_the_records(server):
    labelled = Growth(server, "labels_total", "m")
    for kind, rows in (
        ("feedback", [[0, 1, 0], [1, 0, 0]]),
        ("request", [EMBEDDING] * 2),
        ("response", [SCORES] * 2),
    ):
        body = {"data": {"ndarray": rows}}
        log(server, "m", seldon(kind, "puid", {"truth": body} if kind == "feedback" else body))
    labelled.reaches(2)
    assert server.results("m", "labels", {"id": "puid:1", "label": 0})[0]["status"] == "replaced"


def test_a_logger_gets_in_by_its_url(server):
    headers, body = kserve("request", "x", REQUEST, component="explainer")
    url, token = (
        f"{server.url}/v1/models/m/cloudevents",
        ENVIRONMENT["CAUTIOUS_MONITOR_LOGGER_TOKEN"],
    )
    for query, status in ("", 401), (f"?token={token}", 200), (f"?token={token}x", 401):
        reply = httpx.post(url + query, headers=headers, content=body, trust_env=False)
        assert reply.status_code == status
