"""How routes answer, and the one place where a failure becomes an HTTP status."""

from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from cautious_monitor.errors import (
    InputError,
    OverloadedError,
    RetryLaterError,
    TooLargeError,
    WrongStateError,
)
from cautious_monitor.refitting.progress import RefitProgress


class UnknownEncodingError(InputError):
    """The body is compressed in a way that the server cannot undo."""


_STATUSES = (
    (UnknownEncodingError, 415),
    (TooLargeError, 413),
    (WrongStateError, 409),
    (InputError, 400),
    (OverloadedError, 429),
    (RetryLaterError, 503),
)
_RETRY_AFTER = {"Retry-After": "1"}


def json_reply(content: Any, status: int = 200, headers: Any = None) -> Response:
    body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, status, headers, "application/json")


def described_refit(progress: RefitProgress) -> dict[str, Any]:
    """Row numbers are the journal's own business."""
    return {name: value for name, value in vars(progress).items() if name != "first_row"}


async def failure_reply(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return json_reply({"error": f"{first['loc'][-1]}: {first['msg']}"}, 400)
    if isinstance(error, HTTPException):
        details = error.detail if isinstance(error.detail, dict) else {"error": error.detail}
        return json_reply(details, error.status_code, error.headers)
    # What is left is the deployment's fault. The caller should keep its records and try again.
    status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 503)
    message = str(error).encode(errors="replace").decode()
    return json_reply({"error": message}, status, _RETRY_AFTER if status in (429, 503) else None)
