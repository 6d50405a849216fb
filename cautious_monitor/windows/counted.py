"""Records and labels that the aggregator has counted, as it hands them to those that keep sums."""

from dataclasses import dataclass
from typing import Protocol

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.scoring.profile import ReferenceProfile
from cautious_monitor.scoring.scores import Scores
from cautious_monitor.windows.sums import Judged


@dataclass(frozen=True)
class CountedRecords:
    """n new records, all scored by one bundle."""

    embeddings: Floats
    """(n, d)"""
    scores: Scores
    """With the bundle's own g."""
    answers: Scores
    """What was served: the same, or with the adaptive g."""
    times: Floats
    """(n,) Each record's own time, or its arrival."""
    slots: Ints
    """(n,) Each record's segment, as a slot in the sums."""
    profile: ReferenceProfile
    """Of the bundle that scored them."""
    current: bool
    """Whether that bundle still serves. The drift tests ignore an earlier one's records."""


@dataclass(frozen=True)
class CountedLabels:
    """n labels, joined with their records."""

    judged: Judged
    times: Floats
    """(n,) Their records' times."""
    slots: Ints
    current: Bools
    """(n,) Whether the drift tests have seen the record since the bundle last changed."""
    sign: int = 1
    """-1 takes back labels that are being replaced."""


class Listener(Protocol):
    def add_records(self, records: CountedRecords, now: float) -> None: ...

    def add_labels(self, labels: CountedLabels, now: float) -> None: ...
