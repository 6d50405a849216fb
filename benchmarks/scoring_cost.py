"""The time to score a batch on one thread, beside a bare matrix product."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.tasks import print_table, read_task
from benchmarks.timing import medians_in_turns, spent

BATCH = 1024
ROUNDS = 30


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path, help="one task's folder; see benchmarks/tasks.py")
    task = read_task(parser.parse_args().task)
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


if __name__ == "__main__":
    main()
