"""A real `serve` on loopback, at its default settings, in a process of its own."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil
import pyarrow as pa
from prometheus_client.parser import text_string_to_metric_families

from cautious_monitor.backbones.cuda import switch
from cautious_monitor.cli.gpu_check.fitted import MODEL
from cautious_monitor.errors import DeploymentError
from cautious_monitor.formats.bodies import ARROW, encode_arrow
from cautious_monitor.scoring.bundle import Bundle

COMMAND = (sys.executable, "-m", "cautious_monitor")
HOST = "127.0.0.1"
PREDICTIONS = f"/v1/models/{MODEL}/predictions"
REPLY_SECONDS = 200
_START_SECONDS, _STOP_SECONDS = 300, 35
_LOG_LINES = 20


@dataclass(frozen=True)
class Server:
    port: int
    http: httpx.Client

    def answers(self, records: pa.Table) -> pa.Table:
        headers = {"Content-Type": ARROW}
        reply = self.http.post(PREDICTIONS, content=encode_arrow(records), headers=headers)
        if reply.headers.get("Content-Type") != ARROW:
            raise DeploymentError(f"the server answered {reply.status_code}: {reply.text}")
        return pa.ipc.open_stream(reply.content).read_all()

    def status(self) -> Any:
        return self.http.get(f"/v1/models/{MODEL}").raise_for_status().json()

    def counters(self, name: str, label: str) -> dict[str, float]:
        """A metric's values, by one of its labels."""
        metrics = self.http.get("/metrics").raise_for_status().text
        return {
            sample.labels[label]: sample.value
            for family in text_string_to_metric_families(metrics)
            for sample in family.samples
            if sample.name == f"cautious_monitor_{name}"
        }


@contextmanager
def serving(bundle: Bundle, folder: Path, device: str) -> Iterator[Server]:
    bundle.save(folder / "bundle")
    log = folder / "serve.log"
    options = ["--host", HOST, "--port", "0", "--state", str(folder / "state")]
    with log.open("w") as output:
        process = subprocess.Popen(
            [*COMMAND, "serve", str(folder / "bundle"), *options],
            stdout=output,
            stderr=subprocess.STDOUT,
            env=_environment(device),
            start_new_session=True,  # Ctrl-C then stops it only through us, and so only once
        )
    try:
        port = _announced_port(process, log)
        url = f"http://{HOST}:{port}"
        with httpx.Client(base_url=url, timeout=REPLY_SECONDS, trust_env=False) as http:
            yield Server(port, http)
    finally:
        _stop(process)
        for line in log.read_text(errors="replace").splitlines()[-_LOG_LINES:]:
            if not re.search(r"^Serving | INFO ", line):
                print(f"  serve: {line}", file=sys.stderr)


def _environment(device: str) -> dict[str, str]:
    """Without the user's settings, and with no card but the one that the bare stages had."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name == switch.VARIABLE or not name.upper().startswith("CAUTIOUS_MONITOR_")
    }
    first_card = kept.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    return kept | {"CUDA_VISIBLE_DEVICES": "" if device == "cpu" else first_card}


def _announced_port(process: subprocess.Popen[bytes], log: Path) -> int:
    deadline = time.monotonic() + _START_SECONDS
    while True:
        has_ended, output = process.poll() is not None, log.read_text(errors="replace")
        if announced := re.search(r"^Serving .* at http://.*:(\d+)\n", output, re.MULTILINE):
            return int(announced[1])
        if has_ended or time.monotonic() > deadline:
            last = output.strip().rpartition("\n")[2]
            raise DeploymentError(f"serve did not start: {last or 'it gave no reason'}")
        time.sleep(0.1)


def _stop(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is not None:
        return
    descendants = psutil.Process(process.pid).children(recursive=True)
    try:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_SECONDS)
    finally:  # also on a second Ctrl-C
        process.kill()
        for descendant in descendants:
            with suppress(psutil.NoSuchProcess):
                descendant.kill()
        process.wait()
