"""JSON within the limits, which are checked before anything is built."""

import codecs
from collections.abc import Iterator

import numpy as np

from cautious_monitor.config import LimitSettings
from cautious_monitor.errors import InputError, TooLargeError
from cautious_monitor.formats import json_pieces

# A value may be two bytes of text and some sixty of memory, and an array or object far more.
# An embedding's numbers take ten to twenty bytes of text each, and so stay within the limit.
_BODY_BYTES_PER_VALUE = 8
_VALUES_PER_CONTAINER = 2
_ALWAYS_ALLOWED_VALUES = 1 << 16
_STEPS = bytes.maketrans(b'[{]}"', b"\x01\x01\xff\xff\x00")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[{]}"'))
_PARSED_VALUE_BYTES = 32
_PARSED_ROW_BYTES = 256
_SHORT_BYTES = 16 << 10
_SAMPLE_BYTES = 2048


def as_utf8(body: bytes) -> bytes:
    """The body as UTF-8 with no byte-order mark. Windows tools write a mark, and some UTF-16."""
    if not body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return body.removeprefix(codecs.BOM_UTF8)
    try:
        return body.decode("utf-16").encode()
    except UnicodeError as error:
        raise InputError(f"the body is not valid UTF-16: {error}") from None


def check_size(text: bytes, limits: LimitSettings) -> int:
    """Raises if the parsed JSON would take too much memory.

    Returns an upper bound on the number of arrays and objects.
    """
    containers = _count_rare(text, b"[") + _count_rare(text, b"{")
    most = max(limits.max_body_bytes // _BODY_BYTES_PER_VALUE, _ALWAYS_ALLOWED_VALUES)
    room = most - _VALUES_PER_CONTAINER * containers
    if len(text) > room and text.count(b",") > room:
        raise TooLargeError(
            f"the body holds too many values: limits.max_body_bytes allows {most}, "
            "of which an array or object takes three"
        )
    return containers


def parse_json(text: bytes, limits: LimitSettings) -> object:
    _check(text, limits)
    return json_pieces.loads(text)


def parse_items(text: bytes, limits: LimitSettings) -> Iterator[list[object]]:
    """An array's items in groups. Any other value is one item."""
    _check(text, limits)
    return json_pieces.items(text)


def parsed_bytes(text: bytes) -> int:
    """Roughly the memory that the text takes once it is parsed and answered, from a sample."""
    if len(text) < _SHORT_BYTES:  # which the limit on connections keeps from adding up
        return len(text)
    step = len(text) // _SAMPLE_BYTES | 1
    sample = text[step // 2 :: step]
    rows = sum(map(sample.count, (b"[", b"{", b"\n")))
    return len(text) + step * (_PARSED_VALUE_BYTES * sample.count(b",") + _PARSED_ROW_BYTES * rows)


def _count_rare(text: bytes, byte: bytes) -> int:
    """`replace` searches ten times as fast as `count`, but makes a copy."""
    if len(text) > json_pieces.PIECE_BYTES:
        return text.count(byte)
    return len(text) - len(text.replace(byte, b""))


def _check(text: bytes, limits: LimitSettings) -> None:
    if check_size(text, limits) > limits.max_nesting and _depth(text) > limits.max_nesting:
        raise InputError(f"JSON is nested too deeply: limits.max_nesting is {limits.max_nesting}")


def _depth(text: bytes) -> int:
    deepest, depth, in_string = 0, 0, False
    for _, piece in json_pieces.unescaped_pieces(text):
        if marks := piece.translate(_STEPS, _NOT_STRUCTURE):
            steps = np.frombuffer(marks, np.int8)
            quoted = np.logical_xor.accumulate(steps == 0) ^ in_string
            depths = depth + np.where(quoted, 0, steps).cumsum()
            deepest, depth, in_string = max(deepest, int(depths.max())), depths[-1], quoted[-1]
    return deepest
