"""The wall clock stamps what happens, and may step. How long things take is read from another."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from cautious_monitor.aggregation.clock import BACK_STEP_SECONDS, JUMP_SECONDS
from cautious_monitor.drift.verdict import duration

Clock = Callable[[], float]

_MIN_STEP_SECONDS = 2
_STARTED = time.time() - time.monotonic()
# A caller's own clock may follow the times of a file, and rightly skip hours.
_OWN_CLOCK_JUMP_SECONDS = 86400

log = logging.getLogger(__name__)


def steady_time() -> float:
    """Seconds since 1970, had the wall clock never been set since this process started."""
    return _STARTED + time.monotonic()


@asynccontextmanager
async def running_timeout(seconds: float) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, but a pause of this process counts as one second at most.

    What it waits for was probably paused too, and must not be taken for hung.
    """
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def count_down(left: float) -> None:
        nonlocal timer
        if left > 0:
            timer = loop.call_later(min(left, 1), count_down, left - 1)
        else:
            timeout.reschedule(0)

    async with asyncio.timeout(None) as timeout:
        timer = loop.call_later(min(seconds, 1), count_down, seconds - 1)
        try:
            yield
        finally:
            timer.cancel()


class Steps:
    """Finds the wall clock's steps, by comparing it with a steady one."""

    def __init__(self, wall: Clock, steady: Clock) -> None:
        self._wall = wall
        self._steady = steady
        self._offset = wall() - steady()

    def take(self) -> float:
        """How many seconds it has stepped ahead since the last step that was taken, or 0."""
        step = self._wall() - self._steady() - self._offset
        if abs(step) < _MIN_STEP_SECONDS:
            return 0
        self._offset += step
        return step


class WatchedClock:
    """Logs the steps of a wall clock. `ModelClock` is what survives them."""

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
