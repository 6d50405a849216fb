"""The scorer actor. It keeps nothing that a replacement could not be sent again."""

import sys
from collections.abc import Mapping

import ray
from threadpoolctl import threadpool_limits

from cautious_monitor.backbones import Backbone, BackboneOptions, load_pinned
from cautious_monitor.cluster.calls import current_place
from cautious_monitor.records import Records
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.scores import Scores
from cautious_monitor.serving.scorer import ScoredBatch, Scorer
from cautious_monitor.serving.status import ActorPlace


class ScorerActor:
    def __init__(self, threads: int, precision: str, allow_code: tuple[str, ...]) -> None:
        threadpool_limits(threads)
        # A CUDA device that Ray did not hand out is somebody else's. Ray does not manage Apple's.
        device = "auto" if ray.get_gpu_ids() or sys.platform == "darwin" else "cpu"
        self._options = BackboneOptions(
            device=device, precision=precision, threads=threads, allow_code=allow_code
        )
        self._scorers: dict[str, Scorer] = {}

    def place(self) -> ActorPlace:
        return current_place()

    def load(self, files: Mapping[str, bytes], keep: list[str]) -> str:
        """Adds a bundle to the versions in `keep`, and says which device it runs on."""
        bundle = Bundle.from_files(files)
        backbone = self._backbone_for(bundle)
        self._scorers = {version: self._scorers[version] for version in keep}
        self._scorers[bundle.version] = Scorer(bundle, backbone)
        return backbone.device if backbone else "cpu"

    def score(self, version: str, records: Records) -> ScoredBatch | Scores:
        """Only the scores, if the records were complete: the caller has their embeddings."""
        outcome = self._scorers[version].score(records)
        return outcome.scored.scores if records.has_embedding.all() else outcome

    def _backbone_for(self, bundle: Bundle) -> Backbone | None:
        if bundle.backbone is None:
            return None
        for scorer in self._scorers.values():
            if scorer.bundle.backbone == bundle.backbone:
                return scorer.backbone
        backbone = load_pinned(bundle.backbone, self._options)
        backbone.warm_up()
        return backbone
