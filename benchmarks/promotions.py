"""Real refits and rollbacks under load, with kills in between, and then a recount.

python -m benchmarks.promotions [--rounds 20]
"""

import argparse
import tempfile
from pathlib import Path

import cautious_monitor
from testing import chaos
from testing.chaos import MODEL
from testing.refits import shifted_table
from testing.server import Server
from testing.synthetic import task


def promote_and_roll_back(server, load):
    refit = chaos.refit(server)
    assert refit["state"] == "promoted", refit["reason"]
    chaos.kill_scorer(server)
    load.wait_for_progress()
    server.post(MODEL, "rollback", None).raise_for_status()
    load.wait_for_progress()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as name:
        cautious_monitor.fit(*task(1000, seed=0)).save(bundle := Path(name) / MODEL)
        with Server(name, bundle, config="scorers.max = 1") as server:
            while_down, series = 0, []
            with chaos.Load(server, pause=0.2, table_of=shifted_table) as load:
                for round in range(rounds):
                    before = chaos.counters_and_series(server)[0]
                    promote_and_roll_back(server, load)
                    after, count = chaos.counters_and_series(server)
                    assert all(after[key] >= value for key, value in before.items())
                    series.append(count)
                    if round % 4 == 1:
                        chaos.kill_aggregator(server)
                    elif round % 10 == 4:
                        failed = load.failed_requests
                        chaos.kill_server(server)
                        load.wait_for_progress()
                        while_down += load.failed_requests - failed
            load.check_nothing_lost_or_doubled()
            promoted = server.metric("refits_total", MODEL, outcome="promoted")
    print(f"{promoted:.0f} promotions; {len(load.results):,} records, 0 lost and 0 doubled.")
    print(f"{load.failed_requests - while_down} failed requests while the server was up.")
    print(f"{min(series)} to {max(series)} series, and no counter fell.")


if __name__ == "__main__":
    main()
