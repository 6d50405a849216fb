"""Alarms and warnings, of any test, on clean rows of Adult with copies of its columns.

The status is read after each 1,000 records, and an alarm is held for longer. The nearness is
the `features` test's highest statistic over its threshold. Evidently reports on fewer batches.
"""

import numpy as np

from benchmarks.tables.data import Replay, Widened, firing, read_task
from benchmarks.tables.evidently import ROWS
from benchmarks.tasks import print_table

BATCH, DRAWN = 1000, 20_000
REPORTS_BY_COLUMNS = {15: 40, 500: 3}
# So that no alarm can come and go between two readings.
HOLDING = {"drift": {"hold_seconds": 200}}


def run(evidently, options):
    rows = []
    for columns, reports in REPORTS_BY_COLUMNS.items():
        generator = np.random.default_rng(options.seed)
        wide = Widened(read_task(options.tabular, "adult", generator), columns, generator)
        alarms, nearness, was_firing = 0, 0, False
        with Replay(wide.bundle, HOLDING) as replay:
            while replay.records < options.rows:
                for status in replay.send(wide.fresh(DRAWN), BATCH):
                    alarms += bool(firing(status)) and not was_firing
                    was_firing = bool(firing(status))
                    nearness = max(nearness, status["drift"]["features"]["statistic"])
        drifted = [
            evidently.report(wide.reference, wide.fresh(ROWS)["features"]).drifted
            for _ in range(reports)
        ]
        theirs = f"{sum(map(bool, drifted))} of {reports}"
        rows.append([columns, f"{replay.records:,}", alarms, f"{nearness:.2f}", theirs])
    theirs = f"{evidently.title}: reports with a drifted column"
    print_table(["Columns", "Clean rows", "Our false alarms", "Nearness", theirs], rows)
