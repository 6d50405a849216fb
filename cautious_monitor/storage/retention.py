"""Which records to forget."""

from cautious_monitor.config import JournalSettings
from cautious_monitor.storage.ledger import Ledger

# Keeps one pass short. More remains for the next one, a second later.
_BATCHES_PER_PASS = 10_000


def first_row_to_keep(
    ledger: Ledger, ledger_bytes: int, settings: JournalSettings, now: float
) -> int:
    """Whole batches go, oldest first, until the rest are within every limit."""
    first_row = ledger.first_row
    for end_row, received, size in ledger.oldest_batches(_BATCHES_PER_PASS):
        young = now - received < settings.horizon_seconds
        few = ledger.next_row - first_row <= settings.max_records
        if young and few and ledger_bytes <= settings.max_record_bytes:
            break
        first_row, ledger_bytes = end_row, ledger_bytes - size
    return first_row
