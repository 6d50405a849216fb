"""Reads one record of a usual form without Arrow, which would cost several times its scoring."""

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.client.copying import Record
from cautious_monitor.records.fields import OUTPUT_FIELDS
from cautious_monitor.records.names import MAX_NAME_BYTES
from cautious_monitor.records.validation import YEAR_3000
from cautious_monitor.scoring.array_rows import fast_inferences
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.inferences import Inferences

_OUTPUTS = frozenset(OUTPUT_FIELDS)


def quick_inferences(record: Record, bundle: Bundle) -> Inferences | None:
    """Of a record from `to_records`. None unless validation would clearly make the same of it."""
    expected = bundle.expected
    if expected.encoder or not record.get("embedding"):
        return None
    if not 0 <= (record.get("timestamp") or 0) < YEAR_3000:
        return None
    if len((record["id"] + (record.get("segment") or "")).encode()) > MAX_NAME_BYTES:
        return None
    embedding = np.frombuffer(record["embedding"], np.float32)
    if len(embedding) != expected.dimension:
        return None
    return fast_inferences(embedding, _probabilities(record, embedding, bundle), expected)


def _probabilities(record: Record, embedding: Floats, bundle: Bundle) -> Floats | None:
    match [(name, record[name]) for name in _OUTPUTS.intersection(record)]:
        case [("probabilities", bytes(packed))]:
            return np.frombuffer(packed)
        case [("logits", bytes(packed))] if packed:
            logits = np.frombuffer(packed)
            if np.abs(logits).max() < 1e300:
                weights = np.exp(logits - logits.max())
                return np.asarray(weights / weights.sum())
        case [("probability", float(second))]:
            return np.array([1 - second, second])
        case [] if bundle.head and bundle.expected.scores_from == "head":
            if np.isfinite(embedding).all():
                return np.asarray(bundle.head.probabilities(embedding[None])[0])
    return None
