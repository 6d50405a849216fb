"""CPU time for 1,000 records, beside Evidently's embedding drift.

Timed, on one thread, as process CPU time. Ours: validating an Arrow table, scoring it with `fused`,
adding it to the windows, and reading their figures and the three drift tests. Theirs: one call of a
drift method at its defaults, on data frames of the reference and of the same records. Its report
would add a t-SNE plot, which is left out. `model`, a classifier that tells the two sets apart, is
its default method, and the target is set against that. Its methods give one verdict for all the
records, and no score for each.

Both sides get the same fresh samples, half of them clean and half with 30% near OoD. A figure is
the median over alternating rounds, after one to warm up. The whole server's is the CPU time of all
its processes, with HTTP and the journal, over 50 Arrow batches.
"""

import time
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.peers.comparing import Comparison, parse_arguments
from benchmarks.peers.peer import running_peer
from benchmarks.peers.served import BATCH, MODEL, served, table_of
from benchmarks.server_cost import cpu_seconds_of
from benchmarks.timing import spent
from benchmarks.watch import Watch

TARGET = 10
DISCRIMINATORS = ("fused", "mahalanobis")
DEFAULT_METHOD = "model"
OTHER_METHODS = ("mmd", "ratio", "distance")
OOD_SHARES = (0, 0.3)
SERVER_BATCHES = 50


def send_and_read(watch, table):
    watch.send(table, now := time.time())
    return watch.tick(now), watch.figures(now)


def cpu_milliseconds(peer, task, rounds):
    """For each of our discriminators and their methods."""
    watches = [Watch(task.fit(discriminator=name)) for name in DISCRIMINATORS]
    theirs = partial(peer.call, "cpu_seconds", reference=task.reference.inferences.embeddings)
    methods, seconds = (DEFAULT_METHOD, *OTHER_METHODS), []
    generator = np.random.default_rng(0)
    for share in (max(OOD_SHARES), *np.resize(OOD_SHARES, rounds)):
        sample = task.mixed("near", share, BATCH, generator)
        table, current = table_of(sample), sample.inferences.embeddings
        seconds.append(
            [spent(partial(send_and_read, watch, table), time.process_time) for watch in watches]
            + [theirs(method=method, current=current) for method in methods]
        )
    medians = 1000 * np.median(seconds[1:], axis=0)
    return dict(zip((*DISCRIMINATORS, *methods), medians, strict=True))


def server_cpu_milliseconds(task):
    table = table_of(task.mixed("near", 0, BATCH, np.random.default_rng(0)))
    with served(task) as server:

        def send(batches):
            for _ in range(batches):
                server.post(MODEL, "predictions", table).raise_for_status()

        send(10)
        seconds = spent(partial(send, SERVER_BATCHES), partial(cpu_seconds_of, server))
    return 1000 * seconds / SERVER_BATCHES


def main():
    options, tasks = parse_arguments(__doc__, rounds=6)
    with running_peer("evidently") as peer, threadpool_limits(1):
        table = Comparison(f"CPU ms for {BATCH:,} records", peer, ",.1f")
        for task in tasks:
            cpu = cpu_milliseconds(peer, task, options.rounds)
            name, default = f"{task.name}, its default `{DEFAULT_METHOD}`", cpu[DEFAULT_METHOD]
            table.add(name, cpu["fused"], default, TARGET)
            table.add(f"{name}, our `mahalanobis`", cpu["mahalanobis"], default)
            table.add(f"{name}, our whole server", server_cpu_milliseconds(task), default)
            for method in OTHER_METHODS:
                table.add(f"{task.name}, its `{method}`", cpu["fused"], cpu[method])
    table.print()


if __name__ == "__main__":
    main()
