"""Parsed JSON to a table that takes a fraction of the memory, and validates just as its rows do."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from cautious_monitor.records.columns import FAULTS, IS_TEXT, Columns
from cautious_monitor.records.fields import FIELDS, SCORE_FIELDS, Kind
from cautious_monitor.records.refusals import Faults
from cautious_monitor.records.rows import Rows, select_columns
from cautious_monitor.records.scores.forms import ENTRIES, as_entries

_INTEGER_IDS = "id\0integer"


def compacted(groups: Iterable[Sequence[object]], fields: Sequence[str]) -> Rows:
    """Holds one group of rows at a time, and keeps only these fields."""
    tables = [_table(rows, fields) for rows in groups if rows]
    if not tables:
        return []
    for name in SCORE_FIELDS:  # where some groups' scores have keys, all take that type
        holding = [at for at, table in enumerate(tables) if name in table.column_names]
        if any(tables[at][name].type == ENTRIES for at in holding):
            for at in holding:
                entries = as_entries(tables[at][name].combine_chunks())
                tables[at] = tables[at].drop_columns(name).append_column(name, entries)
    table: Rows = pa.concat_tables(tables, promote_options="default").combine_chunks()
    return table


def integer_ids(table: pa.Table) -> pa.ChunkedArray:
    """Of a compacted table, the ids that were sent as integers. The others are null."""
    return table[_INTEGER_IDS]


def only_ids(rows: Rows) -> Rows:
    """All that is needed of rows to give each result the id that was sent."""
    if isinstance(rows, pa.Table):
        return select_columns(rows, ("id", _INTEGER_IDS).__contains__)
    return [{"id": None if isinstance(id, list | dict) else id} for id in map(_id_of, rows)]


def integer_id(row: object) -> int | None:
    """The id of a parsed row, if it was sent as an integer that a reply can give back as one."""
    id = _id_of(row)
    return id if type(id) is int and abs(id) < 2**63 else None


def _id_of(row: object) -> object:
    return row.get("id") if isinstance(row, dict) else None


def _table(rows: Sequence[object], fields: Sequence[str]) -> pa.Table:
    columns = Columns(rows)
    integers = list(map(integer_id, rows))
    kept = {_INTEGER_IDS: pa.array(integers, pa.int64())} | _taken_faults(columns, "record")
    for name in filter(columns.__contains__, fields):
        kind = FIELDS[name].kind
        kept[name] = columns.typed(name, kind)
        if kind is Kind.EMBEDDING:
            kept[name] = kept[name].cast(pa.list_(pa.float32()))
        elif kind is Kind.CLASS:
            kept[name + IS_TEXT] = pa.array(columns.is_text(name))
        kept |= _taken_faults(columns, name)
    return pa.table(kept)


def _taken_faults(columns: Columns, name: str) -> dict[str, pa.Array]:
    """Kept for each field, since only validation knows which are read, and in what order."""
    details = {refusal.position: refusal.detail for refusal in columns.faults.refusals()}
    if not details:
        return {}
    columns.faults = Faults(columns.count)
    return {name + FAULTS: pa.array(map(details.get, range(columns.count)), pa.string())}
