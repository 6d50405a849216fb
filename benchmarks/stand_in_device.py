"""A simulation: 500 px JPEGs are served and journalled, against a device that only sleeps.

python -m benchmarks.stand_in_device

The server has one scorer, as a machine with one GPU would, and otherwise its defaults. Bare
preparing is the same decoding and resizing, in one process for each core. The target is 0.9 of the
slower of that and the device.
"""

import argparse
import os
import pickle
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.http_load import Request
from benchmarks.server_cost import served_rate
from benchmarks.tasks import print_table
from benchmarks.timing import in_turns, with_range
from cautious_monitor.backbones import BackboneOptions, load_backbone
from testing.command import succeed
from testing.server import Server
from testing.stand_in import SPEC, photographs

CORES = len(os.sched_getaffinity(0))
DEVICE_BATCH = 32
REQUEST_IMAGES = 64
SETTLING_SECONDS = 12
# The device's rate, as a share of bare preparing's.
SPEEDS = (0.4, 0.75, 2)


def prepared_per_second(preparer, images, seconds):
    preparer, start, count = pickle.loads(preparer), time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        count += len(preparer.prepare(images))
    return count / elapsed


def on_all_cores(pool, *arguments):
    calls = [pool.submit(prepared_per_second, *arguments) for _ in range(CORES)]
    return sum(call.result() for call in calls)


def measured(folder, requests, bare, device_rate, options):
    env = {"STAND_IN_SECONDS": str(DEVICE_BATCH / device_rate), "PYTHONPATH": str(Path.cwd())}
    arguments = folder / "model", "--allow-code", SPEC
    with Server(folder / str(device_rate), *arguments, config="scorers.max = 1", env=env) as server:
        served = partial(served_rate, server, "model", requests, 4 * CORES)
        served(SETTLING_SECONDS)
        jobs = {"bare": bare, "served": partial(served, options.seconds)}
        preparing, rates = in_turns(jobs, options.rounds).values()
        preparers = len(server.status("model")["preparers"])
    cells = (f"{np.median(each):,.0f}" for each in (device_rate, preparing, rates))
    return *cells, preparers, with_range(rates / np.minimum(preparing, device_rate))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=4, help="of each turn")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--speeds", type=float, nargs="+", default=SPEEDS)
    options = parser.parse_args()
    images = photographs(8 * REQUEST_IMAGES, seed=0)
    table = pa.table({"image": images})
    requests = [Request("model", pa.table(part)) for part in table.to_batches(REQUEST_IMAGES)]
    preparer = pickle.dumps(load_backbone(SPEC, BackboneOptions(threads=1)).preparer)
    with (
        tempfile.TemporaryDirectory() as name,
        ProcessPoolExecutor(CORES, get_context("spawn")) as pool,
    ):
        folder, labels = Path(name), np.arange(len(table)) % 3
        pq.write_table(table.append_column("label", [labels]), folder / "reference.parquet")
        succeed("fit", folder / "reference.parquet", "--out", folder / "model", "--backbone", SPEC)
        bare = partial(on_all_cores, pool, preparer, images[:REQUEST_IMAGES], options.seconds)
        rate = bare()
        rows = [measured(folder, requests, bare, rate * each, options) for each in options.speeds]
    print_table(["Images a second: device", "Bare preparing", "Served", "Preparers", "Ratio"], rows)


if __name__ == "__main__":
    main()
