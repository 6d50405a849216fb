"""The HTTP process's memory and pauses when several huge bodies come at once, beside release 1.0.

python -m benchmarks.large_bodies [KIND ...]

Each kind of body gets a fresh server on Ray, with default limits. The targets are memory within
about twice `limits.max_queue_bytes`, and a `/healthz` that stays quick.
"""

import argparse
import gzip
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import orjson
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.tasks import print_table
from benchmarks.timing import spent
from cautious_monitor.config import LimitSettings
from testing.events import kserve
from testing.released import RELEASE_1_0, ReleasedServer, run_python, source_of
from testing.server import Server

BODIES, BODY_BYTES, DIMENSION, MOST_ROWS = 6, 60_000_000, 512, 100_000
CONFIG = "scorers.max = 1"
dumps = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)


def records(count, decimals=17):
    embeddings = np.random.default_rng(count).normal(size=(count, DIMENSION)).round(decimals)
    return [{"embedding": row, "probabilities": [0.25, 0.75]} for row in embeddings]


def filling(make):
    """As many rows as come to BODY_BYTES of JSON."""
    return make(int(100 * BODY_BYTES / len(dumps(make(100)))))


def predictions(body):
    return [("predictions", {}, body)] * BODIES


def labels():
    rows = [{"id": f"{n}", "label": 0, "note": "x" * 565} for n in range(MOST_ROWS)]
    return [("labels", {}, dumps(rows))] * BODIES


def events():
    """The requests, which are large, and then their responses."""
    rows = filling(records)
    request = dumps({"instances": [row["embedding"] for row in rows]})
    response = dumps({"predictions": [row["probabilities"] for row in rows]})
    halves = ("request", request), ("response", response)
    return [
        ("cloudevents", *kserve(kind, n, body)) for kind, body in halves for n in "abcdef"[:BODIES]
    ]


KINDS = {
    "json": lambda: predictions(dumps(filling(records))),
    "short-numbers": lambda: predictions(dumps(filling(partial(records, decimals=5)))),
    "json-lines": lambda: predictions(b"\n".join(map(dumps, filling(records))) + b"\n"),
    "gzip": lambda: predictions(gzip.compress(dumps(filling(records)), 1)),
    "cut-off": lambda: predictions(dumps(filling(records))[:-1]),
    "labels": labels,
    "events": events,
}


def measured(server, requests):
    """The replies' statuses, the peak growth in bytes, and the longest wait for /healthz."""

    def send(route, headers, body):
        url = f"{server.url}/v1/models/m/{route}"
        reply = httpx.post(url, headers=headers, content=body, timeout=300, trust_env=False)
        return reply.status_code

    def send_all():
        with ThreadPoolExecutor(BODIES) as senders:
            statuses = Counter(senders.map(send, *zip(*requests, strict=True)))
        while server.metric("pending_events", "m") > BODIES - 1:  # or none is left to pair
            time.sleep(0.5)
        time.sleep(2)
        return statuses

    process = psutil.Process(server.process.pid)
    before, waits = process.memory_info().rss, []
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # resets the peak
    with ThreadPoolExecutor(1) as background:
        sending = background.submit(send_all)
        while not sending.done():
            waits.append(spent(lambda: server.http.get("/healthz").raise_for_status()))
            time.sleep(0.05)
    status = Path(f"/proc/{process.pid}/status").read_text()
    peak = 1024 * int(status.partition("VmHWM:")[2].split()[0])
    return sending.result(), peak - before, max(waits)


def cells(statuses, growth, wait):
    replies = ", ".join(f"{count} × {status}" for status, count in sorted(statuses.items()))
    queues = growth / LimitSettings().max_queue_bytes
    return [replies, f"{growth >> 20:,}", f"{queues:.1f}", f"{wait:.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--no-release", action="store_true", help="it needs 3 GiB of memory")
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as name:
        source = source_of(RELEASE_1_0, (folder := Path(name).resolve()) / "source")
        reference = [row | {"label": int(n % 4 > 0)} for n, row in enumerate(records(1000))]
        pq.write_table(pa.Table.from_pylist(reference), file := folder / "reference.parquet")
        # The release fits, since it need not be able to read a later bundle.
        run_python(source, "-m", "cautious_monitor", "fit", file, "--out", folder / "m")
        servers = {} if options.no_release else {"1.0": partial(ReleasedServer, source)}
        for kind in options.kinds or KINDS:
            requests = KINDS[kind]()
            for version, make in (servers | {"This checkout": Server}).items():
                with make(folder / kind / version, folder / "m", config=CONFIG) as server:
                    rows.append([kind, version, *cells(*measured(server, requests))])
    titles = "Replies", "Growth, MiB", "× max_queue_bytes", "Longest /healthz, s"
    print_table(["Bodies", "Version", *titles], rows)


if __name__ == "__main__":
    main()
