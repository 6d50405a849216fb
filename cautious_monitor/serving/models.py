"""The models of one `serve`, each with a pipeline of its own."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from cautious_monitor.cluster.jobs import Tasks
from cautious_monitor.cluster.sizing import share_of
from cautious_monitor.cluster.start import Cluster
from cautious_monitor.config import Settings
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.serving.pipeline import Pipeline
from cautious_monitor.serving.refits import Refits
from cautious_monitor.serving.status import ModelStatus
from cautious_monitor.storage.folder import ModelFolder


class Monitor:
    def __init__(
        self, bundles: Sequence[Bundle], settings: Settings, state: Path, cluster: Cluster
    ) -> None:
        self.settings = settings
        self.pipelines: dict[str, Pipeline] = {}
        backbones = sum(bundle.backbone is not None for bundle in bundles)
        for bundle in bundles:
            own, has_backbone = settings.of_model(bundle.name), bundle.backbone is not None
            self.pipelines[bundle.name] = Pipeline(
                bundle,
                ModelFolder.of(state, bundle.name),
                own,
                share_of(cluster, own.scorers, len(bundles), backbones, has_backbone),
                cluster.node_id,
                settings.allow_code,
            )
        self.tasks = Tasks(cluster.node_id)
        self.refits = {name: Refits(each, self.tasks) for name, each in self.pipelines.items()}

    async def start(self) -> None:
        async def start_model(name: str) -> None:
            await self.refits[name].load()  # first, so that no status shows it idle by mistake
            await self.pipelines[name].start()
            self.refits[name].start()

        await asyncio.gather(*map(start_model, self.pipelines))

    async def stop(self) -> None:
        for refits in self.refits.values():
            refits.stop()
        await asyncio.gather(*(pipeline.stop() for pipeline in self.pipelines.values()))

    def status(self, model: str) -> ModelStatus:
        return self.pipelines[model].status(self.refits[model].progress)

    def statuses(self) -> list[ModelStatus]:
        """Of the models that have started."""
        return [self.status(name) for name, pipeline in self.pipelines.items() if pipeline.started]
