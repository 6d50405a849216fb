"""One side of `scoring_cost`: prints the median seconds of `bundle.score`, for each batch size.

It also runs on release 1.0, so it uses public names alone.
"""

import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from cautious_monitor import fit

CALLS = 30


def columns_of(path):
    table = pq.read_table(path)
    return [np.array(table[name].to_pylist()) for name in ("embedding", "probabilities", "label")]


def main():
    task, *sizes = sys.argv[1:]
    threadpool_limits(1)
    bundle = fit(*columns_of(Path(task, "reference.parquet")))
    matrices = columns_of(Path(task, "holdout.parquet"))[:2]
    for size in map(int, sizes):
        batch = [each[np.arange(size) % len(each)].astype(np.float32) for each in matrices]
        print(np.median(timeit.repeat(partial(bundle.score, *batch), repeat=CALLS, number=1)))


if __name__ == "__main__":
    main()
