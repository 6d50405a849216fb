"""A penalty for an embedding far longer or shorter than the reference's, which distances miss."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.scoring.inferences import Inferences
from cautious_monitor.scoring.signals.protocol import Role, SignalReference

# So that one wild reference row does not widen the range.
_OUTLIER_SHARE = 0.001
# How many times longer or shorter than the reference's range an embedding may be at no penalty.
_FREE_FACTOR = 2
# In standard deviations of a signal, so that one doubling outweighs all the other signals.
_PENALTY_PER_DOUBLING = 20


@dataclass(frozen=True)
class LengthRange:
    """Catches features in the wrong units, or filled with a placeholder such as 9999.

    A model is often surer on those than on anything real, and their direction can look familiar.
    The bounds are base-2 logarithms.
    """

    role: ClassVar[Role] = "penalty"
    min_spread: ClassVar[float] = 0

    shortest: float
    longest: float

    @classmethod
    def fit(cls, reference: SignalReference) -> tuple[Self, Floats] | None:
        """None for short embeddings, whose length the distances already see."""
        if reference.sphere.keeps_length:
            return None
        lengths = _log_lengths(reference.inferences.embeddings)
        low, high = np.quantile(lengths, [_OUTLIER_SHARE, 1 - _OUTLIER_SHARE])
        fitted = cls(float(low - np.log2(_FREE_FACTOR)), float(high + np.log2(_FREE_FACTOR)))
        return fitted, fitted._penalties(lengths)

    def measure(self, units: Floats, inferences: Inferences) -> Floats:
        """0 within the range."""
        return self._penalties(_log_lengths(inferences.embeddings))

    def _penalties(self, lengths: Floats) -> Floats:
        doublings = np.maximum(self.shortest - lengths, lengths - self.longest)
        penalties: Floats = _PENALTY_PER_DOUBLING * np.maximum(doublings, 0)
        return penalties[:, None]


def _log_lengths(embeddings: Floats) -> Floats:
    squares = np.einsum("ij,ij->i", embeddings, embeddings, dtype=np.float64)
    lengths: Floats = np.log2(np.maximum(squares, 1e-100)) / 2
    return lengths
