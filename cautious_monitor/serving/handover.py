"""What scorers hand back for a batch. Its bulk goes on to the aggregator unopened."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cautious_monitor.arrays import Ints
from cautious_monitor.records import Refusal
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.scored import ScoredBatch


@dataclass(frozen=True)
class Handover:
    positions: Ints = field(default_factory=lambda: np.zeros(0, int))
    """Of the rows that were scored."""
    refusals: Sequence[Refusal] = ()
    strange_columns: NDArray[np.object_] | None = None
    """Beside `positions`, for table rows."""
    batches: Sequence[Any] = ()
    """In order: `ScoredBatch`es, or references that the back end's aggregation can follow."""

    @classmethod
    def of(cls, batch: ScoredBatch, bundle: Bundle) -> "Handover":
        """The back end adds the batch, in its own way."""
        records, answers = batch.scored.records, batch.scored.answers
        return cls(records.positions, batch.refusals, bundle.find_strange(records, answers))

    @classmethod
    def merge(cls, parts: Sequence["Handover"]) -> "Handover":
        if not parts:
            return cls()
        strange = [part.strange_columns for part in parts if part.strange_columns is not None]
        return cls(
            np.concatenate([part.positions for part in parts]),
            [refusal for part in parts for refusal in part.refusals],
            np.concatenate(strange) if strange else None,
            [batch for part in parts for batch in part.batches],
        )
