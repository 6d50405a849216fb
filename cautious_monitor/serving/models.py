"""The models of one server. Each comes and goes, fails and recovers by itself."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

from cautious_monitor.config import Settings
from cautious_monitor.errors import InputError, RetryLaterError
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.serving.backend import Backend
from cautious_monitor.serving.background import log_failure, start_task
from cautious_monitor.serving.clocks import Clock
from cautious_monitor.serving.job_queue import JobQueue
from cautious_monitor.serving.served_model import Phase, ServedModel, Source
from cautious_monitor.serving.status import WaitingStatus
from cautious_monitor.storage.folder import folder_for

_FIRST_PAUSE_SECONDS = 2.0
_MAX_PAUSE_SECONDS = 60
# Once the server has stopped, only sources have batches under way, and they deliver them again.
_LAST_DRAIN_SECONDS = 2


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
        """Leaves out a model whose files cannot be opened."""
        self.reviews = JobQueue(backend.jobs, "reviews", at_once=2)
        self.failure: asyncio.Future[BaseException] = asyncio.Future()
        """Set once every model has failed, to the error of the one that failed first."""
        self._state = state
        self._backend = backend
        self._sources_of = sources_of
        self._clock = clock
        self._exports = JobQueue(backend.jobs, "exports", at_once=1)
        self._running: dict[str, asyncio.Task[None]] = {}
        self._errors: dict[str, BaseException] = {}

    def add(self, bundle: Bundle) -> asyncio.Event:
        """Starts the model in the background. The event is set once it can score."""
        name, started = bundle.name, asyncio.Event()
        if name in self._running:
            raise InputError(f"a model is called {name!r} already")
        self._running[name] = start_task(f"the model {name!r}", self._keep_up(bundle, started))
        return started

    async def remove(self, name: str, drain_seconds: float | None = None) -> None:
        """Drains and stops the model. What it stored stays."""
        (running := self._running[name]).cancel()
        await asyncio.wait([running])
        await self._close(name, drain_seconds)
        del self._running[name]
        self._errors.pop(name, None)

    async def stop(self) -> None:
        await asyncio.gather(*(self.remove(name, _LAST_DRAIN_SECONDS) for name in self._running))

    @property
    def names(self) -> list[str]:
        return list(self._running)

    def serving(self) -> list[ServedModel]:
        models = filter(None, map(self.by_name.get, self._running))
        return [model for model in models if model.phase == Phase.SERVING]

    def waiting(self) -> list[WaitingStatus]:
        """All the others."""
        serving = {model.name for model in self.serving()}
        return [self._waiting_status(name) for name in self._running if name not in serving]

    def check_opened(self, name: str) -> None:
        """A model that failed is still known, so that its senders keep their records."""
        if name in self._running and name not in self.by_name:
            raise RetryLaterError(self._waiting_status(name).message)

    def _waiting_status(self, name: str) -> WaitingStatus:
        if model := self.by_name.get(name):
            return model.waiting_status()
        return WaitingStatus(name, str(self._errors.get(name, "")) or None)

    async def _keep_up(self, bundle: Bundle, started: asyncio.Event) -> None:
        name, pause = bundle.name, _FIRST_PAUSE_SECONDS
        while True:
            model = self.by_name.get(name)
            try:
                model = model or await self._open(bundle)
                await model.start()
                self._errors.pop(name, None)
                started.set()
                await model.run()
            except Exception as error:
                self._note_failure(name, error)
            # A failed source may have read past what it delivered, so it must not carry on. After
            # a failed start the model stays open, and its inbox goes on taking events.
            if model and model.phase == Phase.SERVING:
                await self._close(name)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)

    async def _open(self, bundle: Bundle) -> ServedModel:
        folder, settings = folder_for(self._state, bundle), self.settings.of_model(bundle.name)
        model = ServedModel(bundle, folder, settings, self._backend, self._exports, self._clock)
        try:
            model.sources = self._sources_of(model)
        except Exception:
            await model.stop()
            raise
        self.by_name[bundle.name] = model
        return model

    async def _close(self, name: str, drain_seconds: float | None = None) -> None:
        if model := self.by_name.get(name):
            await model.stop(drain_seconds)
            del self.by_name[name]

    def _note_failure(self, name: str, error: BaseException) -> None:
        self._errors[name] = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        if len(self._running) > 1:  # a lone model's failure is the server's, which reports it
            log_failure(f"the model {name!r}", self._errors[name])
        if self._errors.keys() == self._running.keys() and not self.failure.done():
            self.failure.set_result(next(iter(self._errors.values())))
