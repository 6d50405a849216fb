"""Labels that came before their records."""

from collections.abc import Sequence

import numpy as np

from cautious_monitor.arrays import Bools, Ints
from cautious_monitor.storage.checksums import seal
from cautious_monitor.storage.database import WritableDatabase
from cautious_monitor.storage.entries import TRUTHS, Packed, widened


class WaitingLabels:
    """Changes go inside a transaction of the database, and a rollback calls for a new object."""

    def __init__(self, database: WritableDatabase, max_labels: int) -> None:
        self._database = database
        self._max_labels = max_labels
        self._ids: set[str] = {id for (id,) in database.execute("SELECT id FROM waiting")}

    def __len__(self) -> int:
        return len(self._ids)

    def add(self, ids: Sequence[str], truths: Packed, now: float) -> Bools:
        """Which were taken. Once the bound is reached, only replacements are."""
        taken = np.zeros(len(ids), bool)
        for place, id in enumerate(ids):
            if id in self._ids or len(self._ids) < self._max_labels:
                self._ids.add(id)
                taken[place] = True
        self._database.execute_many(
            "INSERT OR REPLACE INTO waiting VALUES (?, ?, ?)",
            [(ids[p], now, seal(truths[p].tobytes())) for p in np.flatnonzero(taken).tolist()],
        )
        return taken

    def claim(self, ids: Sequence[str]) -> tuple[Ints, Packed]:
        """Removes the labels that waited for these ids, and returns their places and truths."""
        places = []
        if not self._ids.isdisjoint(ids):
            places = [place for place, id in enumerate(ids) if id in self._ids]
        bodies = []
        for place in places:
            sealed = self._database.value("SELECT body FROM waiting WHERE id = ?", ids[place])
            bodies.append(widened(self._database.unseal(sealed, "a waiting label"), 1, TRUTHS))
            self._database.execute("DELETE FROM waiting WHERE id = ?", ids[place])
            self._ids.remove(ids[place])
        return np.array(places, int), np.frombuffer(b"".join(bodies), TRUTHS)

    def expire(self, received_before: float) -> int:
        """Gives up on old labels, and says on how many."""
        old = "FROM waiting WHERE received < ?"
        ids = [id for (id,) in self._database.execute(f"SELECT id {old}", received_before)]
        if ids:
            self._database.execute(f"DELETE {old}", received_before)
            self._ids.difference_update(ids)
        return len(ids)
