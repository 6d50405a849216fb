"""The sample store's tables, which are part of the journal."""

from enum import IntEnum


class Reason(IntEnum):
    """Why a record is in the sample store. When room is short, the lowest give way first."""

    RANDOM = 0
    LABEL_WANTED = 1
    LABELLED_OOD = 2
    LABELLED = 3


OUTLASTS_BATCH = f"reason != {Reason.RANDOM:d}"
"""The others go with their batch, in which they can be found by id until then."""

SAMPLE_SCHEMA = (
    # Among records with one reason, the lowest rank goes first. `size` is its bytes on disk.
    """CREATE TABLE IF NOT EXISTS samples (
        row INTEGER PRIMARY KEY, reason INTEGER NOT NULL, rank REAL NOT NULL,
        size INTEGER NOT NULL, received REAL NOT NULL, id TEXT NOT NULL, version TEXT NOT NULL,
        truth BLOB NOT NULL, body BLOB NOT NULL
    )""",
    "CREATE INDEX IF NOT EXISTS samples_by_rank ON samples (reason, rank, size)",
    # Ids come in no order, so each entry costs a page of the log. Most samples need none.
    f"CREATE INDEX IF NOT EXISTS samples_by_id ON samples (id) WHERE {OUTLASTS_BATCH}",
    # The totals roll back with the rows. `Samples.add` raises them: a trigger doubles its cost.
    "CREATE TABLE IF NOT EXISTS sample_sizes (reason INTEGER PRIMARY KEY, size INTEGER NOT NULL)",
    "INSERT OR IGNORE INTO sample_sizes VALUES (0, 0), (1, 0), (2, 0), (3, 0)",
    """CREATE TRIGGER IF NOT EXISTS sample_deleted AFTER DELETE ON samples BEGIN
        UPDATE sample_sizes SET size = size - old.size WHERE reason = old.reason;
    END""",
    """CREATE TRIGGER IF NOT EXISTS sample_changed AFTER UPDATE OF reason ON samples BEGIN
        UPDATE sample_sizes SET size = size - old.size WHERE reason = old.reason;
        UPDATE sample_sizes SET size = size + new.size WHERE reason = new.reason;
    END""",
)
