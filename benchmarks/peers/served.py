"""A task behind a real `serve` process, at its default settings, and requests to load it with."""

import tempfile
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from benchmarks.http_load import Request
from testing.server import Server

BATCH = 1000
MODEL = "model"


@contextmanager
def served(task):
    with tempfile.TemporaryDirectory() as folder:
        task.fit().save(path := f"{folder}/{MODEL}")
        with Server(folder, path) as server:
            yield server


def table_of(dataset):
    """The rows as a user would send them."""
    rows = dataset.inferences
    probabilities = rows.probabilities.astype("float32")
    return pa.table({"embedding": list(rows.embeddings), "probabilities": list(probabilities)})


def arrow_batches(task, size=BATCH):
    return [Request(MODEL, table_of(task.holdout.take(np.arange(size) % len(task.holdout))))]


def json_singles(task):
    table = table_of(task.holdout)[:BATCH]
    return [Request(MODEL, table[row : row + 1], as_json=True) for row in range(len(table))]
