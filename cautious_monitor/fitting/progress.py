"""Progress reports from long-running jobs."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with the current step's name, the parts of it done, and their total if known."""


def no_progress(step: str, done: int, total: int | None) -> None:
    pass


def counter(progress: Progress, step: str, total: int) -> Callable[[], None]:
    """Starts a step, and returns what to call after each of its parts."""
    done = iter(range(total + 1))

    def advance() -> None:
        progress(step, next(done), total)

    advance()
    return advance
