"""Time and peak memory of the `check` command on a Parquet file, and on ten times its rows.

python -m benchmarks.check_scaling TASK_FOLDER [--rows 20000]

The rows are drawn from the task's holdout, with their labels and distinct ids. Both files have the
same records a second: a denser file is replayed in larger steps, which would flatter the ratio.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.scaling import compare_sizes
from benchmarks.tasks import read_task
from cautious_monitor.formats.writers import open_writer

BLOCK_ROWS = 2500
FIRST_TIME = 1.7e9
# Each row's place in time.
ORDERS = {
    "in time order": np.arange,
    "shuffled": lambda rows: np.random.default_rng(1).permutation(rows),
    "with no times": None,
}


def write_input(path, holdout, rows, times):
    generator = np.random.default_rng(0)
    with open_writer(path) as writer:
        for start in range(0, rows, BLOCK_ROWS):
            numbers = np.arange(start, min(start + BLOCK_ROWS, rows))
            block = holdout.take(generator.integers(len(holdout), size=len(numbers)))
            if times is not None:
                block = block.append_column("timestamp", [times[numbers]])
            writer.write(block.append_column("id", [numbers.astype(str)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path, help="one task's folder; see benchmarks/tasks.py")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--pace", type=float, default=10, help="the files' records a second")
    options = parser.parse_args()
    columns = ["embedding", "probabilities", "label"]
    holdout = pq.read_table(options.task / "holdout.parquet", columns=columns)

    def prepare(order, rows, folder):
        places = ORDERS[order]
        times = FIRST_TIME + places(rows) / options.pace if places else None
        write_input(path := Path(folder, f"{rows}.parquet"), holdout, rows, times)
        return "check", bundle, path

    with tempfile.TemporaryDirectory() as folder:
        read_task(options.task).fit().save(bundle := Path(folder, "model"))
        compare_sizes("Rows", ORDERS, prepare, options.rows, options.rounds)


if __name__ == "__main__":
    main()
