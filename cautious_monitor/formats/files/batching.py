"""Rows into batches that are bounded in bytes as well as in number."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

BATCH_BYTES = 16 << 20

_Row = TypeVar("_Row")


def batched(sized_rows: Iterable[tuple[_Row, int]], batch_rows: int) -> Iterator[list[_Row]]:
    batch: list[_Row] = []
    total = 0
    for row, size in sized_rows:
        batch.append(row)
        total += size
        if len(batch) == batch_rows or total >= BATCH_BYTES:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch
