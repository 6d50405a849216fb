"""Runs steps in processes of their own, so that a crash costs one step and frees the card."""

import multiprocessing
import signal
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from cautious_monitor.errors import DeploymentError

Result = TypeVar("Result")

SPAWNING = multiprocessing.get_context("spawn")
"""Neither CUDA nor torch's threads survive a fork."""


def in_processes(job: Callable[[], Result], limit_seconds: float, count: int = 1) -> list[Result]:
    """Runs `count` copies at once. None of the processes outlives the call."""
    strangers = set(multiprocessing.active_children())
    # Ctrl-C reaches them too, and is this process's to handle.
    ignoring = signal.SIGINT, signal.SIG_IGN
    with ProcessPoolExecutor(count, SPAWNING, signal.signal, ignoring) as pool:
        try:
            futures = [pool.submit(job) for _ in range(count)]
            return [future.result(limit_seconds) for future in futures]
        except BrokenProcessPool:
            raise DeploymentError("its process crashed, or was killed for its memory") from None
        except TimeoutError:
            raise DeploymentError(f"it had not ended after {limit_seconds:.0f} s") from None
        finally:
            for process in set(multiprocessing.active_children()) - strangers:
                process.kill()
