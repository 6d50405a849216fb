"""Records with their scores, as a scorer hands them to the aggregator."""

from collections.abc import Sequence
from dataclasses import dataclass

from cautious_monitor.arrays import Columnar
from cautious_monitor.records import Records, Refusal
from cautious_monitor.scoring.scores import Scores


@dataclass(frozen=True)
class Scored(Columnar):
    records: Records
    """With their embeddings. Raw inputs come along only if they are to be kept."""
    scores: Scores
    """The bundle's own, which is what compares with its reference."""
    answers: Scores
    """What the sender gets: the same, or with the adaptive g."""


@dataclass(frozen=True)
class ScoredBatch:
    scored: Scored
    refusals: Sequence[Refusal] = ()
    truncated: int = 0
    """How many texts were cut to fit the backbone."""

    @classmethod
    def merge(cls, parts: Sequence["ScoredBatch"]) -> "ScoredBatch":
        return cls(
            Scored.concatenate([part.scored for part in parts]),
            [refusal for part in parts for refusal in part.refusals],
            sum(part.truncated for part in parts),
        )
