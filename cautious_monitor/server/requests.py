"""What routes read from a request: its model, and its body within the limits."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException, Request

from cautious_monitor.formats.inflating import GZIP_MAGIC
from cautious_monitor.server.replies import UnknownEncodingError
from cautious_monitor.server.uploads import Upload
from cautious_monitor.serving.models import Models
from cautious_monitor.serving.served_model import ServedModel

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
    request: Request, model: ServedModel, inflate: bool = True
) -> AsyncIterator[Upload]:
    """The body, which counts against the model's queue until the block ends.

    Gzip is recognised even if no header announces it.
    """
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in (*_COMPRESSED, "identity", ""):
        raise UnknownEncodingError(f"the Content-Encoding is {encoding[:50]!r}, expected gzip")
    arriving = request.app.state.arriving[model.name]
    upload = Upload(model, arriving, int(request.headers.get("content-length", 0)))
    try:
        await upload.receive(request.stream())
        upload.is_compressed = encoding in _COMPRESSED or upload.pieces[0].startswith(GZIP_MAGIC)
        if upload.is_compressed and inflate:
            await upload.inflate()
        yield upload
    finally:
        upload.release()
