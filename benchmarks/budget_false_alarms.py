"""Alarms in long clean streams under an error budget, however the labels are sampled.

Records are drawn again and again from the holdout, so a stream's true error is the holdout's, and
may be a little over the budget. All drift tests run. The state is read after each 1,000 records.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.budget_streams import Watched, splits
from benchmarks.tasks import print_table

BUDGET, BATCH_RECORDS, PART_RECORDS = 0.05, 1000, 20_000


def run(split, bundle, label, count):
    watched, generator = Watched(bundle, BUDGET, label), np.random.default_rng(split.seed)
    states, fired, accepted, errors = Counter(), set(), 0, 0
    for _ in range(count // PART_RECORDS):
        part = split.holdout.drawn(PART_RECORDS, generator)
        for _ in watched.send(part, label, BATCH_RECORDS):
            status = watched.monitor.status()
            states[status["budget"]["state"]] += 1
            fired |= {name for name, test in status["drift"].items() if test["state"] == "firing"}
        chosen = watched.accepted[-PART_RECORDS:]
        accepted, errors = accepted + chosen.sum(), errors + part.wrong[chosen].sum()
    return [
        ", ".join(sorted(fired)) or "none",
        f"{states['holds'] / states.total():.0%}",
        f"{accepted / count / status['budget']['certified_automated']:.2f}",
        f"{errors / accepted:.1%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds tasks/ and tabular/adult.parquet")
    parser.add_argument("--records", type=int, default=1_000_000)
    options = parser.parse_args()
    rows = []
    with threadpool_limits(1):
        for split in splits(options.data, range(1)):
            bundle = split.fit()
            for label in ("all", "audits and reviews"):
                rows.append([split.name, label, *run(split, bundle, label, options.records)])
    print_table(["Data", "Labelled", "Fired", "Holds", "Share over certified", "Error"], rows)


if __name__ == "__main__":
    main()
