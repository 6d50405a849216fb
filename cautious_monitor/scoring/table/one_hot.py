"""A table's codes as a linear head needs them, since a category's code has no order."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cautious_monitor.arrays import Floats, Ints
from cautious_monitor.records.features.encoder import Encoder
from cautious_monitor.scoring.table.bins import BINS, Bins, count_bins


@dataclass(frozen=True)
class OneHot:
    """Stands in for a `Sphere`."""

    bins: Bins
    places: Ints
    """(columns, BINS) Each bin's coordinate. Those that the reference lacks share the last."""

    @classmethod
    def fit(cls, codes: Floats, encoder: Encoder) -> Self:
        bins, binned = Bins.fit(codes, encoder)
        used = count_bins(binned).ravel() > 0
        return cls(bins, np.where(used, used.cumsum() - 1, used.sum()).reshape(-1, BINS))

    @property
    def width(self) -> int:
        return int(self.places.max()) + 1

    def project(self, embeddings: Floats) -> Floats:
        places = self.places[np.arange(len(self.places)), self.bins.of(embeddings)]
        rows = np.zeros((len(places), self.width), np.float32)
        np.put_along_axis(rows, places, 1, axis=1)
        return rows
