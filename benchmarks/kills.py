"""Kills scorers, the aggregator and the whole server under load, then recounts; and kills a node.

python -m benchmarks.kills [--kills 50]
"""

import argparse
import itertools
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

import cautious_monitor
from testing import chaos
from testing.server import Server, eventually
from testing.synthetic import task
from testing.two_nodes import two_nodes

CHOSEN = list(itertools.product(("before_commit", "after_commit"), (False, True)))


def kill_at_random(folder, bundle, kills):
    rng, done = random.Random(0), Counter()
    victims = [chaos.kill_scorer, chaos.kill_aggregator] * 2 + [chaos.kill_server]
    with chaos.faulty_server(folder, bundle) as server:
        with chaos.Load(server) as load:
            for point, whole_server in CHOSEN:
                load.wait_for_progress()
                chaos.kill_at(server, point, whole_server)
            for kill in rng.sample(victims * kills, kills):
                load.wait_for_progress()
                time.sleep(rng.uniform(0, 0.3))
                kill(server)
                done[kill.__name__.removeprefix("kill_")] += 1
            load.wait_for_progress()
        load.check_nothing_lost_or_doubled()
        counters = server.status(chaos.MODEL)["counters"]
    print(f"{len(CHOSEN)} kills at chosen points, and at random: {dict(done)}.")
    print(f"{len(load.results):,} records and labels: 0 lost, 0 doubled, windows equal a recount.")
    print(f"Sent again and counted once: {counters['repeated_records']:,} records, ", end="")
    print(f"{counters['replaced_labels']:,} labels.")


def kill_a_node(folder, bundle):
    def scorers():
        return [s for s in server.status(chaos.MODEL)["scorers"] if s["place"] and s["records"]]

    with (
        two_nodes() as (address, env, kill_worker),
        Server(
            folder, bundle, "--ray-address", address, config="[scorers]\nmin = 2", env=env
        ) as server,
    ):
        with chaos.Load(server) as load:
            eventually(lambda: len({scorer["place"]["node"] for scorer in scorers()}) == 2)
            load.wait_for_progress()
            killed = time.monotonic()
            kill_worker()
            eventually(
                lambda: len(scorers()) == 2 and len({s["place"]["node"] for s in scorers()}) == 1
            )
            replaced = time.monotonic() - killed
            load.wait_for_progress()
        load.check_nothing_lost_or_doubled()
    gap = np.diff([killed, *(moment for moment in load.answered_at if moment > killed)]).max()
    print(
        f"Worker node killed: the longest gap between answers was {gap:.2f} s, the slowest", end=" "
    )
    print(f"request took {load.slowest_seconds:.2f} s, and {load.failed_requests} failed.", end=" ")
    print(f"The scorer was replaced after {replaced:.1f} s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        cautious_monitor.fit(*task(1000, seed=0)).save(bundle := Path(name) / chaos.MODEL)
        if options.kills:
            kill_at_random(Path(name) / "random", bundle, options.kills)
        kill_a_node(Path(name) / "nodes", bundle)


if __name__ == "__main__":
    main()
