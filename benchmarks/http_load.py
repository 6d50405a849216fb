"""A closed-loop HTTP load on loopback, cheap enough to share two cores with the server."""

import asyncio
import itertools
import re
import secrets
import time
from dataclasses import dataclass

import numpy as np
import orjson
import uvloop

from cautious_monitor.formats.bodies import ARROW, encode_arrow

_MARK = b"#" * 16


@dataclass(frozen=True)
class Throughput:
    records_per_second: float
    p50_ms: float
    p99_ms: float


class Request:
    """One encoded request, whose ids are made new in place before each sending."""

    def __init__(self, model, table, as_json=False):
        ids = [f"{_MARK.decode()}-{row}" for row in range(len(table))]
        table = table.add_column(0, "id", [ids])
        body = orjson.dumps(table.to_pylist()) if as_json else encode_arrow(table)
        head = (
            f"POST /v1/models/{model}/predictions HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            f"Content-Type: {'application/json' if as_json else ARROW}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n"
        )
        self.records = len(table)
        self._bytes = bytearray(head.encode() + body)
        starts = np.array([match.start() for match in re.finditer(_MARK, self._bytes)])
        self._marks = starts[:, None] + np.arange(len(_MARK))

    def fresh(self):
        mark = np.frombuffer(secrets.token_hex(8).encode(), np.uint8)
        np.frombuffer(self._bytes, np.uint8)[self._marks] = mark
        return bytes(self._bytes)


def measure(port, requests, connections, seconds, warm_up_seconds=1.0):
    async def connection(answers, start, end):
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 24)
        while (sent := time.perf_counter()) < end:
            writer.write(next(turns).fresh())
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(head + body[:300])
            if (answered := time.perf_counter()) >= start:
                answers.append((answered - sent, answered < end))
        writer.close()

    async def run():
        answers, start = [], time.perf_counter() + warm_up_seconds
        await asyncio.gather(
            *(connection(answers, start, start + seconds) for _ in range(connections))
        )
        return answers

    turns = itertools.cycle(requests)
    latencies, in_time = zip(*uvloop.run(run()), strict=True)
    p50, p99 = 1000 * np.percentile(latencies, [50, 99])
    return Throughput(sum(in_time) * requests[0].records / seconds, p50, p99)
