"""The `stuck` drift test: one input that keeps arriving, which the other tests count only once."""

from dataclasses import dataclass
from typing import ClassVar, TypedDict

import numpy as np

from cautious_monitor.arrays import Ints
from cautious_monitor.drift.latch import Latch, StoredLatch
from cautious_monitor.drift.protocol import Context, Recent
from cautious_monitor.drift.verdict import DriftState, Evidence, Level, Verdict
from cautious_monitor.windows.counted import CountedLabels, CountedRecords
from cautious_monitor.windows.segments import NO_SEGMENT

_MAX_COPIES = 19
# Once stuck, a stream is so until this many records have passed with no input at the lower count.
_LOWER_MAX_COPIES = 9
_RECORDS_TO_CLEAR = 50
_ALL_TRAFFIC = -1


class StoredStuckTest(TypedDict):
    latch: StoredLatch
    records: int
    copies: int
    streams: dict[str, tuple[int, str, int]]


@dataclass(frozen=True)
class _Stuck:
    copies: int
    subject: str
    records_since: int

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.copies, _LOWER_MAX_COPIES, self.subject)


class StuckTest:
    """It watches all traffic for a frequent input, and each segment for an unbroken run of one."""

    name: ClassVar[str] = "stuck"
    level: ClassVar[Level] = Level.WARNING
    headline: ClassVar[str] = "An input is stuck"
    advice: ClassVar[str] = (
        "Look for a frozen sensor, a default value or a retry loop where that record came from."
    )
    asks_for_refit: ClassVar[bool] = False

    def __init__(self, context: Context, stored: StoredStuckTest | None = None) -> None:
        self._context = context
        self._latch = Latch.from_stored(stored["latch"]) if stored else Latch()
        self._records = stored["records"] if stored else 0
        self._copies = stored["copies"] if stored else 0
        streams = stored["streams"] if stored else {}
        self._stuck = {int(slot): _Stuck(*stuck) for slot, stuck in streams.items()}

    def add_records(self, records: CountedRecords, now: float) -> None:
        screened = records.screened
        if len(live := np.flatnonzero(screened.live)) == 0:
            return
        self._latch = self._latch.after_data(len(live), now)
        self._records += len(live)
        self._copies = int(screened.copies[live[-1]])
        self._follow(_ALL_TRAFFIC, records, live, screened.copies, now)
        begun = np.unique(records.slots[screened.run > _MAX_COPIES]).tolist()
        for slot in sorted({*begun, *self._stuck} - {_ALL_TRAFFIC, NO_SEGMENT}):
            self._follow(slot, records, live[records.slots[live] == slot], screened.run, now)
        self._settle()

    def add_labels(self, labels: CountedLabels, now: float) -> None:
        pass

    @property
    def slots(self) -> set[int]:
        """The segments that are stuck."""
        return set(self._stuck) - {_ALL_TRAFFIC}

    def forget_segment(self, slot: int) -> None:
        self._stuck.pop(slot, None)
        self._settle()

    def tick(self, now: float) -> None:
        pass

    def rewind(self, now: float) -> None:
        self._latch = self._latch.rewound(now)

    def verdict(self, now: float) -> Verdict:
        evidence = None
        if self._stuck:
            evidence = max(self._stuck.values(), key=lambda stuck: stuck.copies).evidence
        elif self._records > _MAX_COPIES:
            evidence = Evidence(self._copies, _MAX_COPIES)
        return self._latch.verdict(evidence, DriftState.TOO_FEW_RECORDS, self._context, now)

    def stored(self) -> StoredStuckTest:
        return {
            "latch": self._latch.stored(),
            "records": self._records,
            "copies": self._copies,
            "streams": {
                str(slot): (stuck.copies, stuck.subject, stuck.records_since)
                for slot, stuck in self._stuck.items()
            },
        }

    @staticmethod
    def finding(verdict: Verdict, recent: Recent) -> str:
        return (
            f"The same input, or nearly, has come at least {verdict.statistic:,.0f} times, as in "
            f"{verdict.subject}. The other tests do not count such repeats."
        )

    def _follow(
        self, slot: int, records: CountedRecords, rows: Ints, counts: Ints, now: float
    ) -> None:
        """`rows` are the stream's records, and `counts` says how often each record's input came."""
        stuck = self._stuck.pop(slot, None)
        last = -1 - stuck.records_since if stuck else None
        latest = None
        for place in np.flatnonzero(counts[rows] > _LOWER_MAX_COPIES).tolist():
            goes_on = last is not None and place - last <= _RECORDS_TO_CLEAR
            if goes_on or counts[rows[place]] > _MAX_COPIES:
                last, latest = place, int(rows[place])
        if latest is not None:
            stuck = _Stuck(int(counts[latest]), _subject(records, latest), 0)
            self._latch = self._latch.raised(stuck.evidence, self._context, now)
        if stuck and last is not None and (since := len(rows) - 1 - last) < _RECORDS_TO_CLEAR:
            self._stuck[slot] = _Stuck(stuck.copies, stuck.subject, since)

    def _settle(self) -> None:
        if self._latch.up and not self._stuck:
            self._latch = self._latch.cleared()


def _subject(records: CountedRecords, row: int) -> str:
    segment = records.segments[row].as_py()
    return f"the record “{records.answers.id[row]}”" + (f" of “{segment}”" if segment else "")
