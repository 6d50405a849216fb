"""One model's aggregator. Whatever a call returns has been committed."""

import copy
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np

from cautious_monitor.aggregation.memory import Lineage, Memory
from cautious_monitor.aggregation.snapshot import JournalStatus, Snapshot
from cautious_monitor.arrays import Ints
from cautious_monitor.config import ModelSettings
from cautious_monitor.errors import MonitorError, RetryLaterError
from cautious_monitor.records import Labels
from cautious_monitor.scoring.scores import Scores
from cautious_monitor.serving.results import LabelStatus
from cautious_monitor.serving.scorer import Scored
from cautious_monitor.storage import state
from cautious_monitor.storage.database import WritableDatabase
from cautious_monitor.storage.entries import Entries, Packed, no_truths, pack_scores, pack_truths
from cautious_monitor.storage.folder import ModelFolder
from cautious_monitor.storage.ledger import Ledger
from cautious_monitor.storage.payloads import Payloads
from cautious_monitor.storage.retention import first_row_to_keep
from cautious_monitor.storage.waiting import WaitingLabels
from cautious_monitor.windows.sliding import Point, Windows

# An actor outlives its killed driver by a few seconds, and holds the lock until it goes.
LOCK_WAIT_SECONDS = 30
_DOCUMENT = "aggregator"


class Aggregator:
    """`first_version` is the shelved bundle that serves if the journal is new."""

    def __init__(
        self,
        folder: ModelFolder,
        settings: ModelSettings,
        first_version: str,
        lock_wait_seconds: float = LOCK_WAIT_SECONDS,
    ) -> None:
        self._folder = folder
        self._settings = settings
        self._first_lineage = Lineage(first_version, (first_version,))
        self._profile_of = lru_cache(4)(lambda version: folder.bundle(version).profile)
        self._write_error: str | None = None
        self._database = WritableDatabase(folder.journal, lock_wait_seconds)
        try:
            with self._database.explained():
                self._ledger = Ledger(self._database)
                self._restore()
            self._database.take_over()
        except BaseException:
            self._database.close()
            raise

    def add_records(
        self, scored: Scored, refused: Sequence[str], truncated: int, now: float
    ) -> Scores:
        """The answer for each record: its own scores, or for a repeated id the first ones.

        `refused` holds the reason of each record that did not get this far.
        """
        ids: list[str] = scored.scores.id.tolist()
        with self._commit():
            counters = self._memory.counters
            counters.reject(refused)
            counters.truncated_records += truncated
            firsts = _first_places(ids)
            distinct = _standing(firsts)
            found, known = self._ledger.find([ids[place] for place in distinct.tolist()])
            new = np.delete(distinct, found)
            fresh = self._count(scored.take(new), now) if len(new) else Entries.empty()
            counters.repeated_records += len(ids) - len(new)
        self._ledger.settle(appended=fresh.ids.tolist())
        answer_at = np.empty(len(ids), int)
        answer_at[np.concatenate([new, distinct[found]])] = np.arange(len(distinct))
        return Entries.concatenate([fresh, known]).take(answer_at[firsts]).scores

    def add_labels(self, labels: Labels, refused: int, now: float) -> Ints:
        """A LabelStatus for each label. Of several for one id, the last stands."""
        ids: list[str] = labels.ids.to_pylist()
        lasts = len(ids) - 1 - _first_places(ids[::-1])[::-1]
        distinct = _standing(lasts)
        truths = pack_truths(labels.truth, labels.selected)
        statuses = np.empty(len(ids), int)
        with self._commit():
            found, entries = self._ledger.find([ids[place] for place in distinct.tolist()])
            known, early = distinct[found], np.delete(distinct, found)
            statuses[known] = np.where(
                entries.truth.given, LabelStatus.REPLACED, LabelStatus.JOINED
            )
            self._join(entries, truths[known], now)
            taken = self._waiting.add([ids[place] for place in early.tolist()], truths[early], now)
            statuses[early] = np.where(taken, LabelStatus.WAITING, LabelStatus.NO_ROOM)
            self._memory.counters.rejected_labels += refused + int((~taken).sum())
        return statuses[lasts]

    def count_unreadable_bodies(self, count: int) -> None:
        with self._commit():
            self._memory.counters.reject(["body"] * count)

    def snapshot(self, now: float) -> Snapshot:
        """Moves the clock. On a full disk the figures are still reported, with the error."""
        view = self._windows.view(now)
        with suppress(RetryLaterError):
            self._forget_old(now)
        limits = self._settings.journal
        journal = JournalStatus(
            records=len(self._ledger),
            waiting_labels=len(self._waiting),
            disk_bytes=self._database.file_bytes() + self._payloads.nbytes,
            max_disk_bytes=limits.max_record_bytes + limits.max_payload_bytes,
            index_bytes=self._ledger.index.nbytes,
            free_disk_bytes=shutil.disk_usage(self._folder.path).free,
            error=self._write_error,
        )
        return Snapshot(now, copy.deepcopy(self._memory.counters), view, journal)

    def history(self, window: str, now: float) -> list[Point]:
        return self._windows.history(window, now)

    def lineage(self) -> Lineage:
        return self._memory.lineage

    def document(self, name: str) -> bytes | None:
        with self._database.explained():
            return state.read_document(self._database, name)

    def commit_lineage(self, lineage: Lineage, documents: Mapping[str, bytes]) -> None:
        """Commits a change of bundle together with the caller's documents. Safe to repeat."""
        with self._commit():
            if lineage.generation != self._memory.lineage.generation:
                self._windows.restart_tests(self._profile_of(lineage.serving))
            self._memory.lineage = lineage
            for name, body in documents.items():
                state.write_document(self._database, name, body)

    def close(self) -> None:
        self._database.close()

    def _count(self, scored: Scored, now: float) -> Entries:
        first_row, count = self._ledger.next_row, len(scored)
        self._payloads.append(first_row, scored.records, now)
        lineage, version = self._memory.lineage, scored.scores.bundle_version[0]
        current = version == lineage.serving
        counted = self._windows.add_records(
            scored.records, scored.scores, now, None if current else self._profile_of(version)
        )
        entries = Entries(
            rows=np.arange(first_row, first_row + count),
            ids=scored.scores.id,
            segments=scored.records.segments.to_numpy(zero_copy_only=False),
            versions=scored.scores.bundle_version,
            generations=np.full(count, lineage.generation if current else -1),
            packed_scores=pack_scores(counted.served, counted.times, counted.slots),
            packed_truths=no_truths(count),
        )
        self._ledger.append(entries, now)
        self._memory.counters.records += count
        places, truths = self._waiting.claim(entries.ids.tolist())
        self._join(entries.take(places), truths, now)
        return entries

    def _join(self, before: Entries, truths: Packed, now: float) -> None:
        if len(before) == 0:
            return
        after = replace(before, packed_truths=truths.copy())
        # Selecting a record that was already in the fair sample must not take it out.
        after.packed_truths["selected"] &= ~before.in_windows
        for sign, entries in ((-1, before), (1, after)):
            entries = entries.take(entries.in_windows)
            packed, tested = entries.packed_scores, entries.generations == self.lineage().generation
            self._windows.add_labels(
                entries.judged(), packed["time"], packed["slot"], tested, now, sign
            )
        self._ledger.set_truths(after)
        replaced = int(before.truth.given.sum())
        self._memory.counters.replaced_labels += replaced
        self._memory.counters.labels += len(before) - replaced

    def _forget_old(self, now: float) -> None:
        limits = self._settings.journal
        with self._commit():
            first_row = first_row_to_keep(self._ledger, self._database.used_bytes(), limits, now)
            self._ledger.forget_before(first_row)
            self._payloads.forget_before(first_row)
            self._payloads.trim()
            expired = self._waiting.expire(now - limits.label_wait_seconds)
            self._memory.counters.expired_labels += expired
        self._ledger.settle(first_row=first_row)
        self._database.give_back_space()

    def _restore(self) -> None:
        settings, saved = self._settings, state.read_document(self._database, _DOCUMENT)
        self._saved_memory: bytes | None = saved
        self._memory = Memory.from_json(saved) if saved else Memory(self._first_lineage)
        self._windows = Windows(
            self._profile_of(self._memory.lineage.serving),
            settings.windows,
            settings.drift,
            self._memory.windows,
            state.read_sums(self._database),
        )
        self._payloads = Payloads(self._database, settings.journal)
        self._waiting = WaitingLabels(self._database, settings.journal.max_waiting_labels)
        self._memory_is_ahead = False

    @contextmanager
    def _commit(self) -> Iterator[None]:
        """Saves what changed in memory with what was written. On failure, neither has happened."""
        try:
            with self._database.transaction():
                if self._memory_is_ahead:  # the restore after the last failure failed too
                    self._restore()
                yield
                state.write_sums(self._database, self._windows.buckets.take_changes())
                memory = self._memory.to_json()
                if changed := memory != self._saved_memory:
                    state.write_document(self._database, _DOCUMENT, memory)
        except BaseException as error:
            self._write_error = str(error) if isinstance(error, MonitorError) else None
            self._memory_is_ahead = True
            self._payloads.finish()
            with self._database.explained():
                self._restore()
            raise
        self._payloads.finish()
        if changed:
            self._saved_memory, self._write_error = memory, None


def _first_places(ids: list[str]) -> Ints:
    """For each id, where it first occurs."""
    if len(set(ids)) == len(ids):
        return np.arange(len(ids))
    firsts: dict[str, int] = {}
    return np.fromiter(map(firsts.setdefault, ids, range(len(ids))), int, len(ids))


def _standing(places: Ints) -> Ints:
    """Those that point at themselves: one for each id."""
    return np.flatnonzero(places == np.arange(len(places)))
