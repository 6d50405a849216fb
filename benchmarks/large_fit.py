"""The time and peak memory of `fit` and `score` on made-up references of growing size."""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from benchmarks.scoring_cost import BATCH, ROUNDS
from benchmarks.tasks import print_table
from benchmarks.timing import medians_in_turns, spent
from cautious_monitor import load

DIMENSION, CLASSES = 768, 1000
CHUNK_ROWS = 10_000
CENTRES = np.random.default_rng(0).normal(size=(CLASSES, DIMENSION)).astype(np.float32)


def made_up(count, generator):
    labels = generator.integers(CLASSES, size=count)
    embeddings = CENTRES[labels] + 2 * generator.standard_normal((count, DIMENSION), np.float32)
    logits = 2 * generator.standard_normal((count, CLASSES), np.float32)
    logits[np.arange(count), labels] += 9
    return embeddings, softmax(logits, axis=1), labels


def write_reference(path, count):
    generator, tables = np.random.default_rng(1), []
    for start in range(0, count, CHUNK_ROWS):
        embeddings, probabilities, labels = made_up(min(CHUNK_ROWS, count - start), generator)
        columns = {"embedding": list(embeddings), "probabilities": list(probabilities)}
        tables.append(pa.table(columns | {"label": labels}))
    pq.write_table(pa.concat_tables(tables), path, use_dictionary=False)


def measure(*arguments):
    """The command's seconds and peak resident gigabytes."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "cautious_monitor", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments[0]} failed")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{time.perf_counter() - start:.0f} s, {peak_bytes / 1e9:.2f} GB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--calibrator", default="spline")
    arguments = parser.parse_args()

    costs, bundles = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        reference, bundle, out = (Path(folder, n) for n in ("in.parquet", "bundle", "out.parquet"))
        for count in arguments.rows:
            # In a process of its own: a child's peak memory starts from its parent's.
            writer = multiprocessing.Process(target=write_reference, args=(reference, count))
            writer.start()
            writer.join()
            costs[count] = [
                measure("fit", reference, "--out", bundle, "--calibrator", arguments.calibrator),
                measure("score", bundle, reference, "--out", out),
            ]
            bundles[count] = load(bundle)

    fresh = made_up(4 * BATCH, np.random.default_rng(2))[:2]
    batch = [part[:BATCH] for part in fresh]
    jobs = {n: partial(spent, partial(bundle.score, *batch)) for n, bundle in bundles.items()}
    with threadpool_limits(1):
        seconds = medians_in_turns(jobs, ROUNDS)
    print_table(
        ["Reference rows", "fit", "score of the same file", f"A batch of {BATCH:,}", "Flagged"],
        [
            [
                f"{count:,}",
                *costs[count],
                f"{1000 * seconds[count]:.0f} ms",
                f"{(bundle.score(*fresh).ood_probability > 0).mean():.1%}",
            ]
            for count, bundle in bundles.items()
        ],
    )


if __name__ == "__main__":
    main()
