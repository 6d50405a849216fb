"""How a command's time and peak memory grow when its input has ten times the rows."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial

import numpy as np
import psutil

from benchmarks.tasks import print_table
from benchmarks.timing import in_turns, with_range
from testing.command import COMMAND

MAX_TIME_RATIO = 11
MAX_MEMORY_RATIO = 1.25
_ALARM = 3  # a verdict, and no failure


def cost_of(arguments):
    """Seconds and peak MiB. Sampled, since a child's `ru_maxrss` starts at its parent's."""
    start, peak = time.perf_counter(), 0
    with (
        tempfile.TemporaryFile("w+") as errors,
        psutil.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL, stderr=errors) as process,
    ):
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
        if process.returncode not in (0, _ALARM):
            errors.seek(0)
            sys.exit(errors.read() or f"{arguments[0]} ended with {process.returncode}")
    return time.perf_counter() - start, peak / 2**20


def compare_sizes(title, cases, prepare, rows, rounds):
    """Prints a line for each case, and exits with 1 if any grows too fast.

    `prepare(case, rows, folder)` writes an input, and returns the command's arguments. The time
    for one row stands for the start-up.
    """
    sizes, lines, missed = (rows, 10 * rows), [], []
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            jobs = {n: partial(cost_of, prepare(case, n, folder)) for n in (1, *sizes)}
            runs = in_turns(jobs, rounds).values()
        (start_up, _), (short, small), (long, large) = (run.T for run in runs)
        slower, larger = long / short, large / small
        times = [with_range(seconds, ".1f") for seconds in (start_up, short, long)]
        ratios = [
            with_range(slower, ".1f"),
            with_range((long - start_up) / (short - start_up), ".1f"),
        ]
        memory = [f"{np.median(small):.0f}", f"{np.median(large):.0f}", with_range(larger)]
        lines.append([case, *times, *ratios, *memory])
        if np.median(slower) > MAX_TIME_RATIO or np.median(larger) > MAX_MEMORY_RATIO:
            missed.append(case)
    times, memory = ([f"{n:,} rows, {unit}" for n in sizes] for unit in ("s", "MiB"))
    ratios = f"Ratio, target ≤ {MAX_TIME_RATIO}", "Ratio less start-up"
    header = title, "1 row, s", *times, *ratios, *memory, f"Ratio, target ≤ {MAX_MEMORY_RATIO}"
    print_table(header, lines)
    if missed:
        sys.exit(f"time or memory grew too fast for: {', '.join(missed)}")
