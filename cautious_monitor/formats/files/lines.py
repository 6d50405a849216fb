"""The lines of a text file, whatever its Unicode encoding and line ends, gzipped or not."""

import codecs
import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from cautious_monitor.errors import InputError

MAX_RECORD_CHARACTERS = 64 << 20

_MARKS = {  # UTF-32's marks come first, as one of them begins like UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_GZIP_MAGIC = b"\x1f\x8b"


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Bytes that are not UTF-8 come through as surrogates: see `is_unicode`."""
    with path.open("rb") as file:
        is_gzip = file.read(2) == _GZIP_MAGIC
    with gzip.open(path) if is_gzip else path.open("rb") as source:
        encoding = _encoding(source.read(4))
        source.seek(0)
        yield io.TextIOWrapper(source, encoding, errors="surrogateescape")


def numbered_lines(file: IO[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_CHARACTERS), ""), 1):
        if len(line) == MAX_RECORD_CHARACTERS:
            raise InputError(f"line {number} is over the limit of {len(line) >> 20} MiB")
        yield number, line.removesuffix("\n")


def without_marks(line: str) -> str:
    """Files joined end to end have byte-order marks between records, and DOS adds Ctrl-Z."""
    return line.lstrip("\ufeff\x1a")


def is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _encoding(start: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    zeros = tuple(byte == 0 for byte in start)
    unmarked: dict[tuple[bool, ...], str] = {
        (False, True, False, True): "utf-16-le",
        (True, False, True, False): "utf-16-be",
    }
    return unmarked.get(zeros, "utf-8-sig")
