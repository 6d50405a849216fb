"""One small table task and its bundle, made once for all tests that only need some table."""

from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa

from cautious_monitor import Bundle
from testing.tables import TableTask, loans, renamed


@cache
def loan_task() -> TableTask:
    generator = np.random.default_rng(0)
    return TableTask.of(loans(15_000, generator), "repaid", generator, reference_rows=2000)


@cache
def loan_bundle() -> Bundle:
    return loan_task().fit(name="loans")


ODD_NAME, ODD_VALUE = (
    '<img src=x onerror="alert(1)"> [red]{{ . }}\\',
    "</div><script>alert(2)</script>",
)


def oddly_named(frame: pd.DataFrame) -> pd.DataFrame:
    """`job` and its commonest value get names that must stay text wherever they are shown."""
    return renamed(frame, "job", "clerk", ODD_VALUE).rename(columns={"job": ODD_NAME})


@cache
def odd_task() -> TableTask:
    generator = np.random.default_rng(0)
    frame = oddly_named(loans(15_000, generator))
    return TableTask.of(frame, "repaid", generator, reference_rows=2000)


@cache
def odd_bundle() -> Bundle:
    return odd_task().fit(name="loans")


def as_table(task: TableTask, frame: pd.DataFrame) -> pa.Table:
    """The records that a service would send."""
    sent = task.records(frame)
    features = pa.Table.from_pandas(sent["features"], preserve_index=False).to_struct_array()
    return pa.table({"features": features, "probabilities": list(sent["probabilities"])})
