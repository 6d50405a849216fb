"""The lines of a text file, whatever its Unicode encoding and line ends, gzipped or not."""

import gzip
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from cautious_monitor.errors import InputError
from cautious_monitor.formats.inflating import GZIP_MAGIC

MAX_RECORD_CHARACTERS = 64 << 20


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Bytes that are not UTF-8 come through as surrogates: see `is_unicode`."""
    with path.open("rb") as file:
        is_gzip = file.read(2) == GZIP_MAGIC
    with gzip.open(path) if is_gzip else path.open("rb") as source:
        encoding = json.detect_encoding(source.read(4))  # UTF-8, UTF-16 or UTF-32
        source.seek(0)
        yield io.TextIOWrapper(source, encoding, errors="surrogateescape")


def numbered_lines(file: IO[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_CHARACTERS), ""), 1):
        if len(line) == MAX_RECORD_CHARACTERS:
            raise InputError(f"line {number} is over the limit of {len(line) >> 20} MiB")
        yield number, line.removesuffix("\n")


def without_marks(line: str) -> str:
    """Strips the byte-order marks that concatenated files have between records, and Ctrl-Z."""
    return line.lstrip("\ufeff\x1a")


def is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
