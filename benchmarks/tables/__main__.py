"""Broken columns, false alarms, a real fall and CPU time, with Evidently on the same rows.

TABULAR holds adult, bank, employment_reference and employment_live, as Parquet files. Each part's
own file gives its method.
"""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.peers.peer import running_peer
from benchmarks.tables import cost, employment, false_alarms, incidents
from benchmarks.tables.evidently import Evidently

PARTS = {
    "incidents": incidents,
    "false_alarms": false_alarms,
    "employment": employment,
    "cost": cost,
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.tables", description=__doc__)
    parser.add_argument("tabular", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--runs", type=int, default=20, help="of each incident on each table")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of clean traffic")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with running_peer("evidently") as peer, threadpool_limits(1):
        for part in options.parts:
            PARTS[part].run(Evidently(peer), options)


if __name__ == "__main__":
    main()
