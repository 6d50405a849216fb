"""The ways in that work in the background: each model's inbox, and its Kafka topics."""

import asyncio
from typing import TYPE_CHECKING

from cautious_monitor.serving.models import Monitor
from cautious_monitor.sources.loggers.source import LoggerSource

if TYPE_CHECKING:
    from cautious_monitor.sources.kafka.source import KafkaSource


class Doors:
    def __init__(self, monitor: Monitor) -> None:
        self.events = {name: LoggerSource(pipeline) for name, pipeline in monitor.pipelines.items()}
        self._kafka: list[KafkaSource] = []
        self._running: list[asyncio.Task[None]] = []
        for name, pipeline in monitor.pipelines.items():
            if pipeline.settings.topics.read:
                from cautious_monitor.sources.kafka import source as kafka_door  # needs the extra

                door = kafka_door.KafkaSource(pipeline, self.events[name], monitor.settings.kafka)
                self._kafka.append(door)

    def start(self) -> list[asyncio.Task[None]]:
        """Call it once the models can score. A task that ends has failed."""
        self._running = [asyncio.create_task(door.run()) for door in self._all()]
        return self._running

    async def stop(self) -> None:
        """What is under way is not yet committed or removed, and the next start repeats it."""
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        await asyncio.gather(*(door.close() for door in self._all()))

    def _all(self) -> "list[LoggerSource | KafkaSource]":
        return [*self.events.values(), *self._kafka]
