"""Runs the installed Prometheus and Alertmanager on loopback, from the shipped configuration."""

import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import yaml

from cautious_monitor.errors import DeploymentError

SHIPPED = Path(__file__).parent
_WAITS = {"scrape_interval", "evaluation_interval", "for", "group_wait", "group_interval"}
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_SHORTEST_WAIT_SECONDS = 1
_START_SECONDS = 120


@dataclass(frozen=True)
class Wiring:
    """What differs from the Compose file's network."""

    monitor_url: str
    prometheus_port: int = 9090
    alertmanager_port: int = 9093
    token: str = "unused"
    admin_token: str = "unused"
    refit_url: str | None = None
    """By default, the monitor's webhook."""
    on_call_url: str | None = None
    """A webhook for the `on-call` receiver."""
    speedup: float = 1
    """Divides each interval and `for`, down to a second."""


def program(*names: str) -> str:
    for name in names:
        if path := shutil.which(name):
            return path
    raise DeploymentError(f"{names[0]} is not on the PATH; on Debian: apt install {names[0]}")


@contextmanager
def prometheus(folder: Path, wiring: Wiring) -> Iterator[str]:
    """Yields its URL once it is ready. `folder` gets its configuration, data and log."""
    config = _shipped("prometheus/prometheus.yml", wiring)
    (job,), (manager,) = config["scrape_configs"], config["alerting"]["alertmanagers"]
    job["static_configs"] = [{"targets": [httpx.URL(wiring.monitor_url).netloc.decode()]}]
    job["authorization"]["credentials_file"] = _write(folder / "token", wiring.token)
    manager["static_configs"] = [{"targets": [f"127.0.0.1:{wiring.alertmanager_port}"]}]
    _write(folder / "rules.yml", yaml.safe_dump(_shipped("prometheus/rules.yml", wiring)))
    command = [program("prometheus"), f"--storage.tsdb.path={folder / 'data'}"]
    with _running(command, config, folder, wiring.prometheus_port) as url:
        yield url


@contextmanager
def alertmanager(folder: Path, wiring: Wiring) -> Iterator[str]:
    config = _shipped("alertmanager/alertmanager.yml", wiring)
    receivers = {receiver["name"]: receiver for receiver in config["receivers"]}
    (webhook,) = receivers["refit"]["webhook_configs"]
    webhook["url"] = wiring.refit_url or f"{wiring.monitor_url}/v1/alertmanager"
    secret = _write(folder / "admin_token", wiring.admin_token)
    webhook["http_config"]["authorization"]["credentials_file"] = secret
    if wiring.on_call_url:
        receivers["on-call"]["webhook_configs"] = [{"url": wiring.on_call_url}]
    command = [
        program("prometheus-alertmanager", "alertmanager"),
        f"--storage.path={folder / 'data'}",
        "--cluster.listen-address=",  # or it gossips on every interface
    ]
    with _running(command, config, folder, wiring.alertmanager_port) as url:
        yield url


def _shipped(name: str, wiring: Wiring) -> Any:
    return _hurried(yaml.safe_load((SHIPPED / name).read_text()), wiring.speedup)


def _hurried(config: Any, speedup: float, key: str = "") -> Any:
    if isinstance(config, dict):
        return {name: _hurried(value, speedup, name) for name, value in config.items()}
    if isinstance(config, list):
        return [_hurried(value, speedup) for value in config]
    if key in _WAITS and (match := re.fullmatch(r"(\d+)([smhd])", config)):
        seconds = int(match[1]) * _UNIT_SECONDS[match[2]] / speedup
        return f"{max(round(seconds), _SHORTEST_WAIT_SECONDS)}s"
    return config


def _write(path: Path, text: str) -> str:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.write_text(text)
    return str(path)


@contextmanager
def _running(command: Sequence[str], config: Any, folder: Path, port: int) -> Iterator[str]:
    address, log = f"127.0.0.1:{port}", folder / "log.txt"
    flags = [
        f"--config.file={_write(folder / 'config.yml', yaml.safe_dump(config))}",
        f"--web.listen-address={address}",
        f"--web.external-url=http://{address}",
    ]
    with (
        log.open("w") as output,
        subprocess.Popen([*command, *flags], stdout=output, stderr=output) as process,
    ):
        try:
            deadline = time.monotonic() + _START_SECONDS
            # The log is read too, since what answers on a taken port is somebody else's.
            while "Listening on" not in log.read_text() or not _is_ready(f"http://{address}"):
                if process.poll() is not None or time.monotonic() > deadline:
                    errors = re.findall(r"(?i)^.*level=error.*$", log.read_text(), re.MULTILINE)
                    cause = errors[-1] if errors else log.read_text()[-300:]
                    raise DeploymentError(f"{command[0]} did not start on {address}: {cause}")
                time.sleep(0.1)
            yield f"http://{address}"
        finally:
            process.terminate()


def _is_ready(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/-/ready", trust_env=False).is_success
    return False
