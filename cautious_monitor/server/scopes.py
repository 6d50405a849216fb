"""Reads a request's ASGI scope directly, where every microsecond is paid for each record."""

from starlette.types import Scope

HAS_ARRIVED = "cautious_monitor.has_arrived"
"""A key that the scope has once the whole body is there."""


def headers_of(scope: Scope) -> dict[bytes, bytes]:
    """Of a repeated header, the first."""
    return dict(reversed(scope["headers"]))
