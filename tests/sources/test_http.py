"""Limits, segments, timestamps and secrets, on the real routes."""

import gzip
import json
import math
import socket
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pyarrow as pa
import pytest
from prometheus_client.parser import text_string_to_metric_families

from testing.events import ENVIRONMENT, Growth, records
from testing.server import eventually

pytestmark = pytest.mark.slow

PREDICTIONS = "/v1/models/tight/predictions"


def samples(server):
    server.status("tight")
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return [s for family in families for s in family.samples if s.labels.get("model") == "tight"]


@pytest.mark.parametrize(
    ("body", "headers", "status", "message"),
    [
        (b" " * 2_000_001, {}, 413, "limits.max_body_bytes is 2000000"),
        (gzip.compress(bytes(1 << 26)), {"content-encoding": "gzip"}, 413, "once inflated"),
        (b"{}\n" * 5001, {}, 413, "limits.max_request_records is 5000"),
        (b"{}\n" * 4001, {}, 413, "limits.max_padded_bytes allows 4000"),
        (b"[" * 100_000, {}, 400, "limits.max_nesting is 32"),
        (b"{}", {"content-encoding": "br"}, 415, "expected gzip"),
        (b"{}", {"content-encoding": "gzip"}, 400, "not valid gzip"),
        (b"", {}, 400, "empty"),
    ],
    ids=range(8),
)
def test_past_a_limit_it_is_named_and_counted(server, body, headers, status, message):
    refused = Growth(server, "rejected_records_total", "tight", reason="body")
    reply = server.http.post(PREDICTIONS, content=body, headers=headers)
    assert (reply.status_code, message in reply.json()["error"]) == (status, True)
    refused.reaches(1)
    assert server.metric("queue_bytes", "tight") == 0


def test_a_body_with_no_announced_length_is_limited_too(server):
    reply = server.http.post(PREDICTIONS, content=iter([b" " * 700_000] * 3))
    assert reply.status_code == 413


@pytest.mark.parametrize("before", [b"", b"Transfer-Encoding: chunked\r\n\r\n0\r\n"])
def test_a_header_or_trailer_that_never_ends_is_cut_off(server, before):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\n" + before)
        if before:
            assert connection.recv(12) == b"HTTP/1.1 200"
        connection.sendall(b"X: ".ljust(65537 if before else 65514, b"x"))
        assert b"may hold 65536 bytes" in connection.makefile("rb").read()
    assert server.http.get("/healthz", headers={"x": "x" * 60_000}).status_code == 200


@pytest.mark.parametrize(
    ("compress", "encoding"),
    [(gzip.compress, "gzip"), (gzip.compress, ""), (zlib.compress, "deflate")],
)
def test_compressed_records_and_labels(server, compress, encoding):
    id = f"packed-{encoding}"
    for route, row in ("predictions", records(1, seed=7)[0]), ("labels", {"label": 0}):
        body = compress(json.dumps(row | {"id": id}).encode())
        path, headers = f"/v1/models/tight/{route}", {"content-encoding": encoding}
        (result,) = server.http.post(path, content=body, headers=headers).json()["results"]
    assert result == {"id": id, "status": "joined"}


def test_a_bad_record_costs_only_itself(server):
    refused = Growth(server, "rejected_records_total", "tight", reason="embedding")
    rows = records(6, seed=8)
    rows[1]["embedding"][0], rows[2]["embedding"][0] = math.nan, math.inf
    rows[3]["embedding"], rows[4]["id"] = [1.0], "x" * 257
    reply = server.http.post(PREDICTIONS, content=json.dumps(rows))
    errors = [result.get("error") for result in reply.json()["results"]]
    assert [error is None for error in errors] == [True, False, False, False, False, True]
    assert errors[3:5] == [
        "embedding: has 1 values, expected 16",
        "id: is 257 bytes long, and the limit is 256",
    ]
    refused.reaches(3)
    assert all(math.isfinite(sample.value) for sample in samples(server))
    assert server.post("tight", "predictions", rows[3]).status_code == 422


def test_one_requests_bad_column_spares_those_merged_with_it(server):
    def send(number):
        bad = number % 2
        table = pa.Table.from_pylist(records(2, seed=100 + number))
        table = table.append_column("id", pa.array([1000 + number, None if bad else number]))
        times = pa.array([2**31 - 1 if bad else None, None], pa.int32()).cast(pa.date32())
        return server.results("tight", "predictions", table.append_column("timestamp", times))

    with ThreadPoolExecutor(16) as threads:
        for number, (first, second) in enumerate(threads.map(send, range(64))):
            assert (first["error"] is None, second["error"]) == (number % 2 == 0, None)
            assert number % 2 or second["id"] == number


def test_old_and_future_timestamps_stay_in_their_place(server):
    def counted():
        windows = server.status("tight")["windows"]
        return np.array([windows[length]["records"] for length in ("1h", "24h")])

    now, before = time.time(), counted()
    times = [0, now - 2 * 86400, now - 7200, now + 86400, "2999-01-01T00:00:00Z", now * 1000, -1]
    rows = [row | {"timestamp": t} for row, t in zip(records(7, seed=10), times, strict=True)]
    results = server.results("tight", "predictions", rows)
    assert ["error" in result for result in results] == [False] * 5 + [True] * 2
    assert (counted() - before).tolist() == [2, 3]
    points = server.http.get("/v1/models/tight/history?window=24h").json()["points"]
    assert max(point["time"] for point in points) <= time.time()


def test_a_small_segments_drift_shows_and_10000_names_stay_bounded(server):
    odd = 'a "b"\\\n{c}'
    small = [row | {"segment": odd} for row in records(60, seed=11, ood=True)]
    large = [row | {"segment": "large"} for row in records(3900, seed=12)]
    mixed = small + large
    order = np.random.default_rng(0).permutation(len(mixed))
    server.results("tight", "predictions", [mixed[index] for index in order])
    eventually(lambda: server.metric("segment_drift", "tight", segment=odd) == 1)
    assert server.metric("segment_ood_fraction", "tight", segment=odd, window="1h") > 0.8
    assert server.metric("segment_drift", "tight", segment="large") == 0
    assert server.metric("drift", "tight", test="ood") == 0

    rounds, rows = [], records(2500, seed=13)
    for round in range(4):
        named = [row | {"segment": f"{round}-{n}"} for n, row in enumerate(rows)]
        server.results("tight", "predictions", named)
        rounds.append({(s.name, *sorted(s.labels.items())): s.value for s in samples(server)})
    assert rounds[0].keys() == rounds[-1].keys()
    assert all(rounds[-1][key] >= value for key, value in rounds[0].items() if "_total" in key[0])
    assert len(server.status("tight")["segments"]) == 6
    assert server.metric("segment_records", "tight", segment="__other__", window="1h") == 9997


def test_the_tokens_guard_the_real_routes(server):
    def status(method, path, token=None):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        return httpx.request(
            method, server.url + path, headers=headers, trust_env=False
        ).status_code

    use, admin = (ENVIRONMENT[f"CAUTIOUS_MONITOR_{name}"] for name in ("TOKEN", "ADMIN_TOKEN"))
    for template, methods in server.http.get("/openapi.json").json()["paths"].items():
        path = template.replace("{model}", "unknown")
        for method in methods:
            if path in ("/", "/healthz", "/readyz") or path.startswith("/static/"):
                continue
            sends = path.endswith(("predictions", "labels", "cloudevents"))
            assert status(method, path) == 401
            assert (status(method, path, use) == 403) == (method != "get" and not sends)
            assert status(method, path, admin) not in (401, 403)
    assert status("get", "/readyz") == 200
