"""What a running `serve` has counted, and the CPU time that its processes took for it."""

from contextlib import suppress

import psutil


def counted(server, model):
    return server.status(model)["counters"]["records"]


def cpu_seconds_of(server):
    seconds = 0
    for process in (psutil.Process(server.process.pid), *server.descendants()):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])  # its own, and its ended children's
    return seconds


def with_cost(server, model, rate):
    """The result of `rate()`, and the CPU microseconds that a record took meanwhile."""
    before, start = counted(server, model), cpu_seconds_of(server)
    return rate(), 1e6 * (cpu_seconds_of(server) - start) / (counted(server, model) - before)
