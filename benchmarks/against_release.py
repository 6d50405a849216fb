"""Records a second through `serve`, beside release 1.0 from this checkout's history.

python -m benchmarks.against_release TASK_FOLDER    (with reference.parquet and holdout.parquet)

Both run on Ray with one scorer and the same bundle, and are loaded in turn. CPU time is that of all
a server's processes. The target is that throughput does not fall.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.http_load import measure
from benchmarks.peers.served import MODEL, arrow_batches, json_singles
from benchmarks.server_cost import counted, with_cost
from benchmarks.tasks import print_table, read_task
from benchmarks.timing import in_turns, spent, with_range
from testing.released import RELEASE_1_0, ReleasedServer, run_python, source_of
from testing.server import Server

CONFIG = "scorers.max = 1"


def rate(server, requests, connections, seconds):
    """Until the last answer: a turn holds too few large batches to drop the one under way."""
    before = counted(server, MODEL)
    elapsed = spent(partial(measure, server.port, requests, connections, seconds, 0))
    return (counted(server, MODEL) - before) / elapsed


def compared(servers, requests, connections, options):
    """The cells of one line, for the release's server and then this checkout's."""
    load = requests, connections, options.seconds
    jobs = {each: partial(with_cost, each, MODEL, partial(rate, each, *load)) for each in servers}
    in_turns(jobs, 1)  # to warm up
    (old, old_cost), (new, new_cost) = (runs.T for runs in in_turns(jobs, options.rounds).values())
    ratios = new / old
    met = "yes" if np.median(ratios) >= 1 else "in some rounds" if ratios.max() >= 1 else "NO"
    rates = [f"{np.median(old):,.0f}", f"{np.median(new):,.0f}", with_range(ratios)]
    costs = [f"{np.median(cost):,.1f}" for cost in (old_cost, new_cost)]
    return [*rates, met, *costs, with_range(new_cost / old_cost)]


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
            rows = [[title, *compared((old, new), *load, options)] for title, load in loads.items()]
    rates = "Records a second", "Release 1.0", "This checkout", "Ratio", "No fall"
    print_table([*rates, "CPU µs a record, 1.0", "This checkout", "Ratio"], rows)


if __name__ == "__main__":
    main()
