"""Records together with what they brought: their embedding, model output and raw input."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cautious_monitor.arrays import Columnar, Floats, Ints
from cautious_monitor.storage.entries import Entries, Objects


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
    def of(cls, entries: Entries, payload: pa.RecordBatch, first_row: int, inputs: bool) -> "Kept":
        """Some entries of the batch that starts at `first_row`, in order, and its payload."""
        if len(entries) < len(payload):
            payload = payload.take(entries.rows - first_row)
        raw = np.full(len(entries), None)
        if inputs and "inputs" in payload.schema.names:
            raw[:] = payload["inputs"].to_pylist()
        return cls(
            entries,
            payload["embeddings"].flatten().to_numpy().reshape(len(entries), -1),
            payload["probabilities"].flatten().to_numpy().reshape(len(entries), -1),
            payload["class_counts"].to_numpy(),
            payload["raw_confidences"].to_numpy(),
            raw,
            payload["log_masses"].to_numpy() if "log_masses" in payload.schema.names else None,
        )
