"""Records in, scores out: the bundle, and the backbone before it when there is one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cautious_monitor.arrays import Columnar
from cautious_monitor.backbones import Backbone, embed_records
from cautious_monitor.records import Records, Refusal
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.scores import Scores


@dataclass(frozen=True)
class Scored(Columnar):
    records: Records
    """With their embeddings, and without their raw inputs."""
    scores: Scores


@dataclass(frozen=True)
class ScoredBatch:
    scored: Scored
    refusals: list[Refusal]
    truncated: int
    """How many texts were cut to fit the backbone."""

    @classmethod
    def of(
        cls, records: Records, scores: Scores, refusals: Sequence[Refusal] = (), truncated: int = 0
    ) -> "ScoredBatch":
        return cls(Scored(replace(records, inputs=None), scores), list(refusals), truncated)

    @classmethod
    def merge(cls, parts: Sequence["ScoredBatch"]) -> "ScoredBatch":
        return cls(
            Scored.concatenate([part.scored for part in parts]),
            [refusal for part in parts for refusal in part.refusals],
            sum(part.truncated for part in parts),
        )


@dataclass(frozen=True)
class Scorer:
    bundle: Bundle
    backbone: Backbone | None

    def score(self, records: Records) -> ScoredBatch:
        refusals: list[Refusal] = []
        truncated = 0
        if self.backbone is not None:
            records, refusals, truncated = embed_records(records, self.backbone)
        return ScoredBatch.of(records, self.bundle.score_records(records), refusals, truncated)
