"""Reads a journal while its aggregator writes, for reviews, refits and exports."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cautious_monitor.arrays import Columnar, Floats, Ints
from cautious_monitor.storage.database import Database
from cautious_monitor.storage.entries import SELECT_BATCHES, Entries, Objects, decode_batch
from cautious_monitor.storage.payloads import read_payload

# A few batches at a time: one long read would keep the write-ahead log from being reused.
_PAGE = 64


@dataclass(frozen=True)
class Kept(Columnar):
    """Entries with what the record brought. `probabilities` is padded with zeros."""

    entries: Entries
    embeddings: Floats
    probabilities: Floats
    class_counts: Ints
    raw_confidences: Floats
    inputs: Objects
    """Bytes, a string or a {question, choices} dict where raw inputs are kept, else None."""

    @classmethod
    def empty(cls) -> "Kept":
        matrix, vector = np.zeros((0, 0), np.float32), np.zeros(0)
        return cls(Entries.empty(), matrix, matrix, np.zeros(0, int), vector, np.zeros(0, object))


class Reader:
    def __init__(self, database: Database) -> None:
        self._database = database

    def oldest_first(self) -> Iterator[Entries]:
        """Each batch that was there at the start, and is not forgotten before its turn."""
        row, last = -1, self._database.value("SELECT max(first_row) FROM batches")
        where = "WHERE first_row > ? AND first_row <= ? ORDER BY first_row"
        while page := self._page(where, row, last):
            yield from page
            row = int(page[-1].rows[0])

    def newest_first(self, version: str | None = None, labelled: bool = False) -> Iterator[Entries]:
        """`labelled` leaves out the batches that have no label, or have lost their payload."""
        where = "WHERE first_row < ?1 AND version = ifnull(?2, version)"
        if labelled:
            where += " AND truths.body NOT NULL"
            where += " AND first_row >= (SELECT min(first_row) FROM payloads)"
        row = 1 << 62
        while page := self._page(f"{where} ORDER BY first_row DESC", row, version):
            yield from page
            row = int(page[-1].rows[0])

    def latest(self, records: int, batches: int, version: str | None = None) -> Entries:
        """About this many of the newest records, oldest first."""
        parts: list[Entries] = []
        for batch in self.newest_first(version):
            parts.append(batch)
            records -= len(batch)
            if records <= 0 or len(parts) >= batches:
                break
        return Entries.concatenate([Entries.empty(), *reversed(parts)])

    def with_payloads(self, entries: Entries, inputs: bool = False) -> Kept:
        """Those of the entries whose payload is still kept, in order of arrival."""
        entries = entries.take(np.argsort(entries.rows))
        parts, end = [], len(entries)
        while end and (first_row := self._batch_of(int(entries.rows[end - 1]))) is not None:
            start = int(entries.rows.searchsorted(first_row))
            if (payload := self.payload(first_row)) is not None:
                chosen = entries.take(np.arange(start, end))
                parts.append(_kept(chosen, payload.take(chosen.rows - first_row), inputs))
            end = start
        return Kept.concatenate([Kept.empty(), *reversed(parts)])

    def payload(self, first_row: int) -> pa.RecordBatch | None:
        """Of the batch that starts at this row, if it is still kept."""
        return read_payload(self._database, first_row)

    def _batch_of(self, row: int) -> int | None:
        """The batch's first row, or None if it has been forgotten since it was read."""
        with self._database.explained():
            first: int | None = self._database.value(
                "SELECT max(first_row) FROM batches WHERE first_row <= ?", row
            )
        return first

    def _page(self, where: str, *values: object) -> list[Entries]:
        with self._database.explained():
            rows = self._database.execute(
                f"{SELECT_BATCHES} {where} LIMIT {_PAGE}", *values
            ).fetchall()
        return [decode_batch(self._database, row) for row in rows]


def _kept(entries: Entries, payload: pa.RecordBatch, inputs: bool) -> Kept:
    raw = np.full(len(entries), None)
    if inputs and "inputs" in payload.schema.names:
        raw[:] = payload["inputs"].to_pylist()
    return Kept(
        entries,
        payload["embeddings"].flatten().to_numpy().reshape(len(entries), -1),
        payload["probabilities"].flatten().to_numpy().reshape(len(entries), -1),
        payload["class_counts"].to_numpy(),
        payload["raw_confidences"].to_numpy(),
        raw,
    )
