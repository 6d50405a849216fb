"""The two kinds of SQLite file in a state folder: their versions, and what their failures mean."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cautious_monitor.errors import DeploymentError, RetryLaterError

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


@dataclass(frozen=True)
class Format:
    name: str
    application_id: int
    version: int
    remedy: str
    """What to do about a damaged file."""
    progress: str
    """A quick query whose answer changes as the file is added to."""

    @property
    def stamp(self) -> str:
        """The statements that mark a new file."""
        return (
            f"PRAGMA application_id = {self.application_id}; PRAGMA user_version = {self.version};"
        )

    def connect(self, path: Path, mode: str) -> sqlite3.Connection:
        """To a file that exists, and is of this kind."""
        with self.explained(path):
            uri = f"{path.resolve().as_uri()}?mode={mode}"
            connection = sqlite3.connect(
                uri, uri=True, isolation_level=None, check_same_thread=False
            )
            try:
                self.check(connection, path)
            except BaseException:
                connection.close()
                raise
        return connection

    def check(self, connection: sqlite3.Connection, path: Path) -> None:
        if connection.execute("PRAGMA application_id").fetchone()[0] != self.application_id:
            raise self.damaged(path, "it does not begin like one")
        if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > self.version:
            raise DeploymentError(
                f"the {self.name} {path} has format {version}, and this release reads up to "
                f"{self.version}; upgrade cautious-monitor"
            )

    def damaged(self, path: Path, how: str) -> DeploymentError:
        return DeploymentError(f"the {self.name} {path} is damaged ({how}); {self.remedy}")

    @contextmanager
    def explained(self, path: Path) -> Iterator[None]:
        """Turns SQLite's errors into ones that say whether trying again can help."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE:
                raise self.damaged(path, str(error)) from error
            raise RetryLaterError(f"cannot use the {self.name} {path}: {error}") from error


# Its version also covers the payloads, and the layout of the model's folder.
JOURNAL = Format(
    "journal",
    application_id=int.from_bytes(b"CauM", "big"),
    version=2,
    remedy="restore it from a backup, or move its folder away to start afresh",
    progress="SELECT epoch, (SELECT max(first_row) FROM batches) FROM writer",
)
INBOX = Format(
    "inbox",
    application_id=int.from_bytes(b"CauI", "big"),
    version=1,
    remedy="move it away, which loses only the logged events that were not yet scored",
    progress="SELECT ifnull(max(seq), 0) FROM sqlite_sequence",
)
