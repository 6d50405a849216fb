"""What routes read from a request: its model, and its body within the limits."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from cautious_monitor.errors import InputError, TooLargeError
from cautious_monitor.formats.inflating import GZIP_MAGIC, inflate
from cautious_monitor.server.replies import UnknownEncodingError
from cautious_monitor.serving.models import Models
from cautious_monitor.serving.served_model import ServedModel

# What a request costs beside its body, so that the queue also bounds a flood of tiny ones.
_REQUEST_BYTES = 8192
_COMPRESSED = ("gzip", "x-gzip", "deflate")


def models_of(request: Request) -> Models:
    models: Models = request.app.state.models
    return models


def known_model(request: Request, name: str) -> ServedModel:
    """It may still be starting."""
    models_of(request).check_opened(name)
    models = models_of(request).by_name
    if name not in models:
        known = ", ".join(map(repr, models))
        message = f"no model is called {name!r}; this monitor has {known}"
        raise HTTPException(404, {"error": message, "models": list(models)})
    return models[name]


def serving_model(request: Request, name: str) -> ServedModel:
    (model := known_model(request, name)).check_serving()
    return model


@asynccontextmanager
async def held_body(
    request: Request, model: ServedModel, *, unmarked_gzip: bool = False
) -> AsyncIterator[bytes]:
    """The body, inflated, which counts against the model's queue until the block ends.

    With `unmarked_gzip`, gzip is undone even if no header announces it.
    """
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in (*_COMPRESSED, "identity", ""):
        raise UnknownEncodingError(f"the Content-Encoding is {encoding[:50]!r}, expected gzip")
    limits = model.settings.limits
    chunks, size, held = [], 0, int(request.headers.get("content-length", 0))
    _check_size(held, limits.max_body_bytes)
    with ExitStack() as holds:
        holds.enter_context(model.holding(held + _REQUEST_BYTES))
        try:
            async with asyncio.timeout(limits.request_deadline_seconds):
                async for chunk in request.stream():
                    chunks.append(chunk)
                    if (size := size + len(chunk)) > held:  # no length was announced
                        _check_size(size, limits.max_body_bytes)
                        holds.enter_context(model.holding(size - held))
                        held = size
        except (ClientDisconnect, TimeoutError):
            raise InputError("the body did not arrive whole") from None
        body = b"".join(chunks)
        chunks.clear()
        if encoding in _COMPRESSED or (unmarked_gzip and body.startswith(GZIP_MAGIC)):
            body = inflate(body, limits.max_body_bytes)
            holds.close()
            holds.enter_context(model.holding(len(body) + _REQUEST_BYTES))
        yield body


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError(f"the body is too large: limits.max_body_bytes is {limit}")
