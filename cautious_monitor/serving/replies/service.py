"""Replies about the service as a whole: failures and probes."""

from cautious_monitor.serving.replies.base import Absent, Reply


class ErrorReply(Reply):
    """A failure."""

    error: str
    """What went wrong, in words."""
    models: list[str] | Absent = None
    """The models that are served, if the request named another."""


class AliveReply(Reply):
    """Whether the monitor needs no restart."""

    alive: bool
    """False while Ray does not answer."""


class ReadyReply(Reply):
    """Whether the monitor can take traffic."""

    ready: bool
    """True once every model can score."""
