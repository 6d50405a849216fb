"""The state folder: a lock, and for each model a journal, an inbox and its bundle versions."""

import hashlib
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from cautious_monitor.errors import InputError
from cautious_monitor.scoring.bundle import Bundle, load
from cautious_monitor.storage.database import Database


@contextmanager
def locked_state(folder: Path) -> Iterator[Path]:
    """Yields the folder's absolute path, since actors have a working folder of their own."""
    lock = FileLock(folder / "serve.lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=1)
    except Timeout:
        raise InputError(
            f"the state folder {folder} is in use by another serve; stop it or change --state"
        ) from None
    except OSError as error:
        raise InputError(f"cannot use the state folder {folder}: {error.strerror}") from None
    try:
        yield folder.resolve()
    finally:
        lock.release()


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    @classmethod
    def of(cls, state: Path, model: str) -> "ModelFolder":
        # A name may be any text, and the file system may ignore case.
        if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,63}", model):
            digest = hashlib.sha256(model.encode()).hexdigest()[:12]
            model = f"{re.sub(r'[^A-Za-z0-9_-]+', '-', model)[:48]}+{digest}"
        return cls(state / "models" / model)

    @property
    def journal(self) -> Path:
        return self.path / "journal.sqlite"

    @property
    def inbox(self) -> Path:
        return self.path / "inbox.sqlite"

    @property
    def scratch(self) -> Path:
        """For exports on their way out. It is on the journal's disk, which is sized for them."""
        return self.path / "scratch"

    def prepare(self, bundle: Bundle) -> None:
        """Readies it for serving. One that a newer release wrote is refused before any change."""
        if self.journal.exists():
            # Not read-only: such a connection cannot remove the side files that it makes.
            Database(self.journal, "rw").close()
        self.shelve(bundle)
        shutil.rmtree(self.scratch, ignore_errors=True)

    def shelve(self, bundle: Bundle) -> None:
        """Keeps a copy, so that this version can be served again after the original has gone."""
        if not (place := self.path / "bundles" / bundle.version).exists():
            bundle.save(place)

    def bundle(self, version: str) -> Bundle:
        return load(self.path / "bundles" / version)

    def keep_only(self, versions: Collection[str]) -> None:
        for place in (self.path / "bundles").iterdir():
            if place.name not in versions:
                shutil.rmtree(place, ignore_errors=True)
