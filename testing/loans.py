"""One small table task and its bundle, made once for all tests that only need some table."""

from functools import cache

import numpy as np

from cautious_monitor import Bundle
from testing.tables import TableTask, loans


@cache
def loan_task() -> TableTask:
    generator = np.random.default_rng(0)
    return TableTask.of(loans(15_000, generator), "repaid", generator, reference_rows=2000)


@cache
def loan_bundle() -> Bundle:
    return loan_task().fit(name="loans")
