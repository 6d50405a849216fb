"""Logs the steps of the wall clock. `ModelClock` is what survives them."""

import logging
import time
from collections.abc import Callable

from cautious_monitor.aggregation.clock import BACK_STEP_SECONDS, JUMP_SECONDS
from cautious_monitor.drift.verdict import duration

Clock = Callable[[], float]

log = logging.getLogger(__name__)
# A caller's own clock may follow the times of a file, and rightly skip hours.
_OWN_CLOCK_JUMP_SECONDS = 86400


class WatchedClock:
    def __init__(self, clock: Clock, model: str) -> None:
        self._clock, self._model = clock, model
        self._jump_seconds = JUMP_SECONDS if clock is time.time else _OWN_CLOCK_JUMP_SECONDS
        self._last = clock(), time.monotonic()

    def __call__(self) -> float:
        (before, steady_before), (now, steady) = self._last, (self._clock(), time.monotonic())
        self._last = now, steady
        if now < before - BACK_STEP_SECONDS:
            self._log(f"stepped back by {duration(before - now)}; nothing is lost")
        elif (jump := now - before - (steady - steady_before)) > self._jump_seconds:
            self._log(f"jumped ahead by {duration(jump)}; if it is soon set back, nothing is lost")
        return now

    def _log(self, what: str) -> None:
        log.warning("%s: the clock %s", self._model, what)
