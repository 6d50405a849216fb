"""Brings a journal from an earlier format to the present one, a version at a time.

A migration works on stored bytes and JSON alone, so that later changes to the code cannot alter
it. To change the format, raise the version in `formats.py` and add a function to MIGRATIONS.
"""

from collections.abc import Callable

from cautious_monitor.storage.database import WritableDatabase
from cautious_monitor.storage.formats import JOURNAL
from cautious_monitor.storage.to_format_2 import to_format_2

MIGRATIONS: dict[int, Callable[[WritableDatabase], None]] = {1: to_format_2}
"""By the version that each one starts from."""


def migrate(database: WritableDatabase) -> None:
    """All steps share one transaction, so a crash leaves the journal in its old format."""
    with database.explained():
        stored_version = database.value("PRAGMA user_version")
    if stored_version == JOURNAL.version:
        return
    database.take_over()
    with database.transaction():
        for version in range(stored_version, JOURNAL.version):
            MIGRATIONS[version](database)
        database.execute(f"PRAGMA user_version = {JOURNAL.version}")
