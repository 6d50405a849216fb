"""CSV, with whichever delimiter its header uses. Every cell comes out as text."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cautious_monitor.errors import InputError
from cautious_monitor.formats.files.batching import batched
from cautious_monitor.formats.files.fields import column_positions, field_of, require_a_field
from cautious_monitor.formats.files.lines import (
    MAX_RECORD_CHARACTERS,
    is_unicode,
    numbered_lines,
    open_text,
    without_marks,
)
from cautious_monitor.records import Rows, Unreadable

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_QUOTES = re.compile(r'""*')  # found much faster than '"+'
_QUOTE_MARKER = "\ud800"  # a lone surrogate, which no decoded file holds
_TEXT_FORMULA = re.compile(r'= *"(.*)"')  # ="007" keeps a spreadsheet from dropping the zeros

_Lines = Iterator[tuple[int, str]]


def read(path: Path, batch_rows: int) -> Iterator[Rows]:
    # The module's limit is for the whole process, and by default too small for an image.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_CHARACTERS))
    with open_text(path) as file:
        lines = numbered_lines(file)
        top = list(islice(lines, _HEADER_WITHIN_LINES))
        start, delimiter = _find_header([line for _, line in top])
        lines = chain(top[start:], lines)
        header = [_with_replacements(name) for name in _split(*next(lines), lines, delimiter)]
        while len(header) > 1 and not header[-1]:
            header.pop()
        require_a_field(tuple(header))
        for batch in batched(_rows(lines, header, delimiter), batch_rows):
            table = _table([row for row in batch if isinstance(row, list)], header)
            if len(table) == len(batch):
                yield table
            else:
                dicts = iter(table.to_pylist())
                yield [next(dicts) if isinstance(row, list) else row for row in batch]


def _find_header(top: list[str]) -> tuple[int, str]:
    """The first line, and its delimiter, among those that name the most record fields."""

    def fields_named(candidate: tuple[int, str]) -> int:
        place, delimiter = candidate
        names = top[place].replace('"', "").split(delimiter, maxsplit=100_000)
        return len({field_of(name) for name in names if name[:1] not in "-0123456789"} - {None})

    candidates = [(n, each) for n, line in enumerate(top) if line.strip() for each in _DELIMITERS]
    if not candidates:
        raise InputError("has no header line")
    return max(candidates, key=fields_named)


def _rows(lines: _Lines, header: list[str], delimiter: str) -> Iterator[tuple[object, int]]:
    width = len(header)
    fields = column_positions(tuple(header)).of_fields
    for number, line in lines:
        cells = _split(number, without_marks(line), lines, delimiter)
        if not any(cells) or cells[:width] == header:  # files joined end to end repeat it
            continue
        if len(cells) < width or any(cells[width:]):
            if not line.startswith(("# ", "```")):
                yield Unreadable(f"line {number} has {len(cells)} cells, the header {width}"), 0
            continue
        del cells[width:]
        if not is_unicode(text := "".join(cells)):
            for place in fields:
                if not is_unicode(cells[place]):
                    raise InputError(
                        f"line {number} is not UTF-8, and its encoding cannot be told "
                        f"({_with_replacements(cells[place])[:40]!r}); save the file as CSV UTF-8"
                    )
            cells = [_with_replacements(cell) for cell in cells]
        yield cells, len(text)


def _split(number: int, line: str, lines: _Lines, delimiter: str) -> list[str]:
    """One row's cells, taking further lines while a quote is open.

    Spaces outside quotes are padding, and those inside belong to the value. The csv module does
    not say which are which, so a marker is put after the quotes, and stripping stops at it.
    """
    if '"' not in line:
        return list(map(str.strip, line.split(delimiter)))
    marked = (_QUOTES.sub(_marked, text) for text in _lines_of_row(number, line, lines))
    cells = map(str.strip, next(csv.reader(marked, delimiter=delimiter, skipinitialspace=True)))
    return [_unmarked(cell) if _QUOTE_MARKER in cell else cell for cell in cells]


def _lines_of_row(number: int, first: str, lines: _Lines) -> Iterator[str]:
    """The csv module asks for another line only while a quote is open."""
    yield f"{first}\n"
    size = len(first)
    for _, line in lines:
        if (size := size + len(line) + 1) > MAX_RECORD_CHARACTERS:
            break
        yield f"{line}\n"
    raise InputError(f"the quote that opens on line {number} is never closed")


def _marked(quotes: re.Match[str]) -> str:
    return quotes[0] + _QUOTE_MARKER


def _unmarked(cell: str) -> str:
    text = cell.replace(_QUOTE_MARKER, "")
    formula = cell.startswith("=") and _TEXT_FORMULA.fullmatch(text)
    return formula[1].replace('""', '"') if formula else text


def _table(rows: list[list[str]], header: list[str]) -> pa.Table:
    cells = pa.array(rows, pa.list_(pa.string(), len(header))).flatten()
    filled = pc.if_else(pc.equal(cells, ""), None, cells)
    places = np.arange(0, len(cells), len(header))
    return pa.table([filled.take(places + offset) for offset in range(len(header))], header)


def _with_replacements(text: str) -> str:
    return text.encode(errors="surrogateescape").decode(errors="replace")
