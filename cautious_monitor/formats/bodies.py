"""Request bodies to rows: JSON, JSON Lines, or an Arrow IPC stream."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pickle import PickleBuffer
from typing import SupportsIndex, TypeVar

import pyarrow as pa

from cautious_monitor.arrays import as_ipc_stream
from cautious_monitor.config import LimitSettings
from cautious_monitor.errors import InputError, TooLargeError
from cautious_monitor.formats.arrow_stream import FILE_MAGIC, STREAM_MAGIC, decode_arrow
from cautious_monitor.formats.inflating import inflate
from cautious_monitor.formats.json_pieces import PIECE_BYTES
from cautious_monitor.formats.json_text import (
    as_utf8,
    check_size,
    parse_items,
    parse_json,
    parsed_bytes,
)
from cautious_monitor.formats.limits import check_count
from cautious_monitor.formats.offloading import LARGE_BYTES
from cautious_monitor.records import Rows, Unreadable
from cautious_monitor.records.compacting import compacted

ARROW = "application/vnd.apache.arrow.stream"
_JSON_LINES = ("ndjson", "jsonl", "json-lines")
# Blank lines are not records, but their number needs a limit too.
_LINES_PER_RECORD = 4
LEAST_PIECE_BYTES = 32 << 10

Row = TypeVar("Row")
Collect = Callable[[Iterable[list[object]]], Rows]
"""Joins the groups of rows that text is parsed into."""


@dataclass(frozen=True)
class Body:
    """A request's, in the pieces in which it arrived. All but the last are large."""

    pieces: Sequence[bytes]
    content_type: str = ""
    is_compressed: bool = False

    @property
    def size_bytes(self) -> int:
        return sum(map(len, self.pieces))

    @property
    def kind(self) -> bytes:
        """Bodies of the same kind can usually be joined. It is empty for plain JSON."""
        start = self.pieces[0]
        if start.startswith(STREAM_MAGIC):  # then the schema's length, and the schema
            return start[: min(8 + int.from_bytes(start[4:8], "little"), LEAST_PIECE_BYTES)]
        return b"other" * (self.is_compressed or start.startswith(FILE_MAGIC))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        """Large pieces go as buffers, which Ray copies only once. They come back as views."""
        pieces = [p if len(p) < LEAST_PIECE_BYTES else PickleBuffer(p) for p in self.pieces]
        return Body, (pieces, self.content_type, self.is_compressed)


@dataclass(frozen=True)
class Decoded:
    rows: Rows
    is_arrow: bool
    size_bytes: int
    """About the memory that the rows take."""


def decode_request(body: Body, limits: LimitSettings, fields: Sequence[str]) -> Decoded:
    """Much JSON becomes a table of these fields, since dicts take far more memory."""
    content = b"".join(body.pieces)
    if body.is_compressed:
        content = inflate(content, limits.max_body_bytes)
    if is_arrow(content, body.content_type):
        table = decode_arrow(content, limits)
        return Decoded(table, True, table.get_total_buffer_size())
    size = parsed_bytes(content)
    collect = partial(compacted, fields=fields) if size > LARGE_BYTES else as_list
    return Decoded(decode_body(content, body.content_type, limits, collect), False, size)


def as_list(groups: Iterable[list[object]]) -> Rows:
    return list(chain.from_iterable(groups))


def decode_body(
    body: bytes, content_type: str, limits: LimitSettings, collect: Collect = as_list
) -> Rows:
    if is_arrow(body, content_type):
        return decode_arrow(body, limits)
    text = as_utf8(body).strip()
    if not text:
        raise InputError("the body is empty")
    newline = b"\n" if b"\n" in text else b"\r"
    first_end = text.find(newline)
    if first_end < 0 or not _is_record(text[:first_end], limits):
        try:
            return collect(_counted(parse_items(text, limits), limits))
        except InputError as error:
            is_marked = any(kind in _media_type(content_type) for kind in _JSON_LINES)
            if first_end < 0 or not is_marked or isinstance(error, TooLargeError):
                raise
    check_size(text, limits)
    check_count(text.count(newline) // _LINES_PER_RECORD, limits)
    groups = _counted(_lines(text, newline), limits)
    return collect([_line(line, limits) for line in lines] for lines in groups)


def is_arrow(body: bytes, content_type: str) -> bool:
    """Tells the format from the body before the content type, which callers often get wrong."""
    return body.startswith((STREAM_MAGIC, FILE_MAGIC)) or _media_type(content_type) == ARROW


def encode_arrow(table: pa.Table) -> bytes:
    return bytes(as_ipc_stream(table))


def _media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def _counted(groups: Iterable[list[Row]], limits: LimitSettings) -> Iterator[list[Row]]:
    count = 0
    for group in groups:
        check_count(count := count + len(group), limits)
        yield group


def _lines(text: bytes, newline: bytes) -> Iterator[list[bytes]]:
    start = 0
    while start < len(text):
        if (end := text.find(newline, start + PIECE_BYTES)) < 0:
            end = len(text)
        yield [line for line in text[start:end].split(newline) if line.strip()]
        start = end + 1


def _is_record(line: bytes, limits: LimitSettings) -> bool:
    return line.rstrip().endswith(b"}") and isinstance(_line(line, limits), dict)


def _line(line: bytes, limits: LimitSettings) -> object:
    try:
        return parse_json(line, limits)
    except InputError as error:
        return Unreadable(str(error))
