"""One model's journal, as its single writer sees it: all its tables under one transaction."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import orjson

from cautious_monitor.arrays import Floats
from cautious_monitor.config import JournalSettings
from cautious_monitor.errors import MonitorError
from cautious_monitor.storage import state
from cautious_monitor.storage.database import WritableDatabase
from cautious_monitor.storage.ledger import Ledger
from cautious_monitor.storage.migrations import migrate
from cautious_monitor.storage.payloads import Payloads
from cautious_monitor.storage.retention import first_row_to_keep
from cautious_monitor.storage.waiting import WaitingLabels
from cautious_monitor.windows.sum_table import Key


@dataclass(frozen=True)
class JournalStatus:
    records: int
    waiting_labels: int
    disk_bytes: int
    max_disk_bytes: int
    index_bytes: int
    free_disk_bytes: int
    error: str | None
    """Why the last write failed, until one succeeds."""


class Journal:
    """Write inside `transaction`. After one that failed, call `reload` before anything else."""

    def __init__(self, database: WritableDatabase, settings: JournalSettings) -> None:
        self._database = database
        self._settings = settings
        migrate(database)
        self._ledger_is_sound = False
        self.reload()

    def reload(self) -> None:
        """Forgets whatever was changed in memory and not committed."""
        with self._database.explained():
            if not self._ledger_is_sound:  # reading every id is too slow to do without cause
                self.ledger = Ledger(self._database)
                self._ledger_is_sound = True
            self.payloads = Payloads(self._database, self._settings)
            self.waiting = WaitingLabels(self._database, self._settings.max_waiting_labels)
        self._documents: dict[str, bytes] = {}

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._ledger_is_sound = False
        try:
            with self._database.transaction():
                yield
            self.ledger.committed()
            self._ledger_is_sound = True
        except MonitorError:  # anything else, such as Ctrl-C, may have come just after the commit
            self.ledger.rolled_back()
            self._ledger_is_sound = True
            raise
        finally:
            self.payloads.finish()

    def read_document(self, name: str) -> Any:
        """The JSON document of this name, or None."""
        with self._database.explained():
            if (body := state.read_document(self._database, name)) is None:
                return None
        self._documents[name] = body
        return orjson.loads(body)

    def write_document(self, name: str, document: Mapping[str, object]) -> bool:
        """Whether it had changed. If not, nothing is written, which spares an idle disk."""
        body = orjson.dumps(document)
        if changed := body != self._documents.get(name):
            state.write_document(self._database, name, body)
            self._documents[name] = body
        return changed

    def read_sums(self) -> dict[Key, Floats]:
        with self._database.explained():
            return state.read_sums(self._database)

    def write_sums(self, changes: Mapping[Key, Floats | None]) -> None:
        state.write_sums(self._database, changes)

    def forget_old(self, now: float) -> int:
        """Applies the retention limits, and returns how many waiting labels expired."""
        limits = self._settings
        first_row = first_row_to_keep(self.ledger, self._database.used_bytes(), limits, now)
        self.ledger.forget_before(first_row)
        self.payloads.forget_before(first_row)
        self.payloads.trim()
        return self.waiting.expire(now - limits.label_wait_seconds)

    def status(self, error: str | None) -> JournalStatus:
        return JournalStatus(
            records=len(self.ledger),
            waiting_labels=len(self.waiting),
            disk_bytes=self._database.size_bytes() + self.payloads.nbytes,
            max_disk_bytes=self._settings.max_record_bytes + self._settings.max_payload_bytes,
            index_bytes=self.ledger.index.nbytes,
            free_disk_bytes=self._database.free_disk_bytes(),
            error=error,
        )
