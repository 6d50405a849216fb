"""What a running `serve` has counted, and the CPU time that its processes took for it."""

from contextlib import suppress
from functools import partial

import numpy as np
import psutil

from benchmarks.http_load import measure
from benchmarks.timing import spent


def counted(server, model):
    return server.status(model)["counters"]["records"]


def served_rate(server, model, requests, connections, seconds):
    """Until the last answer: a turn holds too few large batches to drop the one under way."""
    before = counted(server, model)
    elapsed = spent(partial(measure, server.port, requests, connections, seconds, 0))
    return (counted(server, model) - before) / elapsed


def cpu_seconds_of(server):
    seconds = 0
    for process in (psutil.Process(server.process.pid), *server.descendants()):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])  # its own, and its ended children's
    return seconds


def with_cost(server, model, rate):
    """The result of `rate()`, and the CPU microseconds that a record took meanwhile."""
    return with_costs(server, model, rate)[:2]


def with_costs(server, model, rate):
    """The same, and then those of the HTTP process and of the aggregator alone."""
    serial = server.process.pid, server.status(model)["aggregator"]["pid"]

    def seconds():
        own = (sum(psutil.Process(pid).cpu_times()[:2]) for pid in serial)
        return np.array([cpu_seconds_of(server), *own])

    before, start = counted(server, model), seconds()
    return rate(), *(1e6 * (seconds() - start) / (counted(server, model) - before))
