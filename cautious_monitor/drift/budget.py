"""The `budget` drift test: more of the accepted records are wrong than the budget allows."""

import math
from dataclasses import replace
from typing import ClassVar, TypedDict

import numpy as np

from cautious_monitor.arrays import Bools, Floats
from cautious_monitor.config import DriftSettings
from cautious_monitor.drift.protocol import Context, Recent
from cautious_monitor.drift.stream import StoredStream, Stream
from cautious_monitor.drift.verdict import DriftState, Evidence, Level, Verdict
from cautious_monitor.windows.binomial import highest_rate
from cautious_monitor.windows.counted import CountedLabels, CountedRecords

# A stream waits for as many labels as would hold this many errors at the budget's rate.
_MIN_ERRORS = {"accepted": 2.5, "accepted long": 40, "certified": 2.5}
_UNCERTIFIED = "The bundle's reference cannot certify the budget, so all is sent for review."


class StoredBudgetTest(TypedDict):
    max_error: float | None
    uncertified_since: float | None
    halted: bool
    streams: dict[str, StoredStream]


class BudgetTest:
    """It also fires when the budget is kept only by accepting next to nothing.

    Few labels of accepted records come then, so it looks at those that the certified threshold
    would have accepted. Without a budget it never has labels.
    """

    name: ClassVar[str] = "budget"
    level: ClassVar[Level] = Level.ALARM
    headline: ClassVar[str] = "The error budget is broken"
    advice: ClassVar[str] = (
        "Have a person check what was accepted lately. If the labels are right, find what changed "
        "and refit or retrain. Keep labelling the audits, or the threshold cannot recover."
    )
    asks_for_refit: ClassVar[bool] = True

    def __init__(self, context: Context, stored: StoredBudgetTest | None = None) -> None:
        self._context = context
        self.uncertified_since = stored["uncertified_since"] if stored else None
        """Set if the bundle's reference certifies no threshold for the budget."""
        self.halted = stored["halted"] if stored else False
        """Whether the threshold has been tightened until next to nothing is accepted."""
        self._start(stored["max_error"] if stored else None, stored["streams"] if stored else {})

    def follow(self, max_error: float | None) -> None:
        """Another budget starts it afresh."""
        if max_error != self._max_error:
            for stream in self._streams.values():
                stream.forget()
            self.uncertified_since, self.halted = None, False
            self._start(max_error, {})

    def add_records(self, records: CountedRecords, now: float) -> None:
        pass

    def add_labels(self, labels: CountedLabels, now: float) -> None:
        decisions = labels.judged.decisions
        own = labels.tested & decisions.made_under(self._max_error)
        for name, stream in self._streams.items():
            among = own & (decisions.certified if name == "certified" else decisions.accepted)
            for serial, sums in corrections_of(labels, among):
                stream.amend(serial, sums)
            if len(new := labels.take(among & ~labels.corrections)):
                stream.add(error_sums(new), now, int(new.serials[0]))

    def tick(self, now: float) -> None:
        for stream in self._streams.values():
            stream.tick(now)

    def rewind(self, now: float) -> None:
        for stream in self._streams.values():
            stream.rewind(now)

    def verdict(self, now: float) -> Verdict:
        if self.uncertified_since is not None:
            since = min(self.uncertified_since, now)
            return Verdict(DriftState.FIRING, firing_since=since, detail=_UNCERTIFIED)
        lacking = DriftState.TOO_FEW_LABELS
        if self._max_error is None:
            return Verdict(lacking)
        accepted, long, certified = (each.verdict(lacking, now) for each in self._streams.values())
        budget = f"against a budget of {self._max_error * 100:g}%"
        if certified.firing and self.halted:
            wrong = f"{certified.statistic:.1%} of the records that used to be accepted are wrong"
            detail = f"Labels show that {wrong}, {budget}, so nearly all is now sent for review."
            return replace(certified, detail=detail)
        for verdict in (accepted, long):
            if verdict.firing:
                wrong = f"{verdict.statistic:.1%} of the accepted records are wrong"
                return replace(verdict, detail=f"Labels show that {wrong}, {budget}.")
        return accepted

    def stored(self) -> StoredBudgetTest:
        return {
            "max_error": self._max_error,
            "uncertified_since": self.uncertified_since,
            "halted": self.halted,
            "streams": {name: stream.stored() for name, stream in self._streams.items()},
        }

    @staticmethod
    def finding(verdict: Verdict, recent: Recent) -> str:
        return verdict.detail or ""

    def _start(self, max_error: float | None, stored: dict[str, StoredStream]) -> None:
        self._max_error, self._streams = max_error, dict[str, Stream]()
        if max_error is None:
            return

        def weigh(sums: Floats, settings: DriftSettings) -> Evidence:
            labels, errors = sums.tolist()
            return Evidence(
                errors / labels, highest_rate(max_error, labels, rarity(labels, settings))
            )

        for name, errors in _MIN_ERRORS.items():
            least = math.ceil(errors / max_error)
            self._streams[name] = Stream(
                f"{self.name} {name}", weigh, least, self._context, stored.get(name), by_count=True
            )


def rarity(labels: float, settings: DriftSettings) -> float:
    """The log-likelihood ratio at which so many labels raise the alarm."""
    return math.log(max(settings.run_length / labels, math.e))


def error_sums(labels: CountedLabels) -> Floats:
    """The number of labels, and of errors. An OoD record is one, whatever was answered."""
    return np.array([labels.signs.sum(), labels.signs @ labels.judged.wrong], np.float64)


def corrections_of(labels: CountedLabels, among: Bools) -> list[tuple[int, Floats]]:
    """For each serial, what its corrections add to the sums."""
    mended = labels.take(among & labels.corrections)
    serials = np.unique(mended.serials).tolist()
    return [(serial, error_sums(mended.take(mended.serials == serial))) for serial in serials]
