"""The time to score a batch on one thread, beside a bare matrix product and beside release 1.0.

Each release fits its own bundle, with its defaults.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.tasks import print_table, read_task
from benchmarks.timing import in_turns, medians_in_turns, spent, with_range
from testing.released import CHECKOUT, RELEASE_1_0, run_python, source_of

BATCH = 1024
ROUNDS = 30
RELEASE_BATCHES = (1, 32, BATCH)
RELEASE_ROUNDS = 5


def print_discriminators(task):
    batch = task.holdout.inferences.take(np.arange(BATCH) % len(task.holdout))
    embeddings, dimension = batch.embeddings, batch.embeddings.shape[1]
    square = np.random.default_rng(0).normal(size=(dimension, dimension)).astype(np.float32)

    bare = f"a bare {dimension} × {dimension} float32 product"
    jobs = {bare: partial(spent, lambda: embeddings @ square)}
    for name in ("mahalanobis", "knn", "fused", "x2"):
        bundle = task.fit(discriminator=name)
        jobs[name] = partial(spent, partial(bundle.score, embeddings, batch.probabilities))
    with threadpool_limits(1):
        seconds = medians_in_turns(jobs, ROUNDS)
    print_table(
        [f"Batch of {BATCH:,}", "ms", "× the product", "Records a second"],
        [
            [name, f"{1000 * s:.1f}", f"{s / seconds[bare]:.2f}", f"{BATCH / s:,.0f}"]
            for name, s in seconds.items()
        ],
    )


def print_releases(task_folder):
    def seconds_on(source):
        script = CHECKOUT / "benchmarks/scoring_side.py"
        printed = run_python(source, script, task_folder.resolve(), *RELEASE_BATCHES)
        return [float(word) for word in printed.split()]

    with tempfile.TemporaryDirectory() as folder:
        sources = source_of(RELEASE_1_0, Path(folder)), CHECKOUT
        jobs = {source: partial(seconds_on, source) for source in sources}
        released, now = (each.T for each in in_turns(jobs, RELEASE_ROUNDS).values())
    print_table(
        ["Batch", "Release 1.0, ms", "Now, ms", "Ratio"],
        [
            [f"{size:,}", *map(with_range, (1000 * before, 1000 * after, after / before))]
            for size, before, after in zip(RELEASE_BATCHES, released, now, strict=True)
        ],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path, help="one task's folder; see benchmarks/tasks.py")
    folder = parser.parse_args().task
    print_discriminators(read_task(folder))
    print_releases(folder)


if __name__ == "__main__":
    main()
