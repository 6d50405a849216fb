"""The wall clock stamps what happens, and may step. How long things take is read from another."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

Clock = Callable[[], float]

_MIN_STEP_SECONDS = 2
_STARTED = time.time() - time.monotonic()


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
