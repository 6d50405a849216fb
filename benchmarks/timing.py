"""Stopwatches. The peers use them too, so nothing here may import cautious-monitor."""

import itertools
import time

import numpy as np


def median_call_seconds(call, batches, seconds):
    """Calls it on the batches in turn, at least once, until `seconds` have passed."""
    times, end = [], time.perf_counter() + seconds
    for batch in itertools.cycle(batches):
        start = time.perf_counter()
        call(*batch)
        times.append((now := time.perf_counter()) - start)
        if now >= end:
            break
    return float(np.median(times))


def spent(call, clock=time.perf_counter):
    start = clock()
    call()
    return clock() - start


def in_turns(jobs, rounds):
    """Each job's results, by round. They take turns, so that a busy moment slows them all alike.

    Every other round runs backwards, so that a machine that drifts favours none.
    """
    results = {name: [] for name in jobs}
    for number in range(rounds):
        for name in reversed(jobs) if number % 2 else jobs:
            results[name].append(jobs[name]())
    return {name: np.array(each) for name, each in results.items()}


def medians_in_turns(jobs, rounds):
    return {name: float(np.median(each)) for name, each in in_turns(jobs, rounds).items()}


def with_range(values, spec=".2f"):
    """The median, and the range if there are several."""
    median = format(np.median(values), spec)
    return f"{median} ({min(values):{spec}} to {max(values):{spec}})" if len(values) > 1 else median
