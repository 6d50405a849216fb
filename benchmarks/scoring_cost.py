"""The time to score a batch on one thread, beside a bare matrix product and pytorch-ood's kNN.

pytorch-ood is no dependency of the project. Its row appears if it can be imported.
"""

import argparse
import importlib.util
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.tasks import print_table, read_task

BATCH = 1024
ROUNDS = 30


def pytorch_ood_knn(reference, embeddings):
    import torch
    from pytorch_ood.detector import KNN

    torch.set_num_threads(1)
    detector = KNN(None).fit_features(
        torch.tensor(reference.inferences.embeddings), torch.tensor(reference.truth.labels)
    )
    batch = torch.tensor(embeddings)
    return lambda: detector.predict_features(batch)


def median_seconds(jobs):
    """The jobs take turns, so that a busy moment slows them all alike."""
    seconds = {name: [] for name in jobs}
    for _ in range(ROUNDS):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - start)
    return {name: np.median(times) for name, times in seconds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path, help="one task's folder; see benchmarks/tasks.py")
    task = read_task(parser.parse_args().task)
    batch = task.holdout.inferences.take(np.arange(BATCH) % len(task.holdout))
    embeddings, dimension = batch.embeddings, batch.embeddings.shape[1]
    square = np.random.default_rng(0).normal(size=(dimension, dimension)).astype(np.float32)

    bare = f"a bare {dimension} × {dimension} float32 product"
    jobs = {bare: lambda: embeddings @ square}
    for name in ("mahalanobis", "knn", "fused", "x2"):
        bundle = task.fit(discriminator=name)
        jobs[name] = lambda bundle=bundle: bundle.score(embeddings, batch.probabilities)
    if importlib.util.find_spec("pytorch_ood"):
        jobs["pytorch-ood KNN alone"] = pytorch_ood_knn(task.reference, embeddings)
    with threadpool_limits(1):
        seconds = median_seconds(jobs)
    print_table(
        [f"Batch of {BATCH:,}", "ms", "× the product", "Records a second"],
        [
            [name, f"{1000 * s:.1f}", f"{s / seconds[bare]:.2f}", f"{BATCH / s:,.0f}"]
            for name, s in seconds.items()
        ],
    )


if __name__ == "__main__":
    main()
