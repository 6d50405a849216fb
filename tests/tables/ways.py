"""One table's rows, in each form that a caller or a model server may give them."""

import json
import math
from collections import namedtuple
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from cautious_monitor import fit
from testing.tables import loans

RARE = "Zanzibar-7731"
# `ticket` is left out for holding ids, and `confidence` is also the name of a record field.
ORDER = ["ticket", "age", "hours", "income", "debt", "job", "status", "region", "confidence"]
NUMBERS = ["age", "hours", "income", "debt", "confidence"]
ODD_NUMBERS = [None, math.nan, math.inf, -math.inf, "unknown", "NA", " 41 ", "", True, 1e30, 10**25]
ODD_WORDS = [None, RARE, "é" * 5000, "=1+1", 7, 7.0, 2.5, True, " clerk", [1, [2]], {"a": {}}]


def frame(count, seed):
    made = loans(count, np.random.default_rng(seed))
    made["ticket"] = [f"t{seed}-{row}" for row in range(count)]
    return made.rename(columns={"owner": "confidence"})[[*ORDER, "repaid"]]


def scores_for(labels, seed=0):
    second = 0.5 * np.asarray(labels) + np.random.default_rng(seed).uniform(0.01, 0.49, len(labels))
    second = np.where(np.arange(len(labels)) % 5, second, 1 - second)
    return np.column_stack([1 - second, second])


@cache
def bundle(name="m"):
    reference = frame(3000, 0)
    labels = reference.pop("repaid")
    return fit(features=reference, probabilities=scores_for(labels), labels=labels, name=name)


def sample(count, seed, odd_share=0.1):
    """Rows as dicts, some of whose values are odd, and their class scores."""
    generator, made = np.random.default_rng(seed), frame(count, seed)
    rows = pa.Table.from_pandas(made[ORDER]).to_pylist()
    for name in ORDER[1:]:
        odd = ODD_NUMBERS if name in NUMBERS else ODD_WORDS
        if generator.random() < 0.3:  # so that some columns keep one type
            odd = [None]
        for place in np.flatnonzero(generator.random(count) < odd_share):
            rows[place][name] = odd[generator.integers(len(odd))]
    return rows, scores_for(made["repaid"], seed)


def columns(rows):
    return {name: [row[name] for row in rows] for name in ORDER}


def matrix(rows):
    return [list(row.values()) for row in rows]


def objects(rows):
    return pd.DataFrame(columns(rows), dtype=object)


def _one_type(values):
    kinds = set(map(type, values)) - {type(None)}
    return len(kinds) <= 1 and not kinds & {list, dict} and 10**25 not in values


def _text(value):
    if isinstance(value, list | dict):
        return "(a list or an object)"
    return None if value is None else str(7 if value == 7 else value)


def arrow(rows, encode=lambda column: column):
    """A column of mixed types is text, as a file would have it."""
    typed = {
        name: pa.array(values) if _one_type(values) else pa.array(map(_text, values), pa.string())
        for name, values in columns(rows).items()
    }
    return pa.table({name: encode(column) for name, column in typed.items()})


def _narrow(column):
    narrower = {pa.float64(): pa.float32(), pa.int64(): pa.int16(), pa.string(): pa.string_view()}
    return column.cast(narrower.get(column.type, column.type))


def _polars_categories(rows):
    return pl.from_arrow(arrow(rows)).with_columns(pl.col(pl.String).cast(pl.Categorical))


def _polars_objects(rows):
    return pl.DataFrame([pl.Series(n, own, pl.Object) for n, own in columns(rows).items()])


Named = namedtuple("Named", ORDER)
IN_PYTHON = {
    "dicts": lambda rows: rows,
    "dicts in another order": lambda rows: [dict(reversed(row.items())) for row in rows],
    "dicts without gaps": lambda rows: [
        {name: value for name, value in row.items() if value is not None} for row in rows
    ],
    "dicts with more": lambda rows: [row | {"other": [0] * 1000} for row in rows],
    "json": lambda rows: list(map(json.dumps, rows)),
    "columns": columns,
    "lists": matrix,
    "numpy": lambda rows: objects(rows).to_numpy(),
    "numpy records": lambda rows: arrow(rows).to_pandas().to_records(index=False),
    "named tuples": lambda rows: [Named(**row) for row in rows],
    "itertuples": lambda rows: list(objects(rows).itertuples()),
    "series": lambda rows: [row for _, row in objects(rows).iterrows()],
    "series of dicts": pd.Series,
    "pandas": pd.DataFrame,
    "pandas objects": objects,
    "pandas nullable": lambda rows: arrow(rows).to_pandas().convert_dtypes(),
    "pandas arrow": lambda rows: arrow(rows).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas categories": lambda rows: arrow(rows).to_pandas().astype("category"),
    "polars": lambda rows: pl.from_arrow(arrow(rows)),
    "polars categories": _polars_categories,
    "polars objects": _polars_objects,
    "polars struct": lambda rows: pl.from_arrow(arrow(rows)).to_struct(),
    "arrow": arrow,
    "arrow narrow": lambda rows: arrow(rows, _narrow),
    "arrow dictionaries": lambda rows: arrow(rows, pa.Array.dictionary_encode),
    "arrow struct": lambda rows: arrow(rows).to_struct_array(),
}
ONE_ROW = {
    "dict": dict,
    "series": lambda row: pd.Series(row, dtype=object),
    "named tuple": lambda row: Named(**row),
    "list": lambda row: list(row.values()),
}


def _v2(rows, shape):
    inputs = [
        {"name": name, "shape": shape, "datatype": "BYTES", "data": values.to_pylist()}
        for name, values in zip(ORDER, arrow(rows).columns, strict=True)
    ]
    return {"inputs": inputs}


def _v2_matrix(rows):
    data = [value for row in matrix(arrow(rows).to_pylist()) for value in row]
    shape = [len(rows), len(ORDER)]
    return {"inputs": [{"name": "input-0", "shape": shape, "datatype": "BYTES", "data": data}]}


def _backwards(rows):
    return [row[::-1] for row in matrix(rows)]


def _by_index(rows):
    return {name: dict(enumerate(values)) for name, values in columns(rows).items()}


LOGGED = {
    "v2 columns": lambda rows: _v2(rows, [len(rows)]),
    "v2 columns of one": lambda rows: _v2(rows, [len(rows), 1]),
    "v2 matrix": _v2_matrix,
    "seldon names": lambda rows: {"data": {"names": ORDER[::-1], "ndarray": _backwards(rows)}},
    "seldon matrix": lambda rows: {"data": {"ndarray": matrix(rows)}},
    "seldon json": lambda rows: {"jsonData": columns(rows)},
    "v1 objects": lambda rows: {"instances": rows},
    "v1 objects of lists": lambda rows: {"instances": [columns([row]) for row in rows]},
    "v1 one frame": lambda rows: {"instances": [columns(rows)]},
    "v1 one frame of objects": lambda rows: {"instances": [rows]},
    "v1 frame by index": lambda rows: {"inputs": [_by_index(rows)]},
    "v1 columns": lambda rows: {"inputs": columns(rows)},
    "v1 matrix": lambda rows: {"instances": matrix(rows)},
    "v1 features": lambda rows: {"instances": [{"features": row} for row in rows]},
    "mlflow split": lambda rows: {
        "dataframe_split": {"columns": ORDER[::-1], "data": _backwards(rows), "index": [0]}
    },
    "mlflow split with no names": lambda rows: {"dataframe_split": {"data": matrix(rows)}},
    "mlflow records": lambda rows: {"dataframe_records": rows, "params": {}},
}
