"""A simulation: 500 px JPEGs are served and journalled, against a device that only sleeps.

python -m benchmarks.stand_in_device

The server has one scorer, as a machine with one GPU would, and otherwise its defaults. Bare
preparing is the same decoding and resizing, in one process for each core. The target is 0.9 of the
slower of that and the device. The last case has the calls of 256 inputs that a large card gets.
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

from benchmarks.http_load import Request, measure
from benchmarks.tasks import print_table
from benchmarks.timing import in_turns, with_range
from cautious_monitor.backbones import BackboneOptions, load_backbone
from testing.command import succeed
from testing.server import Server
from testing.stand_in import photographs

SPEC = "python:testing.stand_in:QuickDevice"
CORES = len(os.sched_getaffinity(0))
DEVICE_BATCH = 32
REQUEST_IMAGES = 64
SETTLING_SECONDS = 12
# The device's rate as a share of bare preparing's, and the inputs in a call if not a CPU's 64.
CASES = ((0.4, None), (0.7, None), (2, None), (2, 256))


def prepared_per_second(preparer, images, seconds):
    preparer, start, count = pickle.loads(preparer), time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        count += len(preparer.prepare(images))
    return count / elapsed


def on_all_cores(pool, *arguments):
    calls = [pool.submit(prepared_per_second, *arguments) for _ in range(CORES)]
    return sum(call.result() for call in calls)


def steady_rate(server, requests, connections, seconds):
    return measure(server.port, requests, connections, seconds, 2).records_per_second


def measured(folder, requests, bare, device_rate, call, options):
    env = {"STAND_IN_SECONDS": str(DEVICE_BATCH / device_rate), "PYTHONPATH": str(Path.cwd())}
    config = "scorers.max = 1" + (f"\nscorers.raw_batch_records = {call}" if call else "")
    arguments = folder / f"{device_rate}-{call}", folder / "model", "--allow-code", SPEC
    with Server(*arguments, config=config, env=env) as server:
        call = call or REQUEST_IMAGES
        served = partial(steady_rate, server, requests, 4 * CORES * call // REQUEST_IMAGES)
        served(SETTLING_SECONDS)
        jobs = {"bare": bare, "served": partial(served, options.seconds)}
        preparing, rates = in_turns(jobs, options.rounds).values()
        preparers = len(server.status("model")["preparers"])
    cells = (f"{np.median(each):,.0f}" for each in (device_rate, preparing, rates))
    return *cells, call, preparers, with_range(rates / np.minimum(preparing, device_rate))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=8, help="of each turn")
    parser.add_argument("--rounds", type=int, default=3)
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
        rows = [measured(folder, requests, bare, rate * x, call, options) for x, call in CASES]
    rates = "Images a second: device", "Bare preparing", "Served"
    print_table([*rates, "In a call", "Preparers", "Ratio"], rows)


if __name__ == "__main__":
    main()
