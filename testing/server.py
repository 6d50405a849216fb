"""A real `serve` process on loopback, for tests and benchmarks."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import httpx
import psutil
import pyarrow as pa
from prometheus_client.parser import text_string_to_metric_families

from cautious_monitor.formats.bodies import ARROW, encode_arrow
from testing.command import COMMAND
from testing.slow import require_mark

BACKENDS = {"ray": COMMAND, "local": [sys.executable, "-m", "testing.local_serve"]}


def eventually(condition, seconds=60, pause=0.1):
    """Waits until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(pause)
    return value


class Server:
    """Use it in a `with` block. `folder` gets the state, the config file and the output."""

    def __init__(self, folder, *arguments, config="", env=None, port=0, backend="ray"):
        require_mark("a server")
        self.command = BACKENDS[backend]
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "monitor.toml").write_text(config)
        self.state = self.folder / "state"
        self.arguments = [
            *arguments,
            "--state",
            self.state,
            "--config",
            self.folder / "monitor.toml",
        ]
        self.env = os.environ | (env or {})
        self.port = port
        self._descendants = set()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            self.process.kill()
            for process in self._descendants:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def start(self):
        """Starts it, or after a stop starts it again on the same port and state."""
        with (self.folder / "output.txt").open("w") as output:
            self.process = subprocess.Popen(
                [*self.command, "serve", *map(str, self.arguments), "--port", str(self.port)],
                stdout=output,
                stderr=subprocess.STDOUT,
                env=self.env,
                start_new_session=True,
            )
        self.url = eventually(self._announced_url, seconds=240, pause=0.05)
        self.port = httpx.URL(self.url).port
        token = self.env.get("CAUTIOUS_MONITOR_TOKEN")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=200, trust_env=False)

    def stop(self, with_signal=signal.SIGTERM):
        """Signals the server alone, and returns its exit code."""
        if self.process.poll() is None:
            self.descendants()
            self.process.send_signal(with_signal)
        return self.process.wait(120)

    def descendants(self):
        found = psutil.Process(self.process.pid).children(recursive=True)
        self._descendants.update(found)
        return found

    @property
    def output(self):
        return (self.folder / "output.txt").read_text()

    def post(self, model, route, rows):
        """Sends a table as Arrow, and anything else as JSON."""
        path = f"/v1/models/{quote(model, safe='')}/{route}"
        if isinstance(rows, pa.Table):
            return self.http.post(path, content=encode_arrow(rows), headers={"content-type": ARROW})
        return self.http.post(path, json=rows)

    def results(self, model, route, rows):
        """The reply's results as dicts. It must be a 200."""
        reply = self.post(model, route, rows)
        assert reply.status_code == 200, reply.content[:500]
        if isinstance(rows, pa.Table):
            return pa.ipc.open_stream(reply.content).read_all().to_pylist()
        return reply.json()["results"]

    def status(self, model):
        return self.http.get(f"/v1/models/{quote(model, safe='')}").raise_for_status().json()

    def metric(self, name, model, **labels):
        """The value of one series, after a fresh snapshot; None if it is not exported."""
        self.status(model)
        for family in text_string_to_metric_families(self.http.get("/metrics").text):
            for sample in family.samples:
                wanted = sample.name == f"cautious_monitor_{name}"
                if wanted and sample.labels == {"model": model, **labels}:
                    return sample.value
        return None

    def _announced_url(self):
        assert self.process.poll() is None, self.output
        match = re.search(r"^Serving .* at (http://\S+)$", self.output, re.MULTILINE | re.DOTALL)
        return match and match[1]
