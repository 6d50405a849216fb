"""Hugging Face's `ClassLabel`: a column of integers, whose names are in the table's metadata."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import orjson
import pyarrow as pa

_KEY = b"huggingface"
_MAX_BYTES = 4 << 20
_MAX_NAME_BYTES = 256

Listed = Mapping[str, tuple[str, ...]]


def class_labels(schema: pa.Schema) -> Listed:
    """The names of each such column. Metadata of any other shape says nothing."""
    text = (schema.metadata or {}).get(_KEY)
    if text is None or len(text) > _MAX_BYTES:
        return {}
    integers = {field.name for field in schema if pa.types.is_integer(field.type)}
    return {column: names for column, names in _parsed(text).items() if column in integers}


def with_class_labels(
    table: pa.Table, source: pa.Table, places: Iterable[tuple[str, int]] | None = None
) -> pa.Table:
    """The table, with no metadata but the names of the columns that it took from `source`.

    `places` has each column's new name and its place in `source`, if any were renamed.
    """
    features = {}
    if listed := class_labels(source.schema):
        old = source.column_names
        pairs = zip(old, old, strict=True) if places is None else ((n, old[p]) for n, p in places)
        features = {
            name: {"names": listed[was], "_type": "ClassLabel"}
            for name, was in pairs
            if was in listed and name in table.column_names
        }
    if not (features or table.schema.metadata):
        return table
    return table.replace_schema_metadata({_KEY: orjson.dumps({"info": {"features": features}})})


@lru_cache(maxsize=2)
def _parsed(text: bytes) -> Listed:
    try:
        return {
            column: tuple(name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore") for name in names)
            for column, feature in orjson.loads(text)["info"]["features"].items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
            if isinstance(names := feature.get("names"), list)
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}
