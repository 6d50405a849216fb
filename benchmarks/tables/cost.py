"""CPU time for 10,000 rows of a pandas frame, against a reference of 5,000.

Ours is a `Monitor` in memory: it encodes and scores each row, makes its result, journals it, runs
every test and gives the status. Evidently's is its drift report as a dict. A figure is the median
of alternating rounds, after one to warm up.
"""

import time
from functools import partial

import numpy as np

from benchmarks.peers.comparing import Comparison
from benchmarks.tables.data import LABELS, Replay, Widened, read_task
from benchmarks.timing import medians_in_turns, spent

ROWS, ROUNDS, TARGET = 10_000, 5, 5
WIDER = (50, 500)


def ours(replay, wide):
    sent = wide.fresh(ROWS)
    return spent(lambda: list(replay.send(sent, ROWS)), time.process_time)


def theirs(evidently, wide):
    return evidently.report(wide.reference, wide.fresh(ROWS)["features"]).seconds


def milliseconds(evidently, wide, rounds):
    with Replay(wide.bundle) as replay:
        jobs = {"ours": partial(ours, replay, wide), "theirs": partial(theirs, evidently, wide)}
        jobs["ours"]()
        return [1000 * each for each in medians_in_turns(jobs, rounds).values()]


def run(evidently, options):
    generator = np.random.default_rng(options.seed)
    tasks = {name: read_task(options.tabular, name, generator) for name in LABELS}
    table = Comparison(f"CPU ms for {ROWS:,} rows", evidently, ",.0f")
    widths = [(name, task.reference.shape[1] - 1) for name, task in tasks.items()]
    found = {}
    for name, columns in [*widths, *(("adult", columns) for columns in WIDER)]:
        wide = Widened(tasks[name], columns, generator)
        found[columns] = milliseconds(evidently, wide, ROUNDS if columns < max(WIDER) else 3)
        table.add(f"{name}, {columns} columns", *found[columns], TARGET)
    table.print()
    narrow, wide = WIDER
    growth = found[wide][0] / found[narrow][0]
    print(f"{wide} columns cost us {growth:.1f} times as much as {narrow}; the target is 11.\n")
