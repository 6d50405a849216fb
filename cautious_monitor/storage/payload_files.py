"""Where payloads' bytes are kept: numbered files in a folder, or in memory."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

_NAME_DIGITS = 16


class PayloadFiles(Protocol):
    """Append-only files, each numbered by the journal row of its first record."""

    def sizes(self) -> dict[int, int]:
        """Each file's size in bytes, oldest first."""

    def append(self, file: int, parts: Iterable[bytes], *, new: bool) -> None: ...

    def read(self, file: int, start: int, size: int) -> bytes:
        """Raises FileNotFoundError if the file has been deleted."""

    def delete(self, file: int) -> None: ...

    def name(self, file: int) -> str:
        """For messages."""


@dataclass(frozen=True)
class FilesOnDisk:
    folder: Path

    def sizes(self) -> dict[int, int]:
        files = sorted(self.folder.glob("[0-9]" * _NAME_DIGITS + ".bin"))
        return {int(file.stem): file.stat().st_size for file in files}

    def append(self, file: int, parts: Iterable[bytes], *, new: bool) -> None:
        if new:
            self.folder.mkdir(exist_ok=True)
        with self._path(file).open("wb" if new else "ab") as stream:
            stream.writelines(parts)

    def read(self, file: int, start: int, size: int) -> bytes:
        with self._path(file).open("rb") as stream:
            stream.seek(start)
            return stream.read(size)

    def delete(self, file: int) -> None:
        with suppress(OSError):
            self._path(file).unlink()

    def name(self, file: int) -> str:
        return str(self._path(file))

    def _path(self, file: int) -> Path:
        return self.folder / f"{file:0{_NAME_DIGITS}}.bin"


@dataclass(frozen=True)
class FilesInMemory:
    _files: dict[int, bytearray] = field(default_factory=dict)

    def sizes(self) -> dict[int, int]:
        return {file: len(content) for file, content in sorted(self._files.items())}

    def append(self, file: int, parts: Iterable[bytes], *, new: bool) -> None:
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
