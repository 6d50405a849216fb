"""The limits on how many records one request may bring."""

from cautious_monitor.config import LimitSettings
from cautious_monitor.errors import TooLargeError
from cautious_monitor.records import Expected


def check_count(records: int, limits: LimitSettings) -> None:
    if records > limits.max_request_records:
        raise TooLargeError(
            f"the body holds too many records: limits.max_request_records is "
            f"{limits.max_request_records}"
        )


def padded_bytes(expected: Expected) -> int:
    """A batch is held as matrices, so even an empty record takes as much room as a full one."""
    return 4 * (expected.dimension or 0) + 8 * (expected.class_count or 0)


def check_padding(records: int, expected: Expected, limits: LimitSettings) -> None:
    """Raises if the records would take too much memory once validated."""
    record_bytes = padded_bytes(expected)
    if records * record_bytes > limits.max_padded_bytes:
        raise TooLargeError(
            f"the body holds {records} records, and limits.max_padded_bytes allows "
            f"{limits.max_padded_bytes // record_bytes} of this model's"
        )
