"""A stand-in for the monitor on loopback: real validation, scripted failures, no scoring."""

import io
import json
import socket
import threading
import time
import zlib
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa

from cautious_monitor.records import Expected, validate_labels, validate_records
from cautious_monitor.scoring.bundle_archive import to_archive
from cautious_monitor.serving.replies.local_copy import CopyReply

ARROW = "application/vnd.apache.arrow.stream"
EXPECTED = Expected(dimension=2, class_count=2, class_names=("cat", "dog"))
HANG_UP = "hang up"


@dataclass
class Request:
    path: str
    headers: dict
    rows: list
    at: float
    answered: bool = False


class Stub(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.script = deque()
        """What the next requests get in place of results: HANG_UP, or (status, headers)."""
        self.max_rows = 100_000
        self.status = {"bundle": {}}
        """None refuses to give it, as to a token that may only log."""
        self.open = threading.Event()
        self.open.set()
        self.expected = EXPECTED
        self.files = {}
        """By route, what a local client fetches. With none, it is as release 1.0 was."""
        self.fetches = []
        """The route and the status of each GET."""
        self.failing = None
        """A status that every request gets."""

    def offer(self, bundle, table=None):
        """For local clients to copy."""
        self.expected = bundle.expected
        self.files = {"copy": CopyReply.of(bundle, table).to_json(), "bundle": to_archive(bundle)}

    def taken(self, route="predictions"):
        done = [r for r in self.requests if r.answered and r.path.endswith(route)]
        return [row for request in done for row in request.rows]

    def handle_error(self, request, client_address):
        """A client that has timed out leaves a broken pipe."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        stub, route = self.server, self.path.partition("?")[0].rpartition("/")[2]
        status, body = 200 if stub.status else 403, json.dumps(stub.status).encode()
        if route in ("copy", "bundle"):
            body = stub.files.get(route, b"")
            status = 200 if body else 404
        etag = f'"{zlib.crc32(body)}"'
        if self.headers["If-None-Match"] == etag:
            status, body = 304, b""
        status = stub.failing or status
        stub.fetches.append((route, status))
        self.reply(status, body, {"ETag": etag})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        is_arrow = self.headers["Content-Type"] == ARROW
        rows = pa.ipc.open_stream(body).read_all() if is_arrow else body.splitlines()
        rows = rows if is_arrow else [json.loads(line) for line in rows]
        dicts = rows.to_pylist() if is_arrow else rows
        request = Request(self.path, dict(self.headers), dicts, time.monotonic())
        self.server.requests.append(request)
        self.server.open.wait()
        if self.server.failing:
            self.reply(self.server.failing, b'{"error": "failing"}', {})
        elif self.server.script:
            step = self.server.script.popleft()
            if step == HANG_UP:
                self.close_connection = True
                return
            self.reply(step[0], b'{"error": "scripted"}', step[1])
        elif len(rows) > self.server.max_rows:
            self.reply(413, b'{"error": "too large"}', {})
        else:
            request.answered = True
            self.answer(rows, dicts, is_arrow)

    def answer(self, rows, dicts, is_arrow):
        if self.path.endswith("labels"):
            usable, refusals = validate_labels(rows, EXPECTED.class_names, 2)
        else:
            usable, refusals = validate_records(rows, self.server.expected)
        errors = {refusal.position: refusal.message for refusal in refusals}
        results = [{"id": row["id"], "error": errors.get(n)} for n, row in enumerate(dicts)]
        status = 200 if len(usable) else 422
        if not is_arrow:
            return self.reply(status, json.dumps({"results": results}).encode(), {})
        table, sink = pa.Table.from_pylist(results), io.BytesIO()
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
        return self.reply(status, sink.getvalue(), {"Content-Type": ARROW})

    def reply(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def running_stub():
    with Stub() as stub:
        threading.Thread(target=stub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield stub
        finally:
            stub.open.set()
            stub.shutdown()


@contextmanager
def refusing_url():
    """A port that is ours, so nobody else's server can be on it, and that nothing listens on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
