"""JSON within the limits, which are checked before anything is built."""

import codecs
import json

import numpy as np
import orjson

from cautious_monitor.config import LimitSettings
from cautious_monitor.errors import InputError, TooLargeError

# A value may be two bytes of text and some sixty of memory, and an array or object far more.
# An embedding's numbers take ten to twenty bytes of text each, and so stay within the limit.
_BODY_BYTES_PER_VALUE = 8
_VALUES_PER_CONTAINER = 2
_ALWAYS_ALLOWED_VALUES = 1 << 16
_STEPS = bytes.maketrans(b'[{]}"', b"\x01\x01\xff\xff\x00")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[{]}"'))
_SCAN_BYTES = 1 << 20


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
    containers = text.count(b"[") + text.count(b"{")
    most = max(limits.max_body_bytes // _BODY_BYTES_PER_VALUE, _ALWAYS_ALLOWED_VALUES)
    room = most - _VALUES_PER_CONTAINER * containers
    if len(text) > room and text.count(b",") > room:
        raise TooLargeError(
            f"the body holds too many values: limits.max_body_bytes allows {most}, "
            "of which an array or object takes three"
        )
    return containers


def parse_json(text: bytes, limits: LimitSettings) -> object:
    if check_size(text, limits) > limits.max_nesting and _depth(text) > limits.max_nesting:
        raise InputError(f"JSON is nested too deeply: limits.max_nesting is {limits.max_nesting}")
    try:
        return orjson.loads(text)
    except ValueError:
        pass
    try:
        # Python's own encoder writes NaN and Infinity, which should cost only their record.
        return json.loads(text.decode())
    except UnicodeDecodeError as error:
        raise InputError(f"not valid JSON: byte {error.start} is not UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}") from None


def _depth(text: bytes) -> int:
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(text.translate(_STEPS, _NOT_STRUCTURE), np.int8)
    deepest, depth, in_string = 0, 0, False
    for start in range(0, len(marks), _SCAN_BYTES):
        steps = marks[start : start + _SCAN_BYTES]
        quoted = np.logical_xor.accumulate(steps == 0) ^ in_string
        depths = depth + np.where(quoted, 0, steps).cumsum()
        deepest, depth, in_string = max(deepest, int(depths.max())), depths[-1], quoted[-1]
    return deepest
