"""Replies about the service as a whole: failures and probes."""

from cautious_monitor.serving.replies.base import Absent, Reply


class ErrorReply(Reply):
    """A failure."""

    error: str
    """What went wrong, in words."""
    models: list[str] | Absent = None
    """The models that are served, if the request named another."""


class AliveReply(Reply):
    """The process answers."""

    alive: bool
    """Always true."""


class ReadyReply(Reply):
    """Whether the monitor can take traffic."""

    ready: bool
    """True once every model can score."""
