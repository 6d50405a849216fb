"""The `crowd` drift test: follows the crowds that searches find, until they end."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np

from cautious_monitor.arrays import Floats, Ints
from cautious_monitor.crowds.crowd import Crowd
from cautious_monitor.crowds.followed import Followed
from cautious_monitor.crowds.pool import RECENT_RECORDS, Traffic
from cautious_monitor.crowds.regions import NO_REGION, CrowdTable, Region, place
from cautious_monitor.crowds.search import MAX_CROWDS, Findings, Found, Known, Request
from cautious_monitor.drift.latch import StoredLatch
from cautious_monitor.drift.latched import LatchedTest
from cautious_monitor.drift.protocol import Context
from cautious_monitor.drift.verdict import DriftState, Evidence, Level, Verdict, counted
from cautious_monitor.records import Truth
from cautious_monitor.scoring.directions import Sphere
from cautious_monitor.windows.counted import NO_CROWD, CountedRecords, Screened
from cautious_monitor.windows.sum_table import UntimedSums

_NUMBERS = 2**16 - 1
_MAX_DISMISSED = 6


class StoredCrowdTest(TypedDict):
    latch: StoredLatch
    records: int
    searched: int
    first_number: int
    discovered: int
    evidence: tuple[float, float] | None
    crowds: list[dict[str, Any]]


def traffic_of(records: CountedRecords, places: Ints, first_number: int) -> Traffic:
    """Those at these places among the fresh records, the first of which has this number."""
    rows, scores = records.screened.fresh.nonzero()[0][places], records.scores
    return Traffic(
        numbers=first_number + places,
        rows=records.rows[rows],
        ids=scores.id[rows],
        times=records.times[rows],
        predictions=scores.prediction[rows],
        confidences=scores.confidence[rows],
        p_values=scores.empirical_p_value[rows],
    )


class CrowdTest(LatchedTest):
    """A crowd that has ended is still shown for the hold. One that labels dismiss is not."""

    name = "crowd"
    level = Level.WARNING
    headline = "A new kind of input"
    advice = (
        "Look at its records, which lead the review queue, and name their class, new or known. "
        "A new class needs the model to be retrained."
    )

    def __init__(self, context: Context, stored: StoredCrowdTest | None = None) -> None:
        super().__init__(context, stored["latch"] if stored else None)
        self._regions = UntimedSums(context.table, "crowd regions")
        """For each crowd, its edge and then its direction."""
        self._first_members = UntimedSums(context.table, "crowd founders")
        """The rows that each was drawn from, which the journal has not marked as its own."""
        self.records: int = stored["records"] if stored else 0
        self.searched: int = stored["searched"] if stored else 0
        """How many fresh records have come, and how many had by the last search."""
        self._first_number = stored["first_number"] if stored else 0
        """Records before it may be of a crowd that has ended, and are not searched."""
        self._discovered = stored["discovered"] if stored else 0
        evidence = stored and stored["evidence"]
        self._evidence = Evidence(*evidence) if evidence else None
        self._crowds = [Followed(**each) for each in stored["crowds"]] if stored else []

    def mark(self, screened: Screened, embeddings: Floats, sphere: Sphere) -> Screened:
        """Says which crowd each record falls in."""
        if not (crowds := self._present()):
            return screened
        places, depths = place(embeddings, sphere, list(map(self._region, crowds)))
        numbers = np.array([crowd.number for crowd in crowds])[places]
        numbers[places == NO_REGION] = NO_CROWD
        return replace(screened, crowds=numbers, crowd_depths=depths)

    def add_records(self, records: CountedRecords, now: float) -> None:
        screened, fresh = records.screened, records.screened.fresh
        # A table's rows crowd together as it is, and the `features` test names what is new.
        if not (count := int(np.count_nonzero(fresh))) or records.profile.table:
            return
        self._latch = self._latch.after_data(count, now)
        first, self.records = self.records, self.records + count
        if screened.crowds is not None and screened.crowd_depths is not None:
            for crowd in self._present():
                is_member = screened.crowds[fresh] == crowd.number
                if len(places := np.flatnonzero(is_member)):
                    depths = screened.crowd_depths[fresh][places]
                    crowd.add(traffic_of(records, places, first), depths, now)
                if not crowd.dismissed:
                    crowd.watch(is_member)
                    self._note_end(crowd)
        self._settle(now)

    def relabel(self, rows: Ints, marks: Ints, before: Truth, after: Truth, now: float) -> None:
        """Takes every label, selected ones too. `marks` are the records' crowds in the journal."""
        for crowd in self._crowds:
            first_members = self._first_members.rows[crowd.number]
            if (own := (marks == crowd.number) | np.isin(rows, first_members)).any():
                crowd.count_labels(before.take(own), -1)
                crowd.count_labels(after.take(own))
                if crowd.dismissed and not self._shown(now):  # which needs no hold
                    self._latch = replace(self._latch, alarm=None)
        self._settle(now)

    def begin_search(self) -> Request:
        self.searched = self.records
        known = [
            Known(crowd.number, self._region(crowd), crowd.drawn_size, crowd.dismissed)
            for crowd in self._present()
        ]
        return Request(known, self._first_number, self._context.settings.crowd_run_length)

    def adopt(
        self, findings: Findings, truths_of: Callable[[Sequence[str]], Truth], now: float
    ) -> None:
        """`truths_of` gives what is known of the records with these ids."""
        self._evidence = Evidence(findings.evidence, findings.threshold)
        for found in findings.found:
            old = next((each for each in self._present() if each.number == found.number), None)
            if old or found.number is None:
                self._adopt(found, old, truths_of(found.members.ids.tolist()), now)
        self._settle(now)

    def tick(self, now: float) -> None:
        if not self._crowds:
            return
        shown = self._shown(now)
        dismissed = [crowd for crowd in self._crowds if crowd.dismissed][-_MAX_DISMISSED:]
        for crowd in [crowd for crowd in self._crowds if crowd not in (*shown, *dismissed)]:
            self._forget(crowd)

    def rewind(self, now: float) -> None:
        super().rewind(now)
        for crowd in self._crowds:
            crowd.since, crowd.last_seen = min(crowd.since, now), min(crowd.last_seen, now)

    def crowds(self, now: float) -> tuple[Crowd, ...]:
        """The clearest first."""
        return tuple(crowd.reported(self.records) for crowd in self._shown(now))

    def table(self, sphere: Sphere, now: float) -> CrowdTable | None:
        if not (shown := self._shown(now)):
            return None
        shares = np.array([crowd.ood_share for crowd in shown])
        return CrowdTable(sphere, list(map(self._region, shown)), shares)

    def is_stale(self, now: float) -> bool:
        """Whether all traffic has stopped, so that the crowds' shares may no longer hold."""
        return self._latch.is_stale(DriftState.TOO_FEW_RECORDS, self._context, now)

    def verdict(self, now: float) -> Verdict:
        evidence = self._alarm(self._shown(now)) if self._latch.up else self._evidence
        return self._latch.verdict(evidence, DriftState.TOO_FEW_RECORDS, self._context, now)

    def stored(self) -> StoredCrowdTest:
        evidence = self._evidence
        return {
            "latch": self._latch.stored(),
            "records": self.records,
            "searched": self.searched,
            "first_number": self._first_number,
            "discovered": self._discovered,
            "evidence": (evidence.statistic, evidence.threshold) if evidence else None,
            "crowds": [crowd.stored() for crowd in self._crowds],
        }

    def _adopt(self, found: Found, old: Followed | None, truth: Truth, now: float) -> None:
        self._discovered += old is None
        number = old.number if old else (self._discovered - 1) % _NUMBERS + 1
        crowd = Followed.of(number, found, self.records, now)
        crowd.count_labels(truth)
        first_members = found.members.rows.astype(float)
        if old:
            crowd.take_over_from(old)
            first_members = np.union1d(first_members, self._first_members.rows[number])
        for other in self._crowds[:]:
            is_back = other.ended and self._region(other).depths(found.centre) >= 0
            if other is old or is_back:
                self._forget(other)
        self._crowds.append(crowd)
        region = np.append(found.region.edge, found.region.direction.astype(float))
        self._regions.put(number, region)
        self._first_members.put(number, first_members[-RECENT_RECORDS:])
        self._note_end(crowd)
        if not crowd.dismissed:
            self._latch = self._latch.raised(self._alarm([crowd]), self._context, now)

    def _note_end(self, crowd: Followed) -> None:
        if crowd.ended:
            self._first_number = self.records

    def _settle(self, now: float) -> None:
        """The alarm is up while a crowd goes on, and its hold runs from the last member."""
        if going := [crowd for crowd in self._present() if not crowd.dismissed]:
            latch = self._latch.raised(self._alarm(going), self._context, now)
            self._latch = replace(latch, last_alarm=max(crowd.last_seen for crowd in going))
        elif self._latch.up:
            self._latch = self._latch.cleared()

    def _alarm(self, crowds: list[Followed]) -> Evidence:
        first = max(crowds, key=_clearness)
        count, size = len(crowds), sum(crowd.size for crowd in crowds)
        groups = "a tight group" if count == 1 else f"{count} tight groups"
        detail = (
            f"{counted(size, 'record')} lie in {groups} that the reference lacks, such as the "
            f"record “{first.ids[int(np.argmax(first.depths))]}”."
        )
        threshold = self._evidence.threshold if self._evidence else math.inf
        return Evidence(max(threshold, *(crowd.evidence for crowd in crowds)), threshold, detail)

    def _present(self) -> list[Followed]:
        return [crowd for crowd in self._crowds if not crowd.ended]

    def _shown(self, now: float) -> list[Followed]:
        def is_held(crowd: Followed) -> bool:
            is_recent = self.records - crowd.numbers[-1] <= RECENT_RECORDS
            return is_recent and now - crowd.last_seen <= self._context.hold_seconds

        shown = [c for c in self._crowds if not c.dismissed and (not c.ended or is_held(c))]
        return sorted(shown, key=_clearness, reverse=True)[: 2 * MAX_CROWDS]

    def _region(self, crowd: Followed) -> Region:
        row = self._regions.rows[crowd.number]
        return Region(row[1:].astype(np.float32), float(row[0]))

    def _forget(self, crowd: Followed) -> None:
        self._crowds.remove(crowd)
        self._regions.discard(crowd.number)
        self._first_members.discard(crowd.number)


def _clearness(crowd: Followed) -> tuple[bool, float]:
    return not crowd.ended, crowd.size * crowd.ood_share
