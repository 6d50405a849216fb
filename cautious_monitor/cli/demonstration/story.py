"""What happens to the demo's traffic, and what the monitor must make of it."""

import itertools
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from cautious_monitor.arrays import Floats
from cautious_monitor.cli.demonstration.model import NAME, DemoModel
from cautious_monitor.cli.demonstration.pictures import Pictures
from cautious_monitor.cli.demonstration.screen import Screen
from cautious_monitor.client.connection import Connection
from cautious_monitor.errors import DeploymentError

_BATCH = 40
_FEW = 4
_BEAT_SECONDS = 0.3
_ACT_BEATS = 20
_PATIENCE_BEATS = 300
_LABELLED_SCANS = 360


class InterruptedStoryError(Exception):
    """The monitor is stopping."""


class Story:
    """Raises DeploymentError where the monitor does not do what it should."""

    def __init__(
        self, model: DemoModel, monitor: Connection, screen: Screen, stopping: threading.Event
    ) -> None:
        self._model = model
        self._monitor = monitor
        self._screen = screen
        self._stopping = stopping
        self._rng = np.random.default_rng(1)
        self._numbers = itertools.count()
        self._status: dict[str, Any] = {}
        self._has_fired = False
        scans = model.clean.through_a_worn_scanner()
        self._first_scans = scans.take(np.arange(len(scans)) < _LABELLED_SCANS)
        self._later_scans = scans.take(np.arange(len(scans)) >= _LABELLED_SCANS)

    def tell(self) -> None:
        clean, junk = self._model.clean, self._model.junk
        self._act("1. Healthy: the digits 0 to 6 arrive, and their labels soon after.")
        self._stream([clean], labelled=_BATCH)
        self._check(not self._has_fired, "The alert is quiet.")

        self._act("2. Junk: half of the images are now the digits 7 to 9, or bits of photos.")
        self._stream([clean, junk], labelled=_FEW, until=self._is_waiting)
        self._check(self._status["drift"]["ood"]["state"] == "firing", "The alert fires.")
        self._expect(self._is_waiting(), "A refit waits for labels: it will not learn from junk.")

        self._act("3. Drift: the junk stops, but a worn scanner leaves streaks on every digit.")
        labels = self._stream([self._first_scans], labelled=_FEW)
        self._check(self._is_firing(), "The alert stays up.")

        self._act("4. Labels: somebody vouches for the streaked digits.")
        self._monitor.send("labels", labels)
        self._stream([self._first_scans], labelled=_FEW, until=self._has_refitted)
        refit = self._status["refit"]
        self._check(refit["state"] == "promoted", f"The refit is promoted: {refit['reason']}.")

        self._act("5. Healthy again, on streaked digits that the refit never saw.")
        self._has_fired = False
        self._stream([self._later_scans], labelled=_BATCH, beats=2 * _ACT_BEATS)
        self._check(not self._has_fired, "The alert is quiet.")

        self._act("6. One batch of junk, through the same scanner: is it still flagged?")
        _, g = self._send(self._draw([junk], _BATCH).through_a_worn_scanner())
        self._expect(bool((g > 0).mean() > 0.5), f"{(g > 0).sum()} of {len(g)} are flagged.")

    def carry_on(self) -> None:
        """Healthy traffic, for as long as the monitor runs."""
        while True:
            self._stream([self._later_scans], labelled=_BATCH)

    def _stream(
        self,
        pools: list[Pictures],
        labelled: int,
        beats: int = _ACT_BEATS,
        until: Callable[[], bool] = lambda: True,
    ) -> pa.Table:
        """Sends a batch each beat, and the labels of so many of it. Returns all the labels."""
        labels = []
        for beat in range(_PATIENCE_BEATS):
            if beat >= beats and until():
                break
            next_beat = time.monotonic() + _BEAT_SECONDS
            labels.append(self._send(self._draw(pools, _BATCH))[0])
            self._monitor.send("labels", labels[-1][:labelled])
            self._status = self._monitor.ask("GET")
            self._has_fired |= self._is_firing()
            self._screen.show(self._status)
            if self._stopping.wait(next_beat - time.monotonic()):
                raise InterruptedStoryError
        return pa.concat_tables(labels)

    def _send(self, shown: Pictures) -> tuple[pa.Table, Floats]:
        """The records' labels, and their g."""
        ids = [f"{NAME}-{next(self._numbers)}" for _ in range(len(shown))]
        results = self._monitor.send(
            "predictions", self._model.rows(shown).add_column(0, "id", [ids])
        )
        return pa.table({"id": ids, "label": shown.labels}), results["ood_probability"].to_numpy()

    def _draw(self, pools: list[Pictures], count: int) -> Pictures:
        each = count // len(pools)
        drawn = [pool.take(self._rng.choice(len(pool), each, replace=False)) for pool in pools]
        return Pictures.concatenate(drawn).take(self._rng.permutation(count))

    def _is_firing(self) -> bool:
        return any(verdict["state"] == "firing" for verdict in self._status["drift"].values())

    def _is_waiting(self) -> bool:
        return bool(self._status["refit"]["state"] == "waiting_for_labels")

    def _has_refitted(self) -> bool:
        return self._status["refit"]["state"] in ("promoted", "rejected", "failed")

    def _act(self, title: str) -> None:
        self._screen.say(f"\n{title}", "bold")

    def _check(self, holds: bool, claim: str) -> None:
        self._screen.sum_up()
        self._expect(holds, claim)

    def _expect(self, holds: bool, claim: str) -> None:
        if not holds:
            raise DeploymentError(f"the demo expected, and did not see: {claim}")
        self._screen.say(f"   {claim}", "green")
