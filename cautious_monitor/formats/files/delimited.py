"""CSV, with whichever delimiter its header uses. Every cell comes out as text."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cautious_monitor.errors import InputError
from cautious_monitor.formats.files.batching import batched
from cautious_monitor.formats.files.fields import field_of, require_a_field
from cautious_monitor.formats.files.lines import (
    MAX_RECORD_CHARACTERS,
    is_unicode,
    numbered_lines,
    open_text,
    without_marks,
)
from cautious_monitor.formats.files.mapping import fields_by_place, loose_key
from cautious_monitor.records import Rows, Unreadable
from cautious_monitor.records.column_map import ColumnMap

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_QUOTES = re.compile(r'""*')  # found much faster than '"+'
_QUOTED = re.compile(r'"[^"]*"')
_QUOTE_MARKER = "\ud800"  # a lone surrogate, which no decoded file holds
_TEXT_FORMULA = re.compile(r'= *"(.*)"')  # ="007" keeps a spreadsheet from dropping the zeros

_Lines = Iterator[tuple[int, str]]


def read(path: Path, batch_rows: int, columns: ColumnMap) -> Iterator[Rows]:
    # The module's limit is for the whole process, and by default too small for an image.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_CHARACTERS))
    with open_text(path) as file:
        lines = numbered_lines(file)
        top = list(islice(lines, _HEADER_WITHIN_LINES))
        start, delimiter = _find_header([line for _, line in top], columns)
        lines = chain(top[start:], lines)
        header = _split(*next(lines), lines, delimiter)
        if not all(name.isascii() and "*" not in name for name in columns.names):
            _require_unicode(top[start][0], header)  # a garbled name may be one of them
        header = [_with_replacements(name) for name in header]
        while len(header) > 1 and not header[-1]:
            header.pop()
        if not columns:
            require_a_field(tuple(header))
        fields = fields_by_place(tuple(header), columns)
        for batch in batched(_rows(lines, header, delimiter, fields), batch_rows):
            table = _table([row for row in batch if isinstance(row, list)], header)
            if len(table) == len(batch):
                yield table
            else:
                dicts = iter(table.to_pylist())
                yield [next(dicts) if isinstance(row, list) else row for row in batch]


def _find_header(top: list[str], columns: ColumnMap) -> tuple[int, str]:
    """The first line, and its delimiter, among those that name the most columns to be read."""
    mapped = set(map(loose_key, columns.names))

    def columns_named(candidate: tuple[int, str]) -> int:
        place, delimiter = candidate
        names = top[place].replace('"', "").split(delimiter, maxsplit=100_000)
        words = [name for name in names if name[:1] not in "-0123456789"]
        fields = set(map(field_of, words)) - {None}
        return len(fields | mapped.intersection(map(loose_key, words)))

    candidates = [(n, each) for n, line in enumerate(top) if line.strip() for each in _DELIMITERS]
    if not candidates:
        raise InputError("has no header line")
    best = max(candidates, key=columns_named)
    return best if columns_named(best) else _by_shape(top, candidates)


def _by_shape(top: list[str], candidates: list[tuple[int, str]]) -> tuple[int, str]:
    """The first of the most lines that one delimiter splits into the same number of cells."""
    shapes = {(n, each): (each, _QUOTED.sub("", top[n]).count(each)) for n, each in candidates}
    lines = Counter(shape for shape in shapes.values() if shape[1])
    # Commas also stand in titles and numbers, and so lose a tie.
    return max(candidates, key=lambda each: (lines[shapes[each]], each[1] != ","))


def _rows(
    lines: _Lines, header: list[str], delimiter: str, fields: Collection[int]
) -> Iterator[tuple[object, int]]:
    width = len(header)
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
            _require_unicode(number, [cells[place] for place in fields])
            cells = [_with_replacements(cell) for cell in cells]
        yield cells, len(text)


def _require_unicode(number: int, cells: list[str]) -> None:
    for cell in cells:
        if not is_unicode(cell):
            raise InputError(
                f"line {number} is not UTF-8, and its encoding cannot be told "
                f"({_with_replacements(cell)[:40]!r}); save the file as CSV UTF-8"
            )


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
