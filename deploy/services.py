"""Runs the installed Prometheus and Alertmanager on loopback, from the shipped configuration."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import yaml

from deploy.programs import answers, program, running

SHIPPED = Path(__file__).parent
_WAITS = {"scrape_interval", "evaluation_interval", "for", "group_wait", "group_interval"}
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_SHORTEST_WAIT_SECONDS = 1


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


@contextmanager
def prometheus(folder: Path, wiring: Wiring) -> Iterator[str]:
    """Yields its URL once it is ready. `folder` gets its configuration, data and log."""
    config = _shipped("prometheus/prometheus.yml", wiring)
    (job,), (manager,) = config["scrape_configs"], config["alerting"]["alertmanagers"]
    job["static_configs"] = [{"targets": [httpx.URL(wiring.monitor_url).netloc.decode()]}]
    job["authorization"]["credentials_file"] = _write(folder / "token", wiring.token)
    manager["static_configs"] = [{"targets": [f"127.0.0.1:{wiring.alertmanager_port}"]}]
    _write(folder / "rules.yml", yaml.safe_dump(_shipped("prometheus/rules.yml", wiring)))
    hint = "on Debian: apt install prometheus"
    command = [program("prometheus", hint=hint), f"--storage.tsdb.path={folder / 'data'}"]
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
    hint = "on Debian: apt install prometheus-alertmanager"
    command = [
        program("prometheus-alertmanager", "alertmanager", hint=hint),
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

    def is_ready() -> bool:
        # The log is read too, since what answers on a taken port is somebody else's.
        return "Listening on" in log.read_text() and answers(f"http://{address}/-/ready")

    with running([*command, *flags], address, log, is_ready):
        yield f"http://{address}"
