"""One `serve` from start to end: the port, the state folder, Ray, the models, and a clean stop."""

import asyncio
import gc
import signal
import socket
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack, contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import uvicorn
import uvloop

from cautious_monitor.backbones.loading import check_allowed
from cautious_monitor.cluster.start import running_ray
from cautious_monitor.config import Settings, secrets_withheld
from cautious_monitor.errors import InputError
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.server.access import check_exposure
from cautious_monitor.server.app import create_app
from cautious_monitor.server.http_protocol import BoundedHttp
from cautious_monitor.serving.backend import Backend
from cautious_monitor.serving.models import Models
from cautious_monitor.sources.attaching import sources_of
from cautious_monitor.storage.folder import locked_state

_BACKLOG = 2048
# Longer than clients and proxies keep an idle connection, so that they are the ones to close it.
_KEEP_ALIVE_SECONDS = 120

OnReady = Callable[[str], None]
"""Is given the monitor's URL once every model can score."""
RunningBackend = Callable[[Sequence[Bundle], Settings], AbstractContextManager[Backend]]


@contextmanager
def on_ray(bundles: Sequence[Bundle], settings: Settings) -> Iterator[Backend]:
    with ExitStack() as ray:
        with secrets_withheld():
            cluster = ray.enter_context(running_ray(settings.ray_address))
        # This imports Ray, which `running_ray` had to prepare first.
        from cautious_monitor.cluster.backend import RayBackend

        yield RayBackend(cluster, bundles, settings.allow_code)


def serve(
    bundles: Sequence[Bundle],
    settings: Settings,
    on_ready: OnReady,
    running_backend: RunningBackend = on_ray,
) -> None:
    """Returns after Ctrl-C or SIGTERM, once the requests in flight are answered."""
    check_exposure(settings)
    _check_names(bundles, settings)
    for pin in filter(None, (bundle.backbone for bundle in bundles)):
        check_allowed(pin, settings.allow_code)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        _listen(settings.host, settings.port) as listener,
        locked_state(settings.state) as state,
        running_backend(bundles, settings) as backend,
    ):
        # From here on a signal only asks the server to stop, and cannot cut the clean-up short.
        stop_asked: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: stop_asked.append(number))
        uvloop.run(_serve(bundles, settings, state, backend, listener, on_ready, stop_asked))


async def _serve(
    bundles: Sequence[Bundle],
    settings: Settings,
    state: Path,
    backend: Backend,
    listener: socket.socket,
    on_ready: OnReady,
    stop_asked: list[int],
) -> None:
    models = Models(settings, state, backend, partial(sources_of, kafka=settings.kafka))
    config = uvicorn.Config(
        create_app(models),
        http=BoundedHttp,
        log_config=None,
        access_log=False,
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )
    server, url = uvicorn.Server(config), _url(listener)
    async with AsyncExitStack() as cleanup:
        cleanup.push_async_callback(models.stop)
        starts = [models.add(bundle) for bundle in bundles]
        announcing = asyncio.create_task(_announce(starts, on_ready, url))
        serving = asyncio.create_task(server.serve([listener]))
        await asyncio.sleep(0)  # uvicorn now holds the signals; one may have come just before
        server.should_exit |= bool(stop_asked)
        waited: list[asyncio.Future[Any]] = [serving, models.failure]
        await asyncio.wait(waited, return_when=asyncio.FIRST_COMPLETED)
        announcing.cancel()
        server.should_exit = True
        await serving
    if models.failure.done():
        raise models.failure.result()


async def _announce(starts: list[asyncio.Event], on_ready: OnReady, url: str) -> None:
    for started in starts:
        await started.wait()
    # Or each full collection walks all that was imported, and stalls requests for 100 ms.
    gc.collect()
    gc.freeze()
    on_ready(url)


def _check_names(bundles: Sequence[Bundle], settings: Settings) -> None:
    names = Counter(bundle.name for bundle in bundles)
    for name, count in names.items():
        if count > 1:
            raise InputError(f"{count} bundles are named {name!r}; fit each with its own --name")
        if settings.of_model(name).topics.read:
            _check_kafka(settings)
    for name in settings.models.keys() - names.keys():
        raise InputError(f"setting models.{name}: no bundle has that name")


def _check_kafka(settings: Settings) -> None:
    if not settings.kafka.brokers:
        raise InputError("setting kafka.brokers: is needed to read topics")
    if find_spec("confluent_kafka") is None:
        raise InputError("reading topics needs the kafka extra: pip install confluent-kafka")


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (")[0].lower()
        raise InputError(f"cannot listen on {host} port {port}: {reason}") from None


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
