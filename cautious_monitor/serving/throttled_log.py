"""Warnings about a model's input, which could otherwise flood the log."""

import logging
import time

from cautious_monitor.errors import MonitorError

_QUIET_SECONDS = 60

log = logging.getLogger(__name__)


class ThrottledLog:
    """Logs each kind of trouble at most once a minute. The metrics count every case."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._quiet_until: dict[str, float] = {}

    def add(self, kind: str, detail: object) -> None:
        if (now := time.monotonic()) >= self._quiet_until.get(kind, now):
            self._quiet_until[kind] = now + _QUIET_SECONDS
            unforeseen = isinstance(detail, Exception) and not isinstance(detail, MonitorError)
            line = " ".join(str(detail).split())
            log.warning("%r: %s: %s", self._model, kind, line, exc_info=unforeseen)
