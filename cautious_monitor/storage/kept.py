"""Records together with what they brought: their embedding, model output and raw input."""

from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Columnar, Floats, Ints
from cautious_monitor.storage.entries import Entries, Objects
from cautious_monitor.storage.payload_layout import Payload


@dataclass(frozen=True)
class Kept(Columnar):
    """`probabilities` is padded with zeros."""

    entries: Entries
    embeddings: Floats
    probabilities: Floats
    class_counts: Ints
    raw_confidences: Floats
    inputs: Objects
    """Bytes, a string, {question, choices} or {features: JSON text}, or None if not kept."""
    log_masses: Floats | None = None

    @classmethod
    def empty(cls) -> "Kept":
        matrix, vector = np.zeros((0, 0), np.float32), np.zeros(0)
        return cls(Entries.empty(), matrix, matrix, np.zeros(0, int), vector, np.zeros(0, object))

    @classmethod
    def of(cls, entries: Entries, payload: Payload, first_row: int, inputs: bool) -> "Kept":
        """Some entries of the batch that starts at `first_row`, in order, and its payload."""
        payload = payload.take(entries.rows - first_row)
        raw = np.full(len(entries), None)
        if inputs and payload.inputs is not None:
            raw[:] = payload.inputs.to_pylist()
        return cls(
            entries,
            payload.embeddings,
            payload.probabilities,
            payload.class_counts,
            payload.raw_confidences,
            raw,
            payload.log_masses,
        )
