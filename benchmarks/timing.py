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


def medians_in_turns(jobs, rounds):
    """Each job's median result. They take turns, so that a busy moment slows them all alike."""
    results = [[job() for job in jobs.values()] for _ in range(rounds)]
    return dict(zip(jobs, np.median(results, axis=0).tolist(), strict=True))
