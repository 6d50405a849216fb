"""Turns a bundle's parts into JSON and arrays, and back, as `bundle_schema` describes them.

In the JSON a part is {"kind": name, field: value, ...}, an array is {"array": key}, a free-form
dict is {"json": dict}, and a tuple is a list.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cautious_monitor.scoring.bundle_files import Arrays
from cautious_monitor.scoring.bundle_schema import KINDS, Field
from cautious_monitor.scoring.ranked import Ranked
from cautious_monitor.scoring.stored_ranked import StoredRanked


class SchemaError(ValueError):
    """The content has a kind or a field that the schema lacks, or lacks a required field."""


def encode_fields(
    part: object, fields: Sequence[Field], arrays: Arrays, prefix: str = ""
) -> dict[str, Any]:
    """The fields as JSON. Each array is added to `arrays`, with its dotted path as the key."""
    return {
        field.name: _encode(value, arrays, prefix + field.name)
        for field in fields
        if (value := getattr(part, field.attribute)) is not None or not field.optional
    }


def decode_fields(
    content: Mapping[str, Any], fields: Sequence[Field], arrays: Arrays
) -> dict[str, Any]:
    """The reverse of `encode_fields`, by attribute. It builds only the classes in KINDS."""
    if unknown := content.keys() - {"kind", *(field.name for field in fields)}:
        raise SchemaError(f"field {min(unknown)!r}")
    if missing := {field.name for field in fields if not field.optional} - content.keys():
        raise SchemaError(f"no field {min(missing)!r}")
    return {field.attribute: _decode(content.get(field.name), arrays) for field in fields}


def _encode(value: Any, arrays: Arrays, path: str) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return {"array": path}
    if isinstance(value, tuple):
        return [_encode(item, arrays, f"{path}.{index}") for index, item in enumerate(value)]
    if isinstance(value, dict):
        return {"json": value}
    if isinstance(value, Ranked):
        value = StoredRanked.of(value)
    for name, kind in KINDS.items():
        if type(value) is kind.cls:
            return {"kind": name} | encode_fields(value, kind.fields, arrays, f"{path}.")
    raise TypeError(f"{path}: {type(value).__name__} has no kind in the bundle's schema")


def _decode(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    if "kind" not in value:
        return arrays[value["array"]] if "array" in value else value["json"]
    if (kind := KINDS.get(value["kind"])) is None:
        raise SchemaError(f"kind {value['kind']!r}")
    part = kind.cls(**decode_fields(value, kind.fields, arrays))
    return part.restore() if isinstance(part, StoredRanked) else part
