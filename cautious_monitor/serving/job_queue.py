"""Jobs that requests ask for: a few at a time, behind a bounded queue."""

import asyncio
from collections.abc import Callable

from cautious_monitor.errors import OverloadedError
from cautious_monitor.serving.backend import Jobs, Result

_MAX_WAITING = 32


class JobQueue:
    def __init__(self, jobs: Jobs, kind: str, at_once: int) -> None:
        self._jobs = jobs
        self._kind = kind
        self._running = asyncio.Semaphore(at_once)
        self._asked = 0

    async def run(
        self, seconds: float, function: Callable[..., Result], *arguments: object
    ) -> Result:
        if self._asked >= _MAX_WAITING:
            raise OverloadedError(f"{_MAX_WAITING} {self._kind} are waiting already")
        self._asked += 1
        try:
            async with self._running:
                return await self._jobs.run(seconds, function, *arguments)
        finally:
            self._asked -= 1
