"""Where one model's journal and bundles are kept, and the kind of store that has no folder."""

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.storage.database import WritableDatabase, open_transient
from cautious_monitor.storage.reader import Reader


class ModelStore(Protocol):
    def prepare(self, bundle: Bundle) -> None:
        """Readies the store for a monitor that starts with this bundle."""

    def open_journal(self) -> WritableDatabase:
        """For the one writer, who closes it."""

    def reading(self) -> AbstractContextManager[Reader]: ...

    def add_bundle(self, bundle: Bundle) -> None:
        """Keeps a copy, so that this version can be served again after the original has gone."""

    def bundle(self, version: str) -> Bundle: ...

    def keep_bundles(self, versions: Collection[str]) -> None:
        """Deletes all other versions."""


class TransientStore:
    """Lasts as long as its process, and is for one thread at a time.

    It is all in memory, unless `spill` lets SQLite move pages to a temporary file of its own.
    """

    def __init__(self, *, spill: bool = False) -> None:
        self._database = open_transient(spill=spill)
        self._bundles: dict[str, Bundle] = {}

    def prepare(self, bundle: Bundle) -> None:
        self.add_bundle(bundle)

    def open_journal(self) -> WritableDatabase:
        return self._database

    def reading(self) -> AbstractContextManager[Reader]:
        return nullcontext(Reader(self._database))

    def add_bundle(self, bundle: Bundle) -> None:
        self._bundles[bundle.version] = bundle

    def bundle(self, version: str) -> Bundle:
        return self._bundles[version]

    def keep_bundles(self, versions: Collection[str]) -> None:
        self._bundles = {v: bundle for v, bundle in self._bundles.items() if v in versions}
