"""The models of one server. Each comes and goes by itself."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

from cautious_monitor.config import Settings
from cautious_monitor.errors import InputError
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.serving.backend import Backend
from cautious_monitor.serving.job_queue import JobQueue
from cautious_monitor.serving.served_model import Phase, ServedModel, Source
from cautious_monitor.serving.watched_clock import Clock
from cautious_monitor.storage.folder import folder_for


class Models:
    """Make it on the running event loop. `sources_of` makes a new model's background sources."""

    def __init__(
        self,
        settings: Settings,
        state: Path,
        backend: Backend,
        sources_of: Callable[[ServedModel], list[Source]],
        clock: Clock = time.time,
    ) -> None:
        self.settings = settings
        self.by_name: dict[str, ServedModel] = {}
        self.reviews = JobQueue(backend.jobs, "reviews", at_once=2)
        self.failure: asyncio.Future[BaseException] = asyncio.Future()
        """The first error that kept a model from starting, or ended one of its sources."""
        self._state = state
        self._backend = backend
        self._sources_of = sources_of
        self._clock = clock
        self._exports = JobQueue(backend.jobs, "exports", at_once=1)
        self._running: dict[str, asyncio.Task[None]] = {}

    def add(self, bundle: Bundle) -> asyncio.Event:
        """Starts the model in the background. The event is set once it can score."""
        name, started = bundle.name, asyncio.Event()
        if name in self.by_name:
            raise InputError(f"a model is called {name!r} already")
        folder, settings = folder_for(self._state, bundle), self.settings.of_model(name)
        model = ServedModel(bundle, folder, settings, self._backend, self._exports, self._clock)
        self.by_name[name] = model
        self._running[name] = asyncio.create_task(self._run(model, started))
        model.sources = self._sources_of(model)
        return started

    async def remove(self, name: str) -> None:
        """Drains and stops the model. What it stored stays."""
        (running := self._running.pop(name)).cancel()
        await asyncio.wait([running])
        await self.by_name[name].stop()
        del self.by_name[name]

    async def stop(self) -> None:
        await asyncio.gather(*map(self.remove, list(self._running)))

    def serving(self) -> list[ServedModel]:
        return [model for model in self.by_name.values() if model.phase == Phase.SERVING]

    async def _run(self, model: ServedModel, started: asyncio.Event) -> None:
        try:
            await model.start()
            started.set()
            await model.run()
        except Exception as error:
            cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            if not self.failure.done():
                self.failure.set_result(cause)
