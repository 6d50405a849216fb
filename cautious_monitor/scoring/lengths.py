"""What unit length hides: an embedding far longer or shorter than any that the reference has."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cautious_monitor.arrays import Floats

# So that one wild reference row does not widen the range.
_OUTLIER_SHARE = 0.001
_FREE_FACTOR = 2
# In standard deviations of a signal. Twice past the free factor then outweighs all the signals.
_PENALTY_PER_DOUBLING = 20


@dataclass(frozen=True)
class LengthRange:
    """Catches features in the wrong units, or filled with a placeholder such as 9999.

    A model is often surer on those than on anything real, and their direction can look familiar.
    The bounds are base-2 logarithms.
    """

    shortest: float
    longest: float

    @classmethod
    def fit(cls, embeddings: Floats) -> Self:
        low, high = np.quantile(_log_lengths(embeddings), [_OUTLIER_SHARE, 1 - _OUTLIER_SHARE])
        return cls(float(low - np.log2(_FREE_FACTOR)), float(high + np.log2(_FREE_FACTOR)))

    def penalty(self, embeddings: Floats) -> Floats:
        """(n,) What to add to the OoD score: 0 within the range."""
        lengths = _log_lengths(embeddings)
        doublings = np.maximum(self.shortest - lengths, lengths - self.longest)
        penalties: Floats = _PENALTY_PER_DOUBLING * np.maximum(doublings, 0)
        return penalties


def _log_lengths(embeddings: Floats) -> Floats:
    squares = np.einsum("ij,ij->i", embeddings, embeddings, dtype=np.float64)
    lengths: Floats = np.log2(np.maximum(squares, 1e-100)) / 2
    return lengths
