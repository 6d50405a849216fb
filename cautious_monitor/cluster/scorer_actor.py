"""The scorer actor. It keeps nothing that a replacement could not be sent again."""

import sys
from collections.abc import Mapping

import ray
from threadpoolctl import threadpool_limits

from cautious_monitor.backbones import BackboneOptions
from cautious_monitor.cluster.calls import current_place, die_with_raylet
from cautious_monitor.records import Records
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.scored import ScoredBatch
from cautious_monitor.scoring.scores import Scores
from cautious_monitor.serving.scorer import LoadedScorers
from cautious_monitor.serving.status import ActorPlace
from cautious_monitor.windows.adaptive import AdaptiveTable


class ScorerActor:
    def __init__(self, threads: int, precision: str, allow_code: tuple[str, ...]) -> None:
        die_with_raylet()
        threadpool_limits(threads)
        # A CUDA device that Ray did not hand out is somebody else's. Ray does not manage Apple's.
        device = "auto" if ray.get_gpu_ids() or sys.platform == "darwin" else "cpu"
        self._scorers = LoadedScorers(
            BackboneOptions(
                device=device, precision=precision, threads=threads, allow_code=allow_code
            )
        )

    def place(self) -> ActorPlace:
        return current_place()

    def load(self, files: Mapping[str, bytes], keep: list[str]) -> str:
        return self._scorers.load(Bundle.from_files(files), keep)

    def check(self, version: str) -> None:
        self._scorers.by_version[version].check()

    def score(
        self, version: str, records: Records, table: AdaptiveTable | None
    ) -> ScoredBatch | tuple[Scores, Scores]:
        """Only the scores and answers, if the caller already has every embedding."""
        batch = self._scorers.by_version[version].score(records, table)
        return (batch.scored.scores, batch.scored.answers) if records.has_embedding.all() else batch
