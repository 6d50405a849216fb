"""Decides which records the drift tests may count: live ones, and each input once."""

from typing import TypedDict

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.drift.protocol import Context
from cautious_monitor.drift.repeats import Repeats
from cautious_monitor.drift.sketch import Sketch
from cautious_monitor.drift.verdict import Skipped
from cautious_monitor.windows.counted import Screened


class StoredScreen(TypedDict):
    newest: list[float]
    skipped: str | None


class Screen:
    def __init__(self, sketch: Sketch, context: Context, stored: StoredScreen | None) -> None:
        self._window_seconds = context.window_seconds
        self._live_seconds = max(context.settings.live_seconds, context.window_seconds)
        self._repeats = Repeats(sketch, context.table)
        self._newest: Floats = np.array(stored["newest"] if stored else [], float)
        """By slot, the latest time of a live record."""
        self.skipped = Skipped(stored["skipped"]) if stored and stored["skipped"] else None
        """Why the latest batch held no evidence, if it held none."""

    def apply(self, embeddings: Floats, times: Floats, slots: Ints, now: float) -> Screened:
        live = self._live(times, slots, now)
        copies, run = np.ones((2, len(times)), int)
        if live.all():
            copies, run = self._repeats.count(embeddings, slots)
        elif live.any():
            copies[live], run[live] = self._repeats.count(embeddings[live], slots[live])
        screened = Screened(live, copies, run)
        reason = Skipped.REPEATED if live.any() else Skipped.LATE
        self.skipped = None if screened.fresh.any() else reason
        return screened

    def rewind(self, now: float) -> None:
        self._newest = np.minimum(self._newest, now)

    def stored(self) -> StoredScreen:
        return {"newest": self._newest.tolist(), "skipped": self.skipped}

    def _live(self, times: Floats, slots: Ints, now: float) -> Bools:
        """A sender that lags is still live. A backfill lies behind what its segment has sent."""
        if (missing := int(slots.max()) + 1 - len(self._newest)) > 0:
            self._newest = np.append(self._newest, np.full(missing, now - self._live_seconds))
        young = times > now - self._live_seconds
        live: Bools = young & (times > self._newest[slots] - self._window_seconds)
        np.maximum.at(self._newest, slots[live], times[live])
        return live
