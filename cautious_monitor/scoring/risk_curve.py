"""What the reference says of each threshold on f(1 − g), and the one that it certifies."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from cautious_monitor.arrays import Bools, Floats
from cautious_monitor.errors import InputError

CONFIDENCE = 0.95
# Of the certified thresholds, one is taken that leaves room for the traffic's own sampling error:
# a stretch as long as the reference then keeps the budget at least 19 times in 20.
_CLEAR_P_VALUE = 0.0075
_MAX_POINTS = 512
# A test that starts at the very top ends at the first early mistake. So it starts again after
# every doubling of rows, each time with a part of the chance of being wrong.
_RESTART_FACTOR = 2
_BUDGET_STEPS = np.append(np.arange(1, 100), np.arange(100, 1000, 10)) / 1000


@dataclass(frozen=True)
class Certificate:
    """On traffic like the reference, records at or above the threshold keep the budget."""

    max_error: float
    threshold: float
    """On f(1 − g). Infinite if none keeps the budget."""
    automated: float
    """The share of the reference that it accepts."""
    error: float
    """The share of those that are wrong."""

    @property
    def certified(self) -> bool:
        return self.automated > 0


@dataclass(frozen=True)
class RiskCurve:
    """Running totals over the reference's held-out rows, from the likeliest to be right down."""

    thresholds: Floats
    accepted: Floats
    """Copies of a row are no new evidence, so the totals are scaled to the distinct rows."""
    errors: Floats
    expected_errors: Floats

    @classmethod
    def of(cls, chances: Floats, correct: Bools, distinct_rows: int | None = None) -> Self:
        """`chances` are f(1 − g). Rows with equal ones are accepted together or not at all."""
        order = np.argsort(-chances, kind="stable")
        chances, wrong, count = chances[order], ~correct[order], len(order)
        ends = np.flatnonzero(np.append(np.diff(chances) < 0, True))
        if len(ends) > _MAX_POINTS:
            wanted = np.linspace(0, count - 1, _MAX_POINTS)
            ends = ends[np.unique(ends.searchsorted(wanted))]
        # Halfway to the next row, so that rounding cannot move a common value across.
        thresholds = (chances[ends] + np.append(chances, 0)[ends + 1]) / 2
        weight = (distinct_rows or count) / count
        totals = (ends + 1, wrong.cumsum()[ends], (1 - chances).cumsum()[ends])
        return cls(thresholds, *(weight * total for total in totals))

    def certify(self, max_error: float) -> Certificate:
        """Lowers the threshold while an exact binomial test shows the error to be within budget.

        This is fixed-sequence testing (Angelopoulos et al., "Learn then Test") with Wiens's
        fallback: a run of passed tests hands its level on to the next, and a failure loses it.
        """
        from scipy.special import betainc

        right = self.accepted - self.errors
        p_values = np.where(
            right > 0, betainc(np.maximum(right, 1e-9), self.errors + 1, 1 - max_error), 1
        )
        level, passed = 0.0, []
        for point, added in enumerate(self._added_levels(max_error).tolist()):
            level += added
            if level and p_values[point] <= level:
                passed.append(point)
            else:
                level = 0.0
        if not passed:
            return Certificate(max_error, math.inf, 0.0, 0.0)
        clear = max(_CLEAR_P_VALUE, p_values[passed].min())
        best = max(point for point in passed if p_values[point] <= clear)
        accepted = float(self.accepted[best])
        return Certificate(
            max_error,
            float(self.thresholds[best]),
            accepted / float(self.accepted[-1]),
            float(self.errors[best]) / accepted,
        )

    def check(self, max_error: float) -> None:
        """Raises InputError, with what would do instead, unless it certifies this budget."""
        if self.certify(max_error).certified:
            return
        rows, least = round(float(self.accepted[-1])), self.least_budget()
        needed = rows_to_certify(max_error)
        if rows < needed:
            why = f"that takes {needed:,} rows without a mistake, and it has {rows:,}"
        else:
            why = (
                f"even its surest rows have too many mistakes, and it takes {needed:,} without one"
            )
        remedy = f"The least budget that it can certify is {least:g}" if least else "Add more rows"
        raise InputError(
            f"max_error: the reference cannot certify {max_error:g} with {CONFIDENCE:.0%} "
            f"confidence: {why}. {remedy}"
        )

    def least_budget(self) -> float | None:
        return next((float(e) for e in _BUDGET_STEPS if self.certify(e).certified), None)

    def _added_levels(self, max_error: float) -> Floats:
        """Depends on the numbers of rows alone, and never on their labels."""
        rows, first = float(self.accepted[-1]), 2 * rows_to_certify(max_error)
        count = 1 + int(math.log(max(rows / first, 1), _RESTART_FACTOR))
        starts = np.minimum(first * float(_RESTART_FACTOR) ** np.arange(count), rows)
        points = self.accepted.searchsorted(starts)
        return np.bincount(points, minlength=len(self.accepted)) * ((1 - CONFIDENCE) / count)


def rows_to_certify(max_error: float) -> int:
    """The fewest rows that can, if none of them is wrong."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-max_error))
