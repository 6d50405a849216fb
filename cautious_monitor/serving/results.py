"""One result per input row, in input order: scores, or the reason for a refusal."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cautious_monitor.aggregation.aggregator import LabelStatus
from cautious_monitor.arrays import Ints
from cautious_monitor.records import Labels, Refusal, Rows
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
        # A repeated id's first answer may come from a bundle that had more classes.
        named = pa.array(scores.prediction, mask=scores.prediction >= len(class_names))
        names = pa.array(class_names, pa.string())
        table = table.add_column(2, "predicted_class", names.take(named))
    return _in_input_order(rows, table, positions, refusals)


def label_result_table(
    rows: Rows, labels: Labels, statuses: Ints, refusals: Sequence[Refusal]
) -> pa.Table:
    taken = statuses != LabelStatus.NO_ROOM
    no_room = "is not a known record's, and too many labels are waiting for theirs"
    refusals = [*refusals, *(Refusal(p, "id", no_room) for p in labels.positions[~taken].tolist())]
    names = pa.array([status.name.lower() for status in LabelStatus], pa.string())
    table = pa.table({"id": labels.ids, "status": names.take(statuses)}).filter(taken)
    return _in_input_order(rows, table, labels.positions[taken], refusals)


def result_dicts(rows: Sequence[object], table: pa.Table) -> list[object]:
    """The same results for JSON, without the fields that do not apply."""
    errors, answers = table["error"].to_pylist(), table.drop_columns("error").to_pylist()
    results: list[object] = []
    for row, answer, error in zip(rows, answers, errors, strict=True):
        if isinstance(row, dict) and type(row.get("id")) is int and abs(row["id"]) < 2**63:
            answer["id"] = row["id"]
        results.append(answer if error is None else {"id": answer["id"], "error": error})
    return results


def _in_input_order(
    rows: Rows, answers: pa.Table, positions: Ints, refusals: Sequence[Refusal]
) -> pa.Table:
    """`positions` rise, and each row is either among them or refused."""
    table, errors = answers, pa.nulls(len(rows), pa.string())
    if refusals:
        places = np.full(len(rows), -1)
        places[positions] = np.arange(len(positions))
        table = answers.take(pa.array(places, mask=places < 0))
        messages = {refusal.position: refusal.message for refusal in refusals}
        errors = pa.array(map(messages.get, range(len(rows))), pa.string())
    table = table.set_column(0, "id", _ids_as_sent(rows, table["id"]))
    return table.append_column("error", errors)


def _ids_as_sent(rows: Rows, scored_ids: pa.ChunkedArray) -> pa.ChunkedArray:
    if isinstance(rows, pa.Table) and rows.column_names.count("id") == 1:
        sent = rows["id"]
        if pa.types.is_integer(sent.type) and sent.null_count == 0:
            return sent
    if scored_ids.null_count == 0:
        return scored_ids
    return pc.coalesce(scored_ids, Columns(rows).names("id"))
