"""Parses long JSON a piece at a time.

One call to a parser holds the GIL from start to end, and needs several times the text's size.
"""

import json
import re
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import orjson

from cautious_monitor.arrays import Ints
from cautious_monitor.errors import InputError

PIECE_BYTES = 256 << 10
"""A few milliseconds' work."""

_MARKS = bytes(byte in b'[{]}",' for byte in range(256))
_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_SPACE = re.compile(rb"[ \t\r\n]*")
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


def loads(text: bytes) -> object:
    """What one call to the parser would give, or the fault that it would name."""
    start = _after_space(text, 0) if len(text) > PIECE_BYTES else None
    if start is None or not text.startswith((b"[", b"{"), start):
        return _parse(text, 0, len(text))
    value, end = _container(text, start)
    _parse(text, end, len(text), b"[]")  # only space may follow
    return value


def items(text: bytes) -> Iterator[list[object]]:
    """An array's items in groups, which the caller need not keep. Any other value is one item."""
    if len(text) > PIECE_BYTES and text.startswith(b"["):
        end = yield from _groups(text, 0)
        _parse(text, end, len(text), b"[]")
    else:
        value = loads(text)
        yield value if isinstance(value, list) else [value]


def unescaped_pieces(text: bytes, start: int = 0) -> Iterator[tuple[int, bytes]]:
    """Offsets and pieces, in which every quote that is left opens or closes a string."""
    while piece := text[start : start + PIECE_BYTES]:
        if b"\\" in piece:
            piece = piece.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        yield start, piece
        start += len(piece)
        start += piece.endswith(b"\\") and text.startswith((b"\\", b'"'), start)


def _container(text: bytes, start: int) -> tuple[object, int]:
    """The array or object that opens at `start`, and where it ends."""
    whole: Any = [] if text.startswith(b"[", start) else {}
    add = whole.extend if isinstance(whole, list) else whole.update
    groups = _groups(text, start)
    try:
        while True:
            add(next(groups))
    except StopIteration as finished:
        return whole, finished.value
    except RecursionError as error:
        raise InputError(f"not valid JSON: {error}") from None


def _groups(text: bytes, start: int) -> Generator[Any, None, int]:
    """The members of the container at `start`, as shorter containers. Returns where it ends."""
    is_array = text.startswith(b"[", start)
    opener, closer = (b"[", b"]") if is_array else (b"{", b"}")
    mark = opener
    while mark in (opener, b","):
        follows_comma, start = mark == b",", start + 1
        cut = _next_cut(text, start)
        mark = text[cut : cut + 1]
        if mark in (b"[", b"{"):  # a member that is too long for one piece
            group = _parse(text, start, cut, opener, b"[]" + closer)
            value, end = _container(text, cut)
            group[0 if is_array else next(iter(group))] = value
            cut = _after_space(text, end)
            if (mark := text[cut : cut + 1]) not in (b",", closer):
                raise _fault(text, cut, "Expecting ',' delimiter")
        elif _after_space(text, start) == cut and (follows_comma or mark == b","):
            wanted = "value" if is_array else "property name enclosed in double quotes"
            raise _fault(text, cut, f"Expecting {wanted}")
        elif mark == b",":
            group = _parse(text, start, cut, opener, closer)
        else:
            group = _parse(text, start, cut + 1, opener)
        yield group
        start = cut
    return start + 1


def _next_cut(text: bytes, start: int) -> int:
    """Where to stop parsing the members that begin at `start`.

    That is their container's end, or else the piece's last comma between members, or else the
    bracket that opens the first member.
    """
    in_string = False
    for offset, piece in unescaped_pieces(text, start):
        places: Ints = np.flatnonzero(np.frombuffer(piece.translate(_MARKS), bool))
        marks = np.frombuffer(piece, np.uint8)[places]
        quoted = np.logical_xor.accumulate(marks == ord('"')) ^ in_string
        in_string = quoted[-1] if len(quoted) else in_string
        places, marks = offset + places[~quoted], marks[~quoted]
        depths = _STEPS[marks].cumsum()
        commas = places[(depths == 0) & (marks == ord(","))]
        for cuts in places[depths < 0], commas[::-1], places[depths > 0]:
            if len(cuts):
                return int(cuts[0])
    return len(text)


def _after_space(text: bytes, start: int) -> int:
    space = _SPACE.match(text, start)
    assert space is not None
    return space.end()


def _parse(text: bytes, start: int, end: int, before: bytes = b"", after: bytes = b"") -> Any:
    """Parses a stretch of the text, between stand-ins for what surrounds it."""
    piece = b"".join((before, memoryview(text)[start:end], after)) if before else text
    try:
        return orjson.loads(piece)
    except ValueError:
        pass
    start -= len(before)
    try:
        # Python's own encoder writes NaN and Infinity, which should cost only their record.
        return json.loads(piece.decode())
    except UnicodeDecodeError as error:
        raise InputError(f"not valid JSON: byte {start + error.start} is not UTF-8") from None
    except json.JSONDecodeError as error:
        raise _fault(text, start + len(error.doc[: error.pos].encode()), error.msg) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}") from None


def _fault(text: bytes, place: int, problem: str) -> InputError:
    """Worded as by Python's parser, which counts characters and not bytes."""

    def characters(start: int) -> int:
        pieces = (
            text[at : min(at + PIECE_BYTES, place)] for at in range(start, place, PIECE_BYTES)
        )
        return sum(len(piece.translate(None, _CONTINUATION_BYTES)) for piece in pieces)

    line, column = text.count(b"\n", 0, place) + 1, characters(text.rfind(b"\n", 0, place) + 1) + 1
    where = f"line {line} column {column} (char {characters(0)})"
    return InputError(f"not valid JSON: {problem}: {where}")
