"""Request bodies to rows: JSON, JSON Lines, or an Arrow IPC stream."""

import json

import orjson
import pyarrow as pa

from cautious_monitor.config import LimitSettings
from cautious_monitor.errors import InputError, TooLargeError
from cautious_monitor.records import Rows, Unreadable

ARROW = "application/vnd.apache.arrow.stream"
_JSON_LINES = ("ndjson", "jsonl", "json-lines", "json-seq")


def decode_body(body: bytes, content_type: str, limits: LimitSettings) -> Rows:
    """Whatever is not marked as Arrow is tried as JSON, since callers often mark it wrongly."""
    media_type = content_type.partition(";")[0].strip().lower()
    rows = _decode_arrow(body) if media_type == ARROW else _decode_text(body, media_type)
    if len(rows) > limits.max_request_records:
        raise TooLargeError(
            f"the body holds {len(rows)} records, and limits.max_request_records is "
            f"{limits.max_request_records}"
        )
    return rows


def encode_arrow(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def _decode_arrow(body: bytes) -> pa.Table:
    try:
        table = pa.ipc.open_stream(body).read_all()
        table.validate(full=True)  # or a wrong offset would read beyond its buffer
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"the body is not a valid Arrow IPC stream: {error}") from None
    return table


def _decode_text(body: bytes, media_type: str) -> list[object]:
    body = body.removeprefix(b"\xef\xbb\xbf")
    if not any(kind in media_type for kind in _JSON_LINES):
        value = _parse(body)
        if not isinstance(value, Unreadable):
            return value if isinstance(value, list) else [value]
        if not isinstance(_parse(body.lstrip().partition(b"\n")[0]), dict):
            raise InputError(f"the body is {value.detail}")
    return [_parse(line) for line in body.splitlines() if line.strip()]


def _parse(text: bytes) -> object:
    try:
        return orjson.loads(text)
    except ValueError:
        pass
    try:
        # Python's own encoder writes NaN and Infinity, which should cost only their record.
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        return Unreadable(f"not valid JSON: {error}")
