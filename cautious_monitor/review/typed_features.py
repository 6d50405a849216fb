"""An export's table rows, from the JSON text that they are kept in to a struct."""

from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import orjson
import pyarrow as pa

from cautious_monitor.records.features.objects import Row
from cautious_monitor.records.features.values import word_of

_NO_ROWS = "it holds no features, since table rows are kept only under journal.keep_inputs"
_TYPES = {
    frozenset(): pa.null(),
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
}
_CELLS_AT_ONCE = 1 << 18


class TypedFeatures:
    """The tables wait in `spool`, since a column's type is known only after its last value.

    A column that holds values of several types is text, which the encoder reads just as well.
    """

    def __init__(
        self, tables: Iterable[pa.Table], schema: pa.Schema, names: Sequence[str], spool: IO[bytes]
    ) -> None:
        self._spool = spool
        self._place = schema.get_field_index("features")
        # An earlier bundle may have had other columns.
        held: dict[str, set[type]] = {name: set() for name in names}
        self.warning: str | None = _NO_ROWS
        with pa.ipc.new_stream(spool, schema) as writer:
            for table in tables:
                writer.write_table(table, max(1, _CELLS_AT_ONCE // len(names)))
                for text in table["features"].drop_null().to_pylist():
                    self.warning = None
                    for name, value in orjson.loads(text).items():
                        held.setdefault(name, set()).add(type(value))
        types = {
            n: _TYPES.get(frozenset(own) - {type(None)}, pa.string()) for n, own in held.items()
        }
        self._texts = [name for name, kind in types.items() if kind == pa.string()]
        self._floats = [name for name, kind in types.items() if kind == pa.float64()]
        self._field = pa.field("features", pa.struct(types))
        self.schema = schema.set(self._place, self._field)

    def tables(self) -> Iterator[pa.Table]:
        self._spool.seek(0)
        for batch in pa.ipc.open_stream(self._spool):
            rows = [text and self._row(text) for text in batch["features"].to_pylist()]
            typed = pa.array(rows, self._field.type)
            yield pa.table(batch).set_column(self._place, self._field, typed)

    def _row(self, text: str) -> Row:
        row: Row = orjson.loads(text)
        for name in self._texts:
            if not isinstance(value := row.get(name), str):
                row[name] = word_of(value)
        for name in self._floats:  # Arrow refuses an integer that a float cannot hold exactly
            if type(row.get(name)) is int:
                row[name] = float(row[name])
        return row
