"""Puts back on scored records the raw inputs that `journal.keep_inputs` asks for."""

from dataclasses import replace

import pyarrow as pa

from cautious_monitor.records import Records, Rows
from cautious_monitor.records.columns import Columns
from cautious_monitor.records.features.encoder import Encoder
from cautious_monitor.records.validation import inputs_beside_embeddings
from cautious_monitor.scoring.scored import ScoredBatch


def with_inputs(
    batch: ScoredBatch, rows: Rows, sent: Records, encoder: Encoder | None
) -> ScoredBatch:
    records = batch.scored.records
    if encoder is not None:
        texts = encoder.rows_in(Columns(rows)).as_json(encoder.given, records.positions)
        inputs = pa.StructArray.from_arrays([pa.array(texts, pa.large_string())], ["features"])
    elif sent.inputs is not None:
        inputs = sent.inputs.take(sent.positions.searchsorted(records.positions))
    elif (beside := inputs_beside_embeddings(rows)) is not None:
        inputs = beside.take(records.positions)
    else:
        return batch
    return replace(batch, scored=replace(batch.scored, records=replace(records, inputs=inputs)))
