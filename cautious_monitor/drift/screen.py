"""Decides which records the drift tests may count: live ones, and each input once."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.drift.protocol import Context
from cautious_monitor.drift.repeats import Repeats
from cautious_monitor.drift.sketch import Sketch
from cautious_monitor.scoring.scored import Sketches
from cautious_monitor.windows.counted import Screened

# The shares of skipped records are means over about 200 records.
_MEMORY = 0.995
_MOST = 0.5
# A backfill of young records is soon over, so one that goes on is a sender that lags.
_WINDOWS_OF_LAG = 3


class StoredScreen(TypedDict):
    newest: list[float]
    shares: list[float]
    behind_since: float | None
    lagging: bool


@dataclass(frozen=True)
class Skipped:
    """Why most of the latest records were no evidence, if that is so."""

    late: bool = False
    repeated: bool = False
    lagging: bool = False
    """For a long while they have lain behind a few prompter records, and no test sees them."""


class Screen:
    def __init__(self, sketch: Sketch, context: Context, stored: StoredScreen | None) -> None:
        self._window_seconds = context.window_seconds
        self._live_seconds = max(context.settings.live_seconds, context.window_seconds)
        self._repeats = Repeats(sketch, context.table)
        self._newest: Floats = np.array(stored["newest"] if stored else [], float)
        """By slot, the latest time of a live record."""
        self._shares: Floats = np.array(stored["shares"] if stored else [0, 0, 0, 0], float)
        """The weight of all records, and of those that were late, repeated and behind."""
        self._behind_since = stored["behind_since"] if stored else None
        self._lagging = stored["lagging"] if stored else False

    @property
    def skipped(self) -> Skipped:
        late, repeated, _ = (self._shares[1:] > _MOST * self._shares[0]).tolist()
        return Skipped(late, repeated, self._lagging)

    def apply(
        self, embeddings: Floats, times: Floats, slots: Ints, now: float, sketches: Sketches | None
    ) -> Screened:
        """A sender that lags is still live. A backfill lies behind what has already been sent."""
        if (missing := int(slots.max()) + 1 - len(self._newest)) > 0:
            self._newest = np.append(self._newest, np.full(missing, now - self._live_seconds))
        young = times > now - self._live_seconds
        live = young & (times > self._newest.max() - self._window_seconds)
        in_segment = young & (times > self._newest[slots] - self._window_seconds)
        np.maximum.at(self._newest, slots[in_segment], times[in_segment])

        if in_segment.all():
            copies, run = self._repeats.count(embeddings, slots, sketches)
        else:
            copies, run = np.ones((2, len(times)), int)
            if len(rows := np.flatnonzero(in_segment)):
                copies[rows], run[rows] = self._repeats.count(embeddings[rows], slots[rows])
        screened = Screened(live, in_segment, copies, run)
        self._note_skipped(~live, screened.repeated, young & ~in_segment, now)
        return screened

    def rewind(self, now: float) -> None:
        self._newest = np.minimum(self._newest, now)
        self._behind_since = self._behind_since and min(self._behind_since, now)

    def stored(self) -> StoredScreen:
        return {
            "newest": self._newest.tolist(),
            "shares": self._shares.tolist(),
            "behind_since": self._behind_since,
            "lagging": self._lagging,
        }

    def _note_skipped(self, late: Bools, repeated: Bools, behind: Bools, now: float) -> None:
        counts = np.array([len(late), *map(np.count_nonzero, (late, repeated, behind))])
        old = _MEMORY ** len(late)
        self._shares = old * self._shares + (1 - old) * counts / len(late)
        if self._shares[-1] <= _MOST * self._shares[0]:
            self._behind_since, self._lagging = None, False
        elif behind.any():
            self._behind_since = self._behind_since or now
            self._lagging = now - self._behind_since > _WINDOWS_OF_LAG * self._window_seconds
