"""Fields that name something: record ids, segments and classes."""

import secrets
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cautious_monitor.records.columns import Columns

MAX_NAME_BYTES = 256
NO_CLASS = -1
UNKNOWN_CLASS = -2
NEW_CLASS_COLUMN = "new_class"
"""Where an export, whose labels are indices, has the name of a class that the model lacks."""


def read_names(columns: Columns, field: str) -> pa.Array:
    """Short strings. An empty one counts as left out."""
    names = columns.names(field)
    if field not in columns:
        return names
    lengths = pc.binary_length(names)
    sizes = (lengths.fill_null(-1) if lengths.null_count else lengths).to_numpy()
    columns.faults.where(
        sizes > MAX_NAME_BYTES,
        field,
        lambda row: f"is {sizes[row]} bytes long, and the limit is {MAX_NAME_BYTES}",
    )
    return pc.if_else(sizes == 0, None, names) if (sizes == 0).any() else names


def fill_ids(ids: pa.Array) -> pa.Array:
    """The ids, with a generated one in place of each null."""
    if ids.null_count == 0:
        return ids
    numbers = pa.array(np.arange(len(ids))).cast(pa.string())
    prefix = f"{secrets.token_hex(12)}-"
    made = pc.binary_replace_slice(numbers, 0, 0, prefix)
    return made if ids.null_count == len(ids) else pc.coalesce(ids, made)


def case_folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
