"""The aggregator's CPU against release 1.0's, without Ray, in rounds that take turns.

python -m benchmarks.aggregator_cost TASK... [--batches N...] [--payload-mib M]

Large batches are measured once the payloads have filled their budget twice, so that old files are
let go and sampled. TASK holds reference.parquet and holdout.parquet.
"""

import argparse
import itertools
import subprocess
import tempfile
from pathlib import Path

from benchmarks.tasks import print_table
from testing.released import CHECKOUT, RELEASE_1_0, python_on, source_of

ROUNDS, CALLS = 8, 20
RECORD_BYTES = 2100


def measure(sources, task, batch, distinct, payload_mib):
    """Each source's CPU seconds for a call. The first is release 1.0's."""
    script = [CHECKOUT / "benchmarks/aggregator_side.py", task.resolve(), batch, payload_mib]
    script = [*map(str, script), *["--distinct"] * distinct]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    sides = [
        subprocess.Popen([*python_on(source), *script, *["--released"] * (place == 0)], **pipes)
        for place, source in enumerate(sources)
    ]

    def run(side, calls):
        print(calls, file=side.stdin, flush=True)
        return float(side.stdout.readline())

    try:
        filling = 2 * (payload_mib << 20) // (RECORD_BYTES * batch) if batch > 256 else 200
        for side in sides:
            run(side, filling)
        rounds = [[run(side, CALLS) for side in sides] for _ in range(ROUNDS)]
    finally:
        for side in sides:
            side.communicate()
    return [sum(seconds) / (ROUNDS * CALLS) for seconds in zip(*rounds, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", type=Path)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 25, 1024])
    parser.add_argument("--payload-mib", type=int, default=256)
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        sources = source_of(RELEASE_1_0, Path(folder)), CHECKOUT
        for task, batch, distinct in itertools.product(options.tasks, options.batches, (1, 0)):
            if distinct or batch > 256:  # a small batch, sent again, is a stuck input
                released, now = measure(sources, task, batch, distinct, options.payload_mib)
                case = task.name, f"{batch:,}", "distinct" if distinct else "sent again"
                times = (f"{1e3 * seconds:.2f}" for seconds in (released, now))
                rows.append((*case, *times, f"{now / released:.2f}"))
    print_table(["Task", "Batch", "Inputs", "Release 1.0, ms", "Now, ms", "Ratio"], rows)


if __name__ == "__main__":
    main()
