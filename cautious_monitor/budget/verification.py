"""Whether labels of accepted records show that the budget holds."""

import math
from dataclasses import dataclass
from typing import TypedDict

from cautious_monitor.arrays import Bools
from cautious_monitor.drift.budget import corrections_of, error_sums, rarity
from cautious_monitor.drift.protocol import Context
from cautious_monitor.windows.binomial import divergence, wilson_interval
from cautious_monitor.windows.blocks import Blocks
from cautious_monitor.windows.counted import CountedLabels

# In errors at the budget's rate: how many labels are remembered, and how finely they are forgotten.
_MEMORY_ERRORS, _TEN_BLOCKS_ERRORS = 100, 20
# A likelihood ratio of 20, which keeps its meaning however often it is read.
_CONVINCING = math.log(20)
# Newer labels overrule older ones at this log-likelihood ratio. It is high, as many are tried.
_CHANGED = 7
# What is expected counts as so many errors' worth of labels, in guessing how many more are needed.
_EXPECTED_ERRORS = 3
_GAPS_UNTIL_STALE, _LEAST_GAP_RECORDS, _WINDOWS_UNTIL_STALE = 3, 500, 2


class StoredVerification(TypedDict):
    unlabelled: int
    usual_gap: float
    last_label: float


@dataclass(frozen=True)
class Measured:
    """The error among the latest labelled records that were accepted."""

    labels: int = 0
    error: float | None = None
    low: float | None = None
    high: float | None = None


class Verification:
    """Its evidence lapses when labels stop, going by the time and by the records since."""

    def __init__(
        self,
        max_error: float,
        tolerance: float,
        context: Context,
        stored: StoredVerification | None,
    ) -> None:
        self._max_error, self._context = max_error, context
        self._too_high = min(max_error * (1 + tolerance), (1 + max_error) / 2)
        self._blocks = Blocks(context.table, "budget verification", 0)
        self._unlabelled = stored["unlabelled"] if stored else 0
        """The records that have been accepted since the last label of one."""
        self._usual_gap = stored["usual_gap"] if stored else 0.0
        self._last_label = stored["last_label"] if stored else 0.0

    def add_accepted(self, count: int) -> None:
        self._unlabelled += count

    def add_labels(self, labels: CountedLabels, among: Bools, now: float) -> None:
        for serial, sums in corrections_of(labels, among):
            self._blocks.amend(serial, sums)
        if len(new := labels.take(among & ~labels.corrections)) == 0:
            return
        if self.has_lapsed(now):
            self.forget()
        # A nightly job's gap must outlast the many requests in which the job sends its labels.
        self._usual_gap = max(self._unlabelled, self._usual_gap - self._unlabelled / 4)
        self._unlabelled, self._last_label = 0, now
        needed = _TEN_BLOCKS_ERRORS / self._max_error
        self._blocks.add(error_sums(new), needed, now, int(new.serials[0]))
        self._blocks.keep(self._blocks_to_keep())

    def forget(self) -> None:
        self._blocks.keep(0)

    def rewind(self, now: float) -> None:
        self._last_label = min(self._last_label, now)

    @property
    def has_had_labels(self) -> bool:
        return self._last_label > 0

    def has_lapsed(self, now: float) -> bool:
        gap = _GAPS_UNTIL_STALE * max(self._usual_gap, _LEAST_GAP_RECORDS)
        seconds = max(_WINDOWS_UNTIL_STALE * self._context.longest_window_seconds, 2 * 86400)
        return self.has_had_labels and (self._unlabelled > gap or now - self._last_label > seconds)

    def measured(self, now: float) -> Measured:
        total = self._blocks.newest().total()
        if self.has_lapsed(now) or total[0] == 0:
            return Measured()
        labels, errors = total.tolist()
        return Measured(round(labels), errors / labels, *wilson_interval(errors / labels, labels))

    def holds(self, measured: Measured) -> bool:
        """The error is within the budget, and one beyond the tolerance is ruled out."""
        if measured.error is None or measured.error > self._max_error:
            return False
        return measured.labels * divergence(measured.error, self._too_high) >= _CONVINCING

    def labels_to_settle(self, measured: Measured, expected_error: float) -> int:
        """About how many more it would take to show either, if they are like those so far."""
        assumed, count = _EXPECTED_ERRORS / self._max_error, measured.labels
        errors = (measured.error or 0) * count + min(expected_error, self._max_error) * assumed
        if (rate := errors / (count + assumed)) <= self._max_error:
            needed = _CONVINCING / divergence(rate, self._too_high)
        else:  # unless a tighter threshold mends it first, and these labels are forgotten
            to_break = rarity(count, self._context.settings) / divergence(rate, self._max_error)
            needed = min(to_break, count + _MEMORY_ERRORS / self._max_error)
        return math.ceil(max(needed - count, 1 / self._max_error))

    def stored(self) -> StoredVerification:
        return {
            "unlabelled": self._unlabelled,
            "usual_gap": self._usual_gap,
            "last_label": self._last_label,
        }

    def _blocks_to_keep(self) -> int:
        """As many as are remembered, or only the newest if those differ clearly from the rest."""
        newest = self._blocks.newest()
        blocks = newest.reach(_MEMORY_ERRORS / self._max_error)
        totals = newest.running_totals()[:blocks].tolist()
        labels, errors = totals[-1]
        if not 0 < errors < labels:
            return blocks
        rate = errors / labels
        changes = [
            n * divergence(e / n, rate)
            + (labels - n) * divergence((errors - e) / (labels - n), rate)
            for n, e in totals[:-1]
        ]
        clearest = max(changes, default=0)
        return changes.index(clearest) + 1 if clearest > _CHANGED else blocks
