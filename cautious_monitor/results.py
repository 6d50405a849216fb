"""One result per input row, in input order: scores, or the reason for a refusal."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cautious_monitor.arrays import Ints
from cautious_monitor.records import Refusal, Rows
from cautious_monitor.records.columns import Columns
from cautious_monitor.scoring.scores import Scores

_NUMBER_FIELDS = (
    "prediction",
    "confidence",
    "ood_probability",
    "cautious_confidence",
    "p_value",
    "ood_score",
)


def result_table(
    rows: Rows,
    positions: Ints,
    scores: Scores,
    refusals: Sequence[Refusal],
    class_names: tuple[str, ...],
) -> pa.Table:
    """`scores[i]` answers `rows[positions[i]]`. Fields that do not apply to a row are null."""
    table = pa.table(
        {
            "id": pa.array(scores.id, pa.string()),
            **{name: getattr(scores, name) for name in _NUMBER_FIELDS},
            "bundle_version": pa.array(scores.bundle_version, pa.string()),
        }
    )
    if class_names:
        table = table.add_column(
            2, "predicted_class", pa.array(class_names).take(scores.prediction)
        )
    places = np.full(len(rows), -1)
    places[positions] = np.arange(len(positions))
    table = table.take(pa.array(places, mask=places < 0))

    errors: list[str | None] = [None] * len(rows)
    for refusal in refusals:
        errors[refusal.position] = refusal.message
    table = table.set_column(0, "id", _ids_as_sent(rows, table["id"]))
    return table.append_column("error", pa.array(errors, pa.string()))


def _ids_as_sent(rows: Rows, scored_ids: pa.ChunkedArray) -> pa.ChunkedArray:
    if isinstance(rows, pa.Table) and rows.column_names.count("id") == 1:
        sent = rows["id"]
        if pa.types.is_integer(sent.type) and sent.null_count == 0:
            return sent
    if scored_ids.null_count == 0:
        return scored_ids
    return pc.coalesce(scored_ids, Columns(rows).names("id"))
