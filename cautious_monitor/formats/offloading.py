"""Keeps long decoding and encoding off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from cautious_monitor.errors import TooLargeError
from cautious_monitor.formats.json_text import parsed_bytes

LARGE_BYTES = 4 << 20
"""Work that builds more than this takes over ten milliseconds or so."""

# One, since each more would take the GIL from the loop, and hold another body's objects.
_THREAD = ThreadPoolExecutor(1, "large-bodies")

Result = TypeVar("Result")


def is_large(*texts: bytes) -> bool:
    return sum(map(parsed_bytes, texts)) > LARGE_BYTES


async def off_loop(work: Callable[..., Result], *arguments: object) -> Result:
    """The work must go in short steps, or release the GIL: a thread alone frees nothing."""
    return await asyncio.get_running_loop().run_in_executor(_THREAD, work, *arguments)


async def off_loop_if(wanted: bool, work: Callable[..., Result], *arguments: object) -> Result:
    return await off_loop(work, *arguments) if wanted else work(*arguments)


async def expanded(expand: Callable[[int], Result], quick_bytes: int, max_bytes: int) -> Result:
    """Only expanding a body tells its size, so `expand` is first tried here, with a lower limit."""
    with suppress(TooLargeError):
        return expand(min(quick_bytes, max_bytes))
    return await off_loop(expand, max_bytes)
