"""Splits a batch, so that a table of distances stays small however many rows there are."""

from collections.abc import Iterator

_CHUNK_ROWS = 1024


def chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK_ROWS) for start in range(0, count, _CHUNK_ROWS))
