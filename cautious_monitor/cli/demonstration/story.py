"""What happens to the demo's traffic, and what the monitor must make of it."""

import itertools
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from cautious_monitor.arrays import Bools
from cautious_monitor.cli.demonstration.model import NAME, DemoModel
from cautious_monitor.cli.demonstration.pictures import KNOWN_DIGITS, Pictures
from cautious_monitor.cli.demonstration.screen import Screen
from cautious_monitor.client.sending import Sender
from cautious_monitor.errors import DeploymentError

AUDIT_RATE = 0.25
"""Far above the default, so that seconds of traffic settle the budget."""
_BATCH = 40
_BEAT_SECONDS = 0.3
_ACT_BEATS = 20
_PATIENCE_BEATS = 300
_LABELLED_SCANS = 360


class InterruptedStoryError(Exception):
    """The monitor is stopping."""


class Story:
    """Raises DeploymentError where the monitor does not do what it should."""

    def __init__(
        self, model: DemoModel, monitor: Sender, screen: Screen, stopping: threading.Event
    ) -> None:
        self._model = model
        self._monitor = monitor
        self._screen = screen
        self._stopping = stopping
        self._rng = np.random.default_rng(1)
        self._numbers, self._turns = itertools.count(), itertools.count()
        self._status: dict[str, Any] = {}
        self._has_fired = False
        self._junk = model.junk.through_a_worn_scanner()
        scans = model.clean.through_a_worn_scanner()
        self._first_scans = scans.take(np.arange(len(scans)) < _LABELLED_SCANS)
        self._later_scans = scans.take(np.arange(len(scans)) >= _LABELLED_SCANS)

    def tell(self) -> None:
        self._act(f"1. Healthy: the digits 0 to 6 arrive. Up to {AUDIT_RATE:.0%} are audited.")
        self._sum_up(self._stream([self._model.clean], until=self._holds))
        self._expect(self._holds() and not self._has_fired, "The alert is quiet.")

        self._act("2. Drift: a worn scanner leaves streaks on every digit.")
        self._sum_up(sent := self._stream([self._first_scans], until=self._is_waiting))
        self._expect(self._fires("ood"), "The alert fires.")
        self._diagnose("novel")
        self._expect(self._is_waiting(), "A refit waits: only labels tell drift from junk.")

        self._act("3. Labels: the people who reviewed the streaked digits send their answers.")
        self._label(sent, sent["action"].to_numpy() == "review")
        self._stream([self._first_scans], beats=1, until=self._has_refitted)
        refit = self._status["refit"]
        self._expect(refit["state"] == "promoted", f"The refit is promoted: {refit['reason']}.")

        self._act("4. Healthy again, on streaked digits that the refit never saw.")
        self._has_fired = False
        self._sum_up(self._stream([self._later_scans], until=self._holds))
        self._expect(self._holds() and not self._has_fired, "The alert is quiet.")

        self._act("5. Junk: half of the images are now the digits 7 to 9, or bits of photos.")
        self._sum_up(sent := self._stream([self._later_scans, self._junk], until=self._is_tight))
        self._expect(self._is_tight(), "The alert fires, and the threshold has tightened itself.")
        self._diagnose("novel")
        of_junk = ~np.isin(sent["label"], np.arange(KNOWN_DIGITS))
        flagged = (sent["ood_probability"].to_numpy()[of_junk] > 0).mean()
        self._expect(flagged > 0.5, f"After the refit, {flagged:.0%} of the junk is still flagged.")

        self._act("6. The junk stops.")
        self._sum_up(self._stream([self._later_scans], until=self._has_recovered))
        self._expect(self._has_recovered(), "The threshold has relaxed, and no alert is left.")

    def carry_on(self) -> None:
        """Healthy traffic, for as long as the monitor runs."""
        while True:
            self._stream([self._later_scans])

    def _stream(
        self,
        pools: list[Pictures],
        beats: int = _ACT_BEATS,
        until: Callable[[], bool] = lambda: True,
    ) -> pa.Table:
        """Sends a batch each beat, and answers its audits. Returns all the results."""
        sent = []
        for beat in range(_PATIENCE_BEATS):
            if beat >= beats and until():
                break
            next_beat = time.monotonic() + _BEAT_SECONDS
            sent.append(self._send(self._draw(pools)))
            self._label(sent[-1], sent[-1]["audit"].to_numpy())
            self._status = self._monitor.ask("GET")
            self._has_fired |= self._is_firing()
            self._screen.show(self._status)
            if self._stopping.wait(next_beat - time.monotonic()):
                raise InterruptedStoryError
        return pa.concat_tables(sent)

    def _send(self, shown: Pictures) -> pa.Table:
        """The results, with each record's `id` and true `label`."""
        ids = [f"{NAME}-{next(self._numbers)}" for _ in range(len(shown))]
        rows = self._model.rows(shown).add_column(0, "id", [ids])
        results = self._monitor.send("predictions", rows)
        return results.append_column("id", [ids]).append_column("label", [shown.labels])

    def _label(self, sent: pa.Table, chosen: Bools) -> None:
        if chosen.any():
            self._monitor.send("labels", sent.filter(chosen).select(["id", "label"]))

    def _sum_up(self, sent: pa.Table) -> None:
        """The demo knows every label, so it can say what the monitor could only sample."""
        accepted = sent["action"].to_numpy() == "accept"
        wrong = sent["prediction"].to_numpy() != sent["label"].to_numpy()
        self._screen.sum_up(self._status, accepted.mean())
        truth = (
            f"   In truth, the model got {wrong.mean():.1%} of these {len(sent):,} records wrong"
        )
        if accepted.any():
            truth += f", and {wrong[accepted].mean():.1%} of the {accepted.sum():,} accepted"
        self._screen.say(f"{truth}.", "dim")

    def _draw(self, pools: list[Pictures]) -> Pictures:
        """Goes round each pool, since a picture that comes back soon is taken for a stuck input."""
        rows = [next(self._turns) for _ in range(_BATCH // len(pools))]
        drawn = [pool.take(np.mod(rows, len(pool))) for pool in pools]
        return Pictures.concatenate(drawn).take(self._rng.permutation(_BATCH))

    def _is_firing(self) -> bool:
        return any(map(self._fires, self._status["drift"]))

    def _holds(self) -> bool:
        return bool(self._status["budget"]["state"] == "holds")

    def _has_recovered(self) -> bool:
        return self._holds() and not self._is_firing() and not self._status["budget"]["tightened"]

    def _is_tight(self) -> bool:
        return self._fires("ood") and self._status["budget"]["tightened"]

    def _fires(self, test: str) -> bool:
        return bool(self._status["drift"][test]["state"] == "firing")

    def _is_waiting(self) -> bool:
        return bool(self._status["refit"]["state"] == "waiting_for_labels")

    def _has_refitted(self) -> bool:
        return self._status["refit"]["state"] in ("promoted", "rejected", "failed")

    def _act(self, title: str) -> None:
        self._screen.say(f"\n{title}", "bold")

    def _diagnose(self, cause: str) -> None:
        diagnosis = self._status["diagnosis"]
        if diagnosis["cause"] != cause:
            raise DeploymentError(f"the demo expected the cause {cause}: {diagnosis['summary']}")
        self._screen.say(f"   Diagnosis: {diagnosis['summary']}", "yellow")

    def _expect(self, holds: bool, claim: str) -> None:
        if not holds:
            raise DeploymentError(f"the demo expected, and did not see: {claim}")
        self._screen.say(f"   {claim}", "green")
