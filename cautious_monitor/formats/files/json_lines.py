"""JSON Lines, and JSON that is laid out otherwise: one array, or indented objects."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO

import orjson

from cautious_monitor.errors import InputError
from cautious_monitor.formats.files.batching import batched
from cautious_monitor.formats.files.lines import (
    MAX_RECORD_CHARACTERS,
    is_unicode,
    numbered_lines,
    open_text,
    without_marks,
)
from cautious_monitor.records import Rows, Unreadable
from cautious_monitor.records.column_map import ColumnMap

_CHUNK_CHARACTERS = 1 << 20
_DOCUMENT_START = re.compile(r"\s*(\[\s*[{\]]|\{[ \t]*\n\s*\")")
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")


def read(path: Path, batch_rows: int, _: ColumnMap) -> Iterator[Rows]:
    with open_text(path) as file:
        is_document = _DOCUMENT_START.match(file.read(4096))
        file.seek(0)
        records = _document(file) if is_document else _lines(file)
        first = list(islice(records, 2))
        if len(first) == 1 and _is_whole_frame(first[0][0]):
            raise InputError(
                "holds a whole table in one object; write an object for each record, as pandas "
                'does with .to_json(path, orient="records", lines=True)'
            )
        yield from batched(chain(first, records), batch_rows)


def _is_whole_frame(record: object) -> bool:
    """Whether it is in one of pandas' other layouts: by columns, by index, split or as a table."""
    if not isinstance(record, dict) or len(record) < 2:
        return False
    shapes = {tuple(value) if isinstance(value, dict) else None for value in record.values()}
    has_rows = "data" in record and ("columns" in record or "schema" in record)
    return has_rows or (len(shapes) == 1 and None not in shapes)


def _lines(file: IO[str]) -> Iterator[tuple[object, int]]:
    for number, line in numbered_lines(file):
        text = without_marks(line).strip().removesuffix(",")
        if text and not text.startswith(("#", "//", "```")):
            yield _record(number, text), len(text)


def _record(number: int, text: str) -> object:
    try:
        record = orjson.loads(text)
        if not (isinstance(record, dict) and isinstance(record.get("id"), float)):
            return record
    except orjson.JSONDecodeError:
        if not is_unicode(text):
            return Unreadable(f"line {number} is not UTF-8")
    # Slower, but it keeps ids beyond 64 bits and takes NaN, so that a refusal can name the field.
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        return Unreadable(f"line {number} is not JSON: {_cause(error)}")


def _document(file: IO[str]) -> Iterator[tuple[object, int]]:
    """Records from an array or indented objects.

    A syntax error stops the file, since nothing shows where the damaged record ends.
    """
    decode = json.JSONDecoder().raw_decode
    text, start, line, open_arrays = "", 0, 1, 0
    while True:
        between = _BETWEEN_RECORDS.match(text, start)
        assert between is not None
        open_arrays += between[0].count("[") - between[0].count("]")
        start = between.end()
        try:
            record, end = decode(text, start)
        except (ValueError, RecursionError) as error:
            line += text.count("\n", 0, start)
            text, start = text[start:], 0
            more = len(text) < MAX_RECORD_CHARACTERS and file.read(len(text) + _CHUNK_CHARACTERS)
            if more:
                text += more
            elif text:
                raise InputError(
                    f"the record at line {line} is not JSON: {_cause(error)}"
                ) from None
            elif open_arrays > 0:
                raise InputError(f"cut off at line {line}: its array is never closed") from None
            else:
                return
        else:
            yield record, end - start
            start = end


def _cause(error: Exception) -> str:
    return error.msg if isinstance(error, json.JSONDecodeError) else "too long or too deep a value"
