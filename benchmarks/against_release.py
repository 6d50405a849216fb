"""Records a second through `serve`, beside release 1.0 from this checkout's history.

python -m benchmarks.against_release TASK_FOLDER    (with reference.parquet and holdout.parquet)

Both run on Ray with one scorer and the same bundle, and are loaded in turn. CPU time is that of all
a server's processes, and then of the two that there is only one of. The targets are half the CPU in
each of those for Arrow batches, and twice the rate for single JSON records.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.peers.served import MODEL, arrow_batches, json_singles
from benchmarks.server_cost import served_rate, with_costs
from benchmarks.tasks import print_table, read_task
from benchmarks.timing import in_turns, with_range
from testing.released import RELEASE_1_0, ReleasedServer, run_python, source_of
from testing.server import Server

CONFIG = "scorers.max = 1"
FIGURES = "Records a second", "CPU µs a record", "In the HTTP process", "In the aggregator"


def compared(title, servers, requests, connections, options):
    """The lines of one load, for the release's server and then this checkout's."""
    load = MODEL, requests, connections, options.seconds
    jobs = {s: partial(with_costs, s, MODEL, partial(served_rate, s, *load)) for s in servers}
    in_turns(jobs, 1)  # to warm up
    released, current = (runs.T for runs in in_turns(jobs, options.rounds).values())
    for figure, old, new in zip(FIGURES, released, current, strict=True):
        yield (
            title,
            figure,
            f"{np.median(old):,.1f}",
            f"{np.median(new):,.1f}",
            with_range(new / old),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path)
    parser.add_argument("--seconds", type=float, default=3, help="of each turn")
    parser.add_argument("--rounds", type=int, default=8)
    options = parser.parse_args()
    task = read_task(options.task)
    loads = {
        "Arrow batches of 1,024, 4 connections": (arrow_batches(task, 1024), 4),
        "Arrow batches of 8,192, 1 connection": (arrow_batches(task, 8192), 1),
        "Single JSON records, 64 connections": (json_singles(task), 64),
    }
    with tempfile.TemporaryDirectory() as name:
        source = source_of(RELEASE_1_0, (folder := Path(name).resolve()) / "source")
        # The release fits, since it need not be able to read a later bundle.
        reference, bundle = options.task.resolve() / "reference.parquet", folder / MODEL
        run_python(source, "-m", "cautious_monitor", "fit", reference, "--out", bundle)
        with (
            ReleasedServer(source, folder / "old", bundle, config=CONFIG) as old,
            Server(folder / "new", bundle, config=CONFIG) as new,
        ):
            rows = [
                line
                for title, load in loads.items()
                for line in compared(title, (old, new), *load, options)
            ]
    print_table(["Load", "", "Release 1.0", "This checkout", "Ratio"], rows)


if __name__ == "__main__":
    main()
