"""Records a second through `Monitor.score`, beside `bundle.score` on the same clean rows.

python -m benchmarks.monitor TASKS    (a task, or a folder of them)

Each Monitor is filled first. A turn lasts a second and counts every call in it, so that the
Monitor's tick, which is due once a second, is in the figure at its true weight.
"""

import argparse
import itertools
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.tasks import print_table, read_tasks
from benchmarks.timing import in_turns, with_range
from cautious_monitor import Monitor
from cautious_monitor.scoring.settings import FitSettings

BATCH = 1024
TARGET = 0.8
DISCRIMINATORS = (FitSettings().discriminator, "mahalanobis")
THREADS = {"one": 1, "default": None}


def batches_of(dataset, size):
    """Endless, and in order, so that no row weighs more than another in the drift tests."""
    rows = dataset.inferences
    # Each batch is then a slice, which costs nothing to take.
    rows = rows.take(np.arange(len(dataset) + size) % len(dataset))
    for sent in itertools.count(0, size):
        part = slice(start := sent % len(dataset), start + size)
        yield rows.embeddings[part], rows.probabilities[part]


def send(monitor, embeddings, probabilities):
    return monitor.score(embedding=embeddings, probabilities=probabilities)


def rate(score, batches, seconds):
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        count += len(score(*next(batches)))
    return count / elapsed


def rates(task, discriminator, options):
    """For each batch size and thread count: the bundle's rates, and then each Monitor's."""
    bundle = task.fit(discriminator=discriminator)
    with (
        tempfile.TemporaryDirectory() as state,
        Monitor(bundle) as in_memory,
        Monitor(bundle, state=state) as on_disk,
    ):
        scorers = [bundle.score, partial(send, in_memory), partial(send, on_disk)]
        for batch in itertools.islice(batches_of(task.holdout, BATCH), options.fill):
            for score in scorers[1:]:
                score(*batch)
        for size, (threads, limit) in itertools.product((BATCH, 1), THREADS.items()):
            jobs = {
                score: partial(rate, score, batches_of(task.holdout, size), options.seconds)
                for score in scorers
            }
            with threadpool_limits(limit):
                yield size, threads, in_turns(jobs, options.rounds).values()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, help="see benchmarks/tasks.py")
    parser.add_argument("--fill", type=int, default=200, help="batches before any is timed")
    parser.add_argument("--seconds", type=float, default=1, help="of each turn")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rows = {BATCH: [], 1: []}
    for task, name in itertools.product(read_tasks(options.tasks), DISCRIMINATORS):
        for size, threads, (bare, in_memory, on_disk) in rates(task, name, options):
            row = [f"{task.name}, `{name}`", threads, f"{np.median(bare):,.0f}"]
            for ours in (in_memory, on_disk):
                row += [f"{np.median(ours):,.0f}", with_range(ours / bare)]
            if size == BATCH:
                row.append("yes" if np.median(in_memory / bare) >= TARGET else "NO")
            rows[size].append(row)
    header = "BLAS threads", "`bundle.score`", "In memory", "Ratio", "With a state folder", "Ratio"
    met = f"In memory ≥ {TARGET}"
    print_table([f"Records a second, batches of {BATCH:,}", *header, met], rows[BATCH])
    print_table(["Records a second, batches of 1", *header], rows[1])


if __name__ == "__main__":
    main()
