"""The discriminator behind `fused` for a table."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cautious_monitor.arrays import Bools, Floats
from cautious_monitor.scoring.evidence import centres_and_spreads
from cautious_monitor.scoring.inferences import Inferences
from cautious_monitor.scoring.p_values import NullDistribution, OodScores
from cautious_monitor.scoring.table.surprise import FittedTable, TableModel

# In nats. A table of a few even columns must not make much of a slight surprise.
_MIN_SPREADS = [0.5, 0.5]


@dataclass(frozen=True)
class TableScore:
    """The greater of a row's whole surprise and its strangest cell's, each standardised.

    The sum alone would lose one broken cell among hundreds of columns.
    """

    model: TableModel
    usual: Floats
    """(columns,) The mean surprise."""
    centres: Floats
    spreads: Floats
    null: NullDistribution

    @classmethod
    def fit(cls, table: FittedTable, in_null: Bools) -> tuple[Self, OodScores]:
        model, held_out = table.model, table.held_out
        usual = held_out.surprises[in_null].mean(axis=0)
        signals = _signals(held_out.surprises - usual)
        centres, spreads = centres_and_spreads(signals[in_null], _MIN_SPREADS)
        scores = _combined((signals - centres) / spreads)
        null = NullDistribution.fit(scores[in_null])
        p_values = null.p_value(scores)
        return cls(model, usual, centres, spreads, null), OodScores(scores, p_values, p_values)

    def score(self, inferences: Inferences) -> OodScores:
        signals = _signals(self.model.surprises(inferences.embeddings)[1] - self.usual)
        scores = _combined((signals - self.centres) / self.spreads)
        p_values = self.null.p_value(scores)
        return OodScores(scores, p_values, p_values)


def _signals(excess: Floats) -> Floats:
    return np.column_stack([excess.sum(axis=1, dtype=np.float64), excess.max(axis=1)])


def _combined(standard: Floats) -> Floats:
    """A soft maximum, since a hard one would give many rows the same score."""
    combined: Floats = np.logaddexp(standard[:, 0], standard[:, 1])
    return combined
