"""The kept records as Parquet, with their scores and labels, for retraining the user's model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cautious_monitor.arrays import Bools
from cautious_monitor.errors import RetryLaterError
from cautious_monitor.storage.entries import Entries
from cautious_monitor.storage.reader import Reader
from cautious_monitor.storage.store import ModelStore

PARQUET = "application/vnd.apache.parquet"
_ROW_GROUP_BYTES = 32 << 20
_ROW_GROUP_BATCHES = 2000
_SCORES = ("confidence", "ood_probability", "cautious_confidence", "p_value", "ood_score")
_VECTOR = pa.list_(pa.float32())
_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "timestamp": pa.timestamp("us", "UTC"),
        "segment": pa.string(),
        "prediction": pa.int64(),
        **dict.fromkeys(_SCORES, pa.float64()),
        "bundle_version": pa.string(),
        "label": pa.int64(),
        "correct": pa.bool_(),
        "ood": pa.bool_(),
        "selected": pa.bool_(),
        "embedding": _VECTOR,
        "probabilities": _VECTOR,
        "raw_confidence": pa.float64(),
    }
)
_INPUTS = {
    "image": {"image": pa.large_binary()},
    "text": {"text": pa.large_string()},
    "question": {"question": pa.large_string(), "choices": pa.list_(pa.string())},
}


@dataclass(frozen=True)
class Selection:
    since: float = -math.inf
    until: float = math.inf
    segment: str | None = None
    min_ood_probability: float = 0
    max_ood_probability: float = 1

    def of(self, entries: Entries) -> Bools:
        times, g = entries.packed_scores["time"], entries.packed_scores["ood_probability"]
        chosen: Bools = (self.since <= times) & (times < self.until)
        chosen &= (self.min_ood_probability <= g) & (g <= self.max_ood_probability)
        if self.segment is not None:
            chosen &= entries.segments == self.segment
        return chosen


def export_records(
    store: ModelStore, selection: Selection, raw_input: str | None, path: Path
) -> int:
    """Writes the file, and returns its number of records. What is no longer kept is null."""
    schema = pa.schema([*_SCHEMA, *_INPUTS.get(raw_input or "", {}).items()])
    count = 0
    try:
        with store.reading() as reader, pq.ParquetWriter(path, schema) as writer:
            for table in _row_groups(_tables(reader, selection, schema)):
                writer.write_table(table)
                count += len(table)
    except OSError as error:
        raise RetryLaterError(f"cannot write the export in {path.parent}: {error}") from None
    return count


def _tables(reader: Reader, selection: Selection, schema: pa.Schema) -> Iterator[pa.Table]:
    for batch in reader.oldest_first():
        if not (chosen := selection.of(batch)).any():
            continue
        columns = _entry_columns(batch)
        if (payload := reader.payload(int(batch.rows[0]))) is not None:
            columns |= _payload_columns(payload)
        arrays = [columns.get(field.name, pa.nulls(len(batch), field.type)) for field in schema]
        yield pa.table(arrays, schema=schema).filter(chosen)


def _entry_columns(entries: Entries) -> dict[str, object]:
    scores, truth = entries.scores, entries.truth
    return {
        "id": entries.ids,
        "timestamp": (entries.packed_scores["time"] * 1e6).round().astype(np.int64),
        "segment": entries.segments,
        **{name: getattr(scores, name) for name in ("prediction", *_SCORES, "bundle_version")},
        "label": pa.array(truth.labels, mask=truth.labels < 0),
        "correct": pa.array(truth.correct(scores.prediction), mask=~truth.judged),
        "ood": pa.array(truth.ood, mask=~truth.given),
        "selected": pa.array(entries.packed_truths["selected"].copy(), mask=~truth.given),
    }


def _payload_columns(payload: pa.RecordBatch) -> dict[str, object]:
    counts, padded = payload["class_counts"].to_numpy(), payload["probabilities"]
    filled = np.arange(padded.type.list_size) < counts[:, None]
    offsets = np.concatenate([[0], counts.cumsum()]).astype(np.int32)
    values = padded.flatten().filter(filled.ravel())
    confidences = payload["raw_confidences"]
    columns = {
        "embedding": payload["embeddings"].cast(_VECTOR),
        "probabilities": pa.ListArray.from_arrays(offsets, values, mask=pa.array(counts == 0)),
        "raw_confidence": pc.if_else(pc.equal(confidences, 0), None, confidences),
    }
    if "inputs" in payload.schema.names:
        inputs = payload["inputs"]
        if pa.types.is_struct(inputs.type):
            return columns | {field.name: inputs.field(field.name) for field in inputs.type}
        columns["image" if pa.types.is_large_binary(inputs.type) else "text"] = inputs
    return columns


def _row_groups(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    pending: list[pa.Table] = []
    size = 0
    for table in tables:
        pending.append(table)
        size += table.nbytes
        if size >= _ROW_GROUP_BYTES or len(pending) >= _ROW_GROUP_BATCHES:
            yield pa.concat_tables(pending)
            pending, size = [], 0
    if pending:
        yield pa.concat_tables(pending)
