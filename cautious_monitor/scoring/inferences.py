"""What calibrators and discriminators see of a record: its embedding and the model's output."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cautious_monitor.arrays import Columnar, Floats, Ints
from cautious_monitor.records import Records


@dataclass(frozen=True)
class Inferences(Columnar):
    embeddings: Floats
    """(n, d) float32."""
    probabilities: Floats
    """(n, K), padded with zeros. Only temperature scaling reads it; otherwise K may be 0."""
    class_counts: Ints
    """(n,) How many class probabilities the record came with: 0 with only a top class."""
    predictions: Ints
    raw_confidences: Floats
    entropies: Floats
    """(n,) Of the class probabilities, in nats; 0 without them."""

    @classmethod
    def of_records(cls, records: Records) -> Self:
        return cls(
            records.embeddings,
            records.probabilities,
            records.class_counts,
            records.predictions,
            records.raw_confidences,
            entropies_of(records.probabilities),
        )

    @classmethod
    def of_probabilities(cls, embeddings: Floats, probabilities: Floats) -> Self:
        return cls(
            embeddings,
            probabilities,
            np.full(len(embeddings), probabilities.shape[1]),
            probabilities.argmax(axis=1),
            probabilities.max(axis=1),
            entropies_of(probabilities),
        )


def entropies_of(probabilities: Floats) -> Floats:
    logs = np.log(np.maximum(probabilities, 1e-300))
    entropies: Floats = -np.vecdot(probabilities, logs)
    return entropies
