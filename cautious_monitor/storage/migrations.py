"""Brings a journal from an earlier format to the present one, a version at a time.

A migration works on stored bytes and JSON alone, so that later changes to the code cannot alter
it. To change the format, raise the version in `formats.py` and add a function to MIGRATIONS.
"""

from collections.abc import Callable

import orjson

from cautious_monitor.storage.database import WritableDatabase
from cautious_monitor.storage.formats import JOURNAL
from cautious_monitor.storage.sample_schema import SAMPLE_SCHEMA
from cautious_monitor.storage.state import read_document, write_document


def _split_the_aggregators_document(database: WritableDatabase) -> None:
    """Format 2 gives the lineage, the aggregator and the evaluator a document each."""
    if (body := read_document(database, "aggregator")) is None:
        return
    old = orjson.loads(body)
    drift = old["windows"]["drift"]
    segments = drift["streams"]
    tests = {"calibration": {"latch": drift["calibration"], "last_data": drift["last_label"]}}
    if all_traffic := segments.pop("-1", None):
        tests["ood"] = all_traffic
        tests["shift"] = {"latch": drift["shift"], "last_data": all_traffic["last_record"]}
    documents = {
        "lineage": old["lineage"],
        "aggregator": {"counters": old["counters"], "segments": old["windows"]["segments"]},
        "evaluator": {"tests": tests, "segments": segments},
    }
    for name, document in documents.items():
        write_document(database, name, orjson.dumps(document))


def _to_format_2(database: WritableDatabase) -> None:
    _split_the_aggregators_document(database)
    for statement in SAMPLE_SCHEMA:
        database.execute(statement)


MIGRATIONS: dict[int, Callable[[WritableDatabase], None]] = {1: _to_format_2}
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
