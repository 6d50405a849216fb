"""Where payloads' bytes are kept: numbered files in a folder, or in memory."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

_NAME_DIGITS = 16
# Enough to open the journal and commit a small transaction.
_ROOM_BYTES = 1 << 20


class PayloadFiles(Protocol):
    """Append-only files, each numbered by the journal row of its first record."""

    def sizes(self) -> dict[int, int]:
        """Each file's size in bytes, oldest first."""

    def append(self, file: int, parts: Sequence[memoryview], *, new: bool) -> None: ...

    def read(self, file: int, start: int, size: int) -> bytes:
        """Raises FileNotFoundError if the file has been deleted."""

    def delete(self, file: int) -> None: ...

    def name(self, file: int) -> str:
        """For messages."""

    def is_evicted(self, file: int) -> bool:
        """Whether it had to leave a full disk, and can be read only until this process ends."""


@dataclass(frozen=True)
class FilesOnDisk:
    folder: Path
    _evicted: dict[int, bytes] = field(default_factory=dict)

    def make_room(self) -> None:
        """On a full disk, moves the oldest files to memory, so that the journal can be opened.

        Nothing else can be deleted without a write, and their labelled records can still be saved.
        """
        if not (sizes := self.sizes()) or self._has_room():
            return
        for file, size in sizes.items():
            if sum(map(len, self._evicted.values())) >= 2 * _ROOM_BYTES:
                break
            content = self.read(file, 0, size)
            self.delete(file)
            self._evicted[file] = content

    def is_evicted(self, file: int) -> bool:
        return file in self._evicted

    def sizes(self) -> dict[int, int]:
        files = sorted(self.folder.glob("[0-9]" * _NAME_DIGITS + ".bin"))
        evicted = {file: len(content) for file, content in self._evicted.items()}
        return evicted | {int(file.stem): file.stat().st_size for file in files}

    def append(self, file: int, parts: Sequence[memoryview], *, new: bool) -> None:
        if new:
            self.folder.mkdir(exist_ok=True)
        flags = os.O_WRONLY | os.O_CREAT | (os.O_TRUNC if new else os.O_APPEND)
        descriptor = os.open(self.name(file), flags, 0o666)
        try:
            if (written := os.writev(descriptor, parts)) < sum(part.nbytes for part in parts):
                with open(descriptor, "ab", closefd=False) as stream:  # which says why, if it fails
                    stream.write(b"".join(parts)[written:])
        finally:
            os.close(descriptor)

    def read(self, file: int, start: int, size: int) -> bytes:
        if file in self._evicted:
            return self._evicted[file][start : start + size]
        with Path(self.name(file)).open("rb") as stream:
            stream.seek(start)
            return stream.read(size)

    def delete(self, file: int) -> None:
        self._evicted.pop(file, None)
        with suppress(OSError):
            Path(self.name(file)).unlink()

    def name(self, file: int) -> str:
        return f"{self.folder}/{file:0{_NAME_DIGITS}}.bin"

    def _has_room(self) -> bool:
        """By trying, since the free space says nothing of a quota."""
        try:
            with tempfile.TemporaryFile(dir=self.folder) as probe:
                probe.write(bytes(_ROOM_BYTES))
        except OSError:
            return False
        return True


@dataclass(frozen=True)
class FilesInMemory:
    _files: dict[int, bytearray] = field(default_factory=dict)

    def sizes(self) -> dict[int, int]:
        return {file: len(content) for file, content in sorted(self._files.items())}

    def append(self, file: int, parts: Sequence[memoryview], *, new: bool) -> None:
        if new:
            self._files[file] = bytearray()
        for part in parts:
            self._files[file] += part

    def read(self, file: int, start: int, size: int) -> bytes:
        if file not in self._files:
            raise FileNotFoundError(self.name(file))
        return bytes(self._files[file][start : start + size])

    def delete(self, file: int) -> None:
        self._files.pop(file, None)

    def name(self, file: int) -> str:
        return f"payload file {file}"

    def is_evicted(self, file: int) -> bool:
        return False
