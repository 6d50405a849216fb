"""Request bodies to rows: JSON, JSON Lines, or an Arrow IPC stream."""

import pyarrow as pa

from cautious_monitor.arrays import as_ipc_stream
from cautious_monitor.config import LimitSettings
from cautious_monitor.errors import InputError
from cautious_monitor.formats.arrow_stream import FILE_MAGIC, STREAM_MAGIC, decode_arrow
from cautious_monitor.formats.json_text import as_utf8, check_size, parse_json
from cautious_monitor.formats.limits import check_count
from cautious_monitor.records import Rows, Unreadable

ARROW = "application/vnd.apache.arrow.stream"
_JSON_LINES = ("ndjson", "jsonl", "json-lines")
# Blank lines are not records, but their number needs a limit too.
_LINES_PER_RECORD = 4


def decode_body(body: bytes, content_type: str, limits: LimitSettings) -> Rows:
    """Tells the format from the body before the content type, which callers often get wrong."""
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type == ARROW or body.startswith((STREAM_MAGIC, FILE_MAGIC)):
        return decode_arrow(body, limits)
    marked = any(kind in media_type for kind in _JSON_LINES)
    rows = _decode_text(as_utf8(body).strip(), marked, limits)
    check_count(len(rows), limits)
    return rows


def encode_arrow(table: pa.Table) -> bytes:
    return bytes(as_ipc_stream(table))


def _decode_text(text: bytes, marked_as_lines: bool, limits: LimitSettings) -> list[object]:
    if not text:
        raise InputError("the body is empty")
    newline = b"\n" if b"\n" in text else b"\r"
    first, has_more, _ = text.partition(newline)
    if not (has_more and first.rstrip().endswith(b"}") and isinstance(_line(first, limits), dict)):
        try:
            value = parse_json(text, limits)
        except InputError:
            if not (marked_as_lines and has_more):
                raise
        else:
            return value if isinstance(value, list) else [value]
    check_size(text, limits)
    check_count(text.count(newline) // _LINES_PER_RECORD, limits)
    lines = [line for line in text.split(newline) if line.strip()]
    check_count(len(lines), limits)
    return [_line(line, limits) for line in lines]


def _line(line: bytes, limits: LimitSettings) -> object:
    try:
        return parse_json(line, limits)
    except InputError as error:
        return Unreadable(str(error))
