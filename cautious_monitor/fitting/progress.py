"""How long jobs say where they are."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Is told the step in hand, how many of its parts are done, and how many it has, if known."""


def no_progress(step: str, done: int, total: int | None) -> None:
    pass


def counter(progress: Progress, step: str, total: int) -> Callable[[], None]:
    """Starts a step, and returns what to call after each of its parts."""
    done = iter(range(total + 1))

    def advance() -> None:
        progress(step, next(done), total)

    advance()
    return advance
