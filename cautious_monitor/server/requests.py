"""What routes read from a request: its model, and its body within the limits."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from cautious_monitor.errors import InputError, RetryLaterError, TooLargeError
from cautious_monitor.formats.inflating import GZIP_MAGIC, inflate
from cautious_monitor.server.replies import UnknownEncodingError
from cautious_monitor.serving.models import Monitor
from cautious_monitor.serving.pipeline import Pipeline

# What a request costs beside its body, so that the queue also bounds a flood of tiny ones.
_REQUEST_BYTES = 8192
_COMPRESSED = ("gzip", "x-gzip", "deflate")


def monitor_of(request: Request) -> Monitor:
    monitor: Monitor = request.app.state.monitor
    return monitor


def known_pipeline(request: Request, model: str) -> Pipeline:
    """It may still be starting."""
    pipelines = monitor_of(request).pipelines
    if model not in pipelines:
        known = ", ".join(map(repr, pipelines))
        message = f"no model is called {model!r}; this monitor has {known}"
        raise HTTPException(404, {"error": message, "models": list(pipelines)})
    return pipelines[model]


def pipeline_of(request: Request, model: str) -> Pipeline:
    if not (pipeline := known_pipeline(request, model)).started:
        raise RetryLaterError(f"the model {model!r} is still starting")
    return pipeline


@asynccontextmanager
async def held_body(
    request: Request, pipeline: Pipeline, *, unmarked_gzip: bool = False
) -> AsyncIterator[bytes]:
    """The body, inflated, which counts against the model's queue until the block ends.

    With `unmarked_gzip`, gzip is undone even if no header announces it.
    """
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in (*_COMPRESSED, "identity", ""):
        raise UnknownEncodingError(f"the Content-Encoding is {encoding[:50]!r}, expected gzip")
    limits = pipeline.settings.limits
    chunks, size, held = [], 0, int(request.headers.get("content-length", 0))
    _check_size(held, limits.max_body_bytes)
    with ExitStack() as holds:
        holds.enter_context(pipeline.holding(held + _REQUEST_BYTES))
        try:
            async with asyncio.timeout(limits.request_deadline_seconds):
                async for chunk in request.stream():
                    chunks.append(chunk)
                    if (size := size + len(chunk)) > held:  # no length was announced
                        _check_size(size, limits.max_body_bytes)
                        holds.enter_context(pipeline.holding(size - held))
                        held = size
        except (ClientDisconnect, TimeoutError):
            raise InputError("the body did not arrive whole") from None
        body = b"".join(chunks)
        chunks.clear()
        if encoding in _COMPRESSED or (unmarked_gzip and body.startswith(GZIP_MAGIC)):
            body = inflate(body, limits.max_body_bytes)
            holds.close()
            holds.enter_context(pipeline.holding(len(body) + _REQUEST_BYTES))
        yield body


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError(f"the body is too large: limits.max_body_bytes is {limit}")
