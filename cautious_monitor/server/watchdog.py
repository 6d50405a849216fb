"""Ends `serve` in bounded time, after a signal or the loss of its back end, whatever is stuck."""

import logging
import os
import select
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from cautious_monitor.errors import DeploymentError, RetryLaterError

CHECK_SECONDS = 1.0
STOP_SECONDS = 26.0
"""Kubernetes kills a pod 30 s after SIGTERM."""
LOST_STOP_SECONDS = 4.0
# Counted in checks and not by the clock, so that a pause of this process is not held against Ray.
_MISSES_TO_REPORT = 2
_MISSES_TO_GIVE_UP = 10
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

log = logging.getLogger(__name__)


class Watchdog:
    """It has a thread of its own, since the event loop may be stuck inside a call to Ray.

    The thread lasts until the process ends, because Python's own exit waits for stuck threads too.
    """

    def __init__(self) -> None:
        self.loss: DeploymentError | None = None
        """Why the back end was given up."""
        self.is_counting_down = False
        """Whether the server should stop."""
        self._check: Callable[[], None] = lambda: None
        self._misses = 0
        self._started: list[psutil.Process] = []
        self._signals, self._signals_in = os.pipe()
        os.set_blocking(self._signals_in, False)
        self.hear_signals()
        threading.Thread(target=self._run, name="watchdog", daemon=True).start()

    @property
    def backend_answers(self) -> bool:
        return self.loss is None and self._misses < _MISSES_TO_REPORT

    def hear_signals(self) -> None:
        """Call it again once an event loop runs, which takes this hook for itself.

        A handler would not do: it runs only when the main thread is back in Python.
        """
        signal.set_wakeup_fd(self._signals_in, warn_on_full_buffer=False)

    def watch(self, check: Callable[[], None]) -> None:
        """`check` is a back end's."""
        self._check = check
        self._started = _descendants()  # a process whose parent dies is no longer among them

    def count_down(self) -> None:
        """Begins a stop, as a signal does."""
        os.write(self._signals_in, bytes([signal.SIGTERM]))

    def _run(self) -> None:
        while self.loss is None and not self._is_stop_asked():
            self._check_backend()
        self.is_counting_down = True
        time.sleep(LOST_STOP_SECONDS if self.loss else STOP_SECONDS)
        if self.loss:
            _exit_at_once(str(self.loss), self._started)
        _exit_at_once(
            f"serve did not stop within {STOP_SECONDS:g} s, and was ended by force", self._started
        )

    def _is_stop_asked(self) -> bool:
        """Waits until the next check is due."""
        poll = select.poll()
        poll.register(self._signals, select.POLLIN)
        heard = os.read(self._signals, 64) if poll.poll(1000 * CHECK_SECONDS) else b""
        return any(number in STOP_SIGNALS for number in heard)

    def _check_backend(self) -> None:
        try:
            self._check()
            self._misses = 0
        except RetryLaterError as error:
            self._misses += 1
            if self._misses == _MISSES_TO_REPORT:
                log.warning("%s", error)
            if self._misses == _MISSES_TO_GIVE_UP:
                self._give_up(error)
        except DeploymentError as error:
            self._give_up(error)
        except Exception:
            log.exception("a check of the back end failed")

    def _give_up(self, cause: Exception) -> None:
        self.loss = DeploymentError(f"{cause}; start serve again, and nothing is lost")


def _descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def _exit_at_once(reason: str, started: list[psutil.Process]) -> None:
    """As safe as a kill: all that was acknowledged is on the disk."""
    # From another thread, since a log that nobody reads may be what is stuck.
    saying = threading.Thread(target=log.error, args=("%s", reason), daemon=True)
    saying.start()
    saying.join(0.5)
    try:
        for process in (*_descendants(), *started):
            with suppress(psutil.Error):
                process.kill()
    finally:
        os._exit(1)
