"""Every kept record's id, scores and truth, found by id."""

import sqlite3
from collections.abc import Sequence

import numpy as np
import orjson

from cautious_monitor.arrays import Ints
from cautious_monitor.storage import state
from cautious_monitor.storage.checksums import seal
from cautious_monitor.storage.database import MAX_BATCH_RECORDS, WritableDatabase
from cautious_monitor.storage.entries import (
    SELECT_BATCHES,
    TRUTHS,
    Entries,
    decode_batch,
    no_truths,
    unpack,
)
from cautious_monitor.storage.id_index import IdIndex, hash_ids

_IDS_PER_LOAD = 1 << 18
_NO_HASHES: Ints = np.zeros(0, np.int64)


class Ledger:
    """Changes go inside a transaction of the database, then `committed` or `rolled_back`."""

    def __init__(self, database: WritableDatabase) -> None:
        self._database = database
        self.index = IdIndex()
        self.first_row = self.next_row = 0
        self._appended = _NO_HASHES
        self._kept_from = 0
        self._load()

    def __len__(self) -> int:
        return self.next_row - self.first_row

    def committed(self) -> None:
        """Updates the index and the row numbers, which a rollback could not undo."""
        self._add_to_index(self._appended)
        self._appended = _NO_HASHES
        if self._kept_from > self.first_row:
            self.first_row = self._kept_from
            self.index.forget_before(self.first_row)

    def rolled_back(self) -> None:
        self._appended, self._kept_from = _NO_HASHES, self.first_row

    def append(self, entries: Entries, now: float) -> None:
        """Stores entries of one version and generation, numbered from `next_row`.

        At most once in a transaction.
        """
        for start in range(0, len(entries), MAX_BATCH_RECORDS):
            rows = slice(start, start + MAX_BATCH_RECORDS)
            ids, segments = entries.ids[rows].tolist(), entries.segments[rows].tolist()
            self._database.execute(
                "INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                self.next_row + len(self._appended),
                len(ids),
                now,
                int(entries.generations[0]),
                entries.versions[0],
                seal(orjson.dumps(ids)),
                seal(orjson.dumps(segments)) if any(segments) else None,
                seal(entries.packed_scores[rows].tobytes()),
            )
            self._appended = np.concatenate([self._appended, hash_ids(ids)])

    def find(self, ids: Sequence[str]) -> tuple[Ints, Entries]:
        """The places of the ids that are known, and their entries."""
        places, rows = self.index.candidates(hash_ids(ids))
        if len(rows) == 0:
            return places, Entries.empty()
        order = np.argsort(rows, kind="stable")[np.count_nonzero(rows < self.first_row) :]
        places, rows = places[order], rows[order]
        found_places, found = [np.zeros(0, int)], [Entries.empty()]
        start = 0
        while start < len(rows):
            batch = self._batch_at(int(rows[start]))
            end = int(rows.searchsorted(batch.rows[-1], side="right"))
            found.append(batch.take(rows[start:end] - batch.rows[0]))
            found_places.append(places[start:end])
            start = end
        places, entries = np.concatenate(found_places), Entries.concatenate(found)
        same_id = entries.ids == np.array([ids[place] for place in places.tolist()], object)
        return places[same_id], entries.take(same_id)

    def set_truths(self, entries: Entries) -> None:
        entries = entries.take(np.argsort(entries.rows))
        start = 0
        while start < len(entries):
            first_row, count, sealed = self._database.execute(
                "SELECT first_row, count, body FROM batches LEFT JOIN truths USING (first_row) "
                "WHERE first_row <= ? ORDER BY first_row DESC LIMIT 1",
                int(entries.rows[start]),
            ).fetchone()
            truths = no_truths(count)
            if sealed:
                truths[:] = unpack(self._database.unseal(sealed, "some labels"), count, TRUTHS)
            end = int(entries.rows.searchsorted(first_row + count))
            truths[entries.rows[start:end] - first_row] = entries.packed_truths[start:end]
            self._database.execute(
                "INSERT OR REPLACE INTO truths VALUES (?, ?)", first_row, seal(truths.tobytes())
            )
            start = end

    def oldest_batches(self, limit: int) -> sqlite3.Cursor:
        """For each: the row after its last, when it arrived, and its bytes."""
        return self._database.execute(
            "SELECT first_row + count, received, "
            "length(ids) + length(scores) + ifnull(length(segments), 0) "
            "FROM batches ORDER BY first_row LIMIT ?",
            limit,
        )

    def forget_before(self, row: int) -> None:
        for table in ("batches", "truths"):
            self._database.execute(f"DELETE FROM {table} WHERE first_row < ?", row)
        if self.first_row < row == self.next_row:  # numbers must not begin again after a restart
            state.write_document(self._database, "ledger", orjson.dumps({"next_row": row}))
        self._kept_from = row

    def _add_to_index(self, hashes: Ints) -> None:
        self.index.add(hashes, self.next_row)
        self.next_row += len(hashes)

    def _batch_at(self, row: int) -> Entries:
        stored = self._database.execute(
            f"{SELECT_BATCHES} WHERE first_row <= ? ORDER BY first_row DESC LIMIT 1", row
        ).fetchone()
        return decode_batch(self._database, stored)

    def _load(self) -> None:
        """Rebuilds the index, and checks every checksum on the way."""
        first = self._database.value("SELECT min(first_row) FROM batches")
        if first is None and (emptied := state.read_document(self._database, "ledger")):
            first = orjson.loads(emptied)["next_row"]
        self.first_row = self.next_row = first or 0
        ids: list[str] = []
        for first_row, _, _, _, sealed_ids, *others in self._database.execute(
            f"{SELECT_BATCHES} ORDER BY first_row"
        ):
            if first_row != self.next_row + len(ids):
                raise self._database.damaged(f"records before number {first_row} are missing")
            for sealed in filter(None, others):
                self._database.unseal(sealed, "a batch of records")
            ids += orjson.loads(self._database.unseal(sealed_ids, "a batch of ids"))
            if len(ids) >= _IDS_PER_LOAD:
                self._add_to_index(hash_ids(ids))
                ids = []
        self._add_to_index(hash_ids(ids))
