"""The routes that say how the models and the monitor are doing."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request, Response

from cautious_monitor.errors import InputError, MonitorError
from cautious_monitor.metrics.exposition import CONTENT_TYPE, exposition
from cautious_monitor.server.replies import described_refit, json_reply
from cautious_monitor.server.requests import monitor_of, pipeline_of
from cautious_monitor.serving.assessment import assess
from cautious_monitor.serving.pipeline import Pipeline
from cautious_monitor.serving.status import ModelStatus
from cautious_monitor.windows.buckets import BUCKETS_PER_WINDOW

_REFRESH_SECONDS = 1

router = APIRouter()


@router.get("/healthz")
async def healthz() -> Response:
    """200 while the process answers."""
    return json_reply({"alive": True})


@router.get("/readyz")
async def readyz(request: Request) -> Response:
    """200 once every model can score, else 503."""
    monitor = monitor_of(request)
    ready = sum(status.ready for status in monitor.statuses()) == len(monitor.pipelines)
    return json_reply({"ready": ready}, 200 if ready else 503)


@router.get("/metrics")
async def metrics(request: Request) -> Response:
    """Prometheus metrics, from snapshots that are taken whether or not anybody scrapes."""
    return Response(exposition(monitor_of(request).statuses()), media_type=CONTENT_TYPE)


@router.get("/v1/models")
@router.get("/v1/models/", include_in_schema=False)
async def models(request: Request, brief: bool = False) -> Response:
    """The status of every model; with `brief`, only its name and verdict."""
    started = [each for each in monitor_of(request).pipelines.values() if each.started]
    await asyncio.gather(*map(_refresh, started))
    describe = _named if brief else _described
    return json_reply({"models": [describe(status) for status in monitor_of(request).statuses()]})


@router.get("/v1/models/{model:path}/history")
async def history(request: Request, model: str, window: str | None = None) -> Response:
    """The figures of each time bucket in a window; by default, the shortest."""
    pipeline = pipeline_of(request, model)
    lengths = pipeline.settings.windows.lengths
    if (window := window or lengths[0]) not in lengths:
        raise InputError(f"window: is {window!r}, expected {' or '.join(lengths)}")
    points = [{"time": p.time, **vars(p.figures)} for p in await pipeline.history(window)]
    seconds, end = pipeline.settings.windows.seconds[window], time.time()
    span = {"start": end - seconds, "end": end, "bucket_seconds": seconds / BUCKETS_PER_WINDOW}
    return json_reply({"window": window, **span, "points": points})


@router.get("/v1/models/{model:path}")
async def model_status(request: Request, model: str) -> Response:
    """The bundle, windows and drift tests, counting all that was acknowledged before."""
    await _refresh(pipeline_of(request, model))
    return json_reply(_described(monitor_of(request).status(model)))


async def _refresh(pipeline: Pipeline) -> None:
    with suppress(TimeoutError, MonitorError):  # the last snapshot will do, with its age
        async with asyncio.timeout(_REFRESH_SECONDS):
            await pipeline.refresh()


def _named(status: ModelStatus) -> dict[str, Any]:
    return {"name": status.name, "verdict": assess(status)}


def _described(status: ModelStatus) -> dict[str, Any]:
    snapshot = status.snapshot
    return {
        **_named(status),
        "ready": status.ready,
        "bundle": status.bundle,
        "previous_version": status.previous_version,
        "class_names": status.class_names,
        "counters": snapshot.counters,
        **vars(snapshot.view),
        "refit": described_refit(status.refit),
        "journal": snapshot.journal,
        "snapshot_age_seconds": status.snapshot_age_seconds,
        "aggregator": status.aggregator,
        "scorers": status.scorers,
    }
