"""Finds an installed server, and runs it for the length of a `with` block."""

import re
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from cautious_monitor.errors import DeploymentError

_START_SECONDS = 120
_STOP_SECONDS = 10


def program(*names: str, hint: str) -> str:
    for name in names:
        if path := shutil.which(name):
            return path
    raise DeploymentError(f"{names[0]} is not on the PATH; {hint}")


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        listeners = [
            held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]


def answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success
    return False


@contextmanager
def running(
    command: Sequence[str],
    address: str,
    log: Path,
    is_ready: Callable[[], bool],
    env: Mapping[str, str] | None = None,
) -> Iterator[None]:
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=env) as process,
    ):
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not is_ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    errors = re.findall(r"(?i)^.*level=error.*$", log.read_text(), re.MULTILINE)
                    cause = errors[-1] if errors else log.read_text()[-300:]
                    raise DeploymentError(f"{command[0]} did not start on {address}: {cause}")
                time.sleep(0.1)
            yield
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
            process.kill()
