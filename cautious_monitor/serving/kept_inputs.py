"""The raw inputs that `journal.keep_inputs` asks for, beside those that a backbone takes."""

import pyarrow as pa

from cautious_monitor.arrays import Ints
from cautious_monitor.records import Rows
from cautious_monitor.records.columns import Columns
from cautious_monitor.records.features.encoder import Encoder
from cautious_monitor.records.validation import inputs_beside_embeddings


def inputs_to_keep(rows: Rows, positions: Ints, encoder: Encoder | None) -> pa.Array | None:
    if encoder is not None:
        texts = encoder.rows_in(Columns(rows)).as_json(encoder.given, positions)
        return pa.StructArray.from_arrays([pa.array(texts, pa.large_string())], ["features"])
    beside = inputs_beside_embeddings(rows)
    return None if beside is None else beside.take(positions)
