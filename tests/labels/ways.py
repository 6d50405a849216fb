"""One set of labels, and the ways in which people write it."""

import csv
import json
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import softmax

GAP, OOD = -1, -2
GAP_WORDS = ["", "NA", "NULL", "NaN", "nan", "None", "N/A", "<NA>", r"\N", "null"]


@dataclass(frozen=True)
class Scheme:
    values: tuple
    """What each class is written as, in the scores' order."""
    classes: tuple | None = None
    """What `fit` is told."""
    ood: object = None
    """What an OoD record's label is, if a column of this type can say so."""


SCHEMES = {
    "indices": Scheme((0, 1, 2, 3), ood=-1),
    "1 to 4": Scheme((1, 2, 3, 4), ("1", "2", "3", "4"), ood=-1),
    "1 to 4, unlisted": Scheme((1, 2, 3, 4)),
    "indices of 1 to 4": Scheme((0, 1, 2, 3), ("1", "2", "3", "4"), ood=-1),
    "codes": Scheme((404, 200, 500), ("404", "200", "500"), ood=302),
    "sentiment": Scheme((-1, 0, 1), ("-1", "0", "1")),
    "signs": Scheme((-1, 1)),
    "booleans": Scheme((False, True)),
    "true first": Scheme((True, False), ("True", "False")),
    "yes first": Scheme((True, False), ("yes", "no")),
    "words": Scheme(("cat", "ant", "bee"), ("cat", "ant", "bee"), ood="fox"),
    "words, unlisted": Scheme(("paid", "defaulted")),
}


@dataclass(frozen=True)
class Sample:
    embeddings: np.ndarray
    probabilities: np.ndarray
    truth: np.ndarray
    """A class's index, GAP or OOD."""
    labels: list
    """As the scheme writes them, with None for a gap."""
    predictions: list

    @property
    def accuracy(self):
        known = self.truth >= 0
        return (self.probabilities.argmax(axis=1) == self.truth)[known].mean()


def sample(scheme, count=300, seed=0, gaps=0.1):
    rng, classes = np.random.default_rng(seed), len(scheme.values)
    truth = rng.integers(classes, size=count)
    logits = 1.5 * np.eye(classes)[truth] + rng.normal(size=(count, classes))
    embeddings = np.hstack([logits, rng.normal(size=(count, 4))]).astype(np.float32)
    if scheme.ood is not None:
        truth[rng.random(count) < 0.05] = OOD
    truth[rng.random(count) < gaps] = GAP
    labels = [(*scheme.values, scheme.ood, None)[index] for index in truth]
    predictions = [scheme.values[index] for index in logits.argmax(axis=1)]
    return Sample(embeddings, softmax(logits, axis=1), truth, labels, predictions)


def as_text(values, rng):
    """Each value in one of its spellings."""

    def spellings(value):
        if value is None:
            return GAP_WORDS
        if isinstance(value, bool):
            return [str(value), str(value).lower(), str(value).upper()]
        return [str(value), f"{value}.0", f"{value:+}"] if isinstance(value, int) else [value]

    return [str(rng.choice(spellings(value))) for value in values]


def as_floats(values):
    """As a data frame holds integers with gaps. Other values stay."""
    if not all(type(value) in (int, type(None)) for value in values):
        return values
    return [np.nan if value is None else float(value) for value in values]


def columns(values, rng):
    """Arrow columns of every type that can hold them."""
    text = pa.array(as_text(values, rng))
    return {
        "own type": pa.array(values),
        "floats": pa.array(as_floats(values)),
        "text": text,
        "categories": text.dictionary_encode(),
        "bytes": text.cast(pa.binary()),
    }


def mixed(values, rng):
    """As JSON can have them: each in its own type, as a float or as text."""
    ways = zip(values, as_floats(values), as_text(values, rng), strict=True)
    chosen = (each[rng.integers(3)] for each in ways)
    return [None if value != value else value for value in chosen]


def table_of(data, **fields):
    inputs = {"embedding": list(data.embeddings), "probabilities": list(data.probabilities)}
    return pa.table(inputs | fields)


def files(data, folder, rng):
    """The sample in every format and column type."""
    predictions = columns(data.predictions, rng)
    for kind, labels in columns(data.labels, rng).items():
        path = folder / f"{kind}.parquet"
        pq.write_table(table_of(data, label=labels, prediction=predictions[kind]), path)
        yield path
    rows = table_of(data).to_pylist()

    def with_classes(write):
        pairs = zip(write(data.labels, rng), write(data.predictions, rng), strict=True)
        return [
            row | {"label": a, "prediction": b} for row, (a, b) in zip(rows, pairs, strict=True)
        ]

    with (path := folder / "text.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, [*rows[0], "label", "prediction"])
        writer.writeheader()
        writer.writerows(with_classes(as_text))
    yield path
    (path := folder / "mixed.jsonl").write_text("\n".join(map(json.dumps, with_classes(mixed))))
    yield path
    labels = np.array(as_floats(data.labels))
    np.savez(
        path := folder / "arrays.npz",
        embedding=data.embeddings,
        probabilities=data.probabilities,
        prediction=data.predictions,
        label=as_text(data.labels, rng) if labels.dtype == object else labels,
    )
    yield path


def python_values(values, rng):
    import pandas as pd
    import polars as pl

    present = next(value for value in values if value is not None)
    filled = [present if value is None else value for value in values]
    return {
        "list": values,
        "floats": np.array(as_floats(values)),
        "mixed": mixed(values, rng),
        "masked": np.ma.array(filled, mask=[value is None for value in values]),
        "pandas": pd.Series(values),
        "pandas, nullable": pd.Series(values, dtype=object).convert_dtypes(),
        "pandas, categories": pd.Series(values).astype("category"),
        "pandas, as text": pd.Series(values).map(str),
        "Polars": pl.Series(values),
        "Polars, categories": pl.Series(values).cast(pl.String).cast(pl.Categorical),
        "Arrow": pa.chunked_array([values]),
    }


def hugging_face(table, **names):
    """With the metadata that `datasets` writes for `ClassLabel` columns."""
    features = {
        column: {"names": list(each), "_type": "ClassLabel"} for column, each in names.items()
    }
    features["embedding"] = {"feature": {"dtype": "float32", "_type": "Value"}, "_type": "List"}
    return table.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )
