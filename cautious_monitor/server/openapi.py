"""How routes describe their failures and their other media types in the OpenAPI document."""

from typing import Any

from cautious_monitor.serving.replies.service import ErrorReply

Responses = dict[int | str, dict[str, Any]]

_MEANINGS = {
    400: "The body or the query cannot be read.",
    401: "The token is missing or wrong.",
    403: "The token does not allow this, or the request came from another site's page.",
    404: "There is no such model.",
    408: "The body arrived too slowly.",
    409: "The model's present state does not allow it, for the reason that the reply gives.",
    413: "The request is past a limit, which the reply names.",
    415: "The Content-Encoding is unknown.",
    422: "The content is not usable.",
    429: "The model's queue is full.",
    503: "The model is starting, the disk is full, or the deadline passed.",
}
_RETRY_AFTER = {
    "description": "Seconds to wait before trying again.",
    "schema": {"type": "integer"},
}


def failures(*statuses: int) -> Responses:
    """Describes these statuses, and those with which the guard may refuse any request."""
    described: Responses = {}
    for status in sorted({401, 403, *statuses}):
        described[status] = {"model": ErrorReply, "description": _MEANINGS[status]}
        if status in (429, 503):
            described[status]["headers"] = {"Retry-After": _RETRY_AFTER}
    # Without a default, FastAPI describes a 422 of its own, which this server never sends.
    described["default"] = {"model": ErrorReply, "description": "Any other failure."}
    return described


def content(media_type: str, description: str) -> dict[str, Any]:
    """Describes a reply that is not JSON, or adds a second media type to one that is."""
    return {"description": description, "content": {media_type: {}}}
