"""Calls the route for predictions directly. FastAPI's way there costs more than a record does."""

from fastapi import FastAPI, Request
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from cautious_monitor.errors import MonitorError
from cautious_monitor.server.record_routes import predictions
from cautious_monitor.server.replies import failure_reply

_START, _END = "/v1/models/", "/predictions"


class PredictionsFirst:
    """ASGI middleware."""

    def __init__(self, app: FastAPI) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if scope.get("method") != "POST" or not (path.startswith(_START) and path.endswith(_END)):
            await self._app(scope, receive, send)
            return
        scope["app"] = self._app
        request = Request(scope, receive)
        try:
            reply = await predictions(request, path[len(_START) : -len(_END)])
        except (MonitorError, HTTPException) as error:
            reply = await failure_reply(request, error)
        await reply(scope, receive, send)
