"""Two backbone scorers behind HTTP, against two bare processes doing the same work.

python -m benchmarks.two_scorers IMAGES.parquet    (with `image` and `label`)
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from benchmarks.http_load import Request, measure
from cautious_monitor import load
from cautious_monitor.backbones import BackboneOptions, load_pinned
from cautious_monitor.records import validate_records
from cautious_monitor.serving.scorer import Scorer
from testing.command import succeed
from testing.server import Server, eventually

BATCH = 64
SECONDS = 8


@cache
def scorer_of(folder):
    threadpool_limits(1)
    bundle = load(folder)
    return Scorer(bundle, load_pinned(bundle.backbone, BackboneOptions(threads=1)))


def bare_rate(folder, images):
    scorer = scorer_of(folder)
    records, _ = validate_records(images, scorer.bundle.expected)
    scorer.score(records)
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < SECONDS:
        count += len(scorer.score(records).scored)
    return count / elapsed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    table = pq.read_table(options.images)[: 4 * BATCH]
    images, spawn = table.select(["image"])[:BATCH], multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(2, spawn) as processes:
        pq.write_table(table, reference := f"{folder}/reference.parquet")
        succeed(
            "fit",
            reference,
            "--out",
            bundle := f"{folder}/model",
            "--backbone",
            "timm:resnet18.a1_in1k",
        )
        with Server(folder, bundle, config="[scorers]\nmin = 2\nmax = 2") as server:
            eventually(lambda: all(scorer["place"] for scorer in server.status("model")["scorers"]))
            bare, served = [], []
            for _ in range(options.rounds):
                bare.append(sum(processes.map(bare_rate, [bundle] * 2, [images] * 2)))
                served.append(
                    measure(server.port, [Request("model", images)], 4, SECONDS).records_per_second
                )
    ratios = sorted(ours / theirs for ours, theirs in zip(served, bare, strict=True))
    print(f"Images a second: {statistics.median(bare):.0f} bare, ", end="")
    print(f"{statistics.median(served):.0f} served.")
    print(f"Ratio {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f}).")


if __name__ == "__main__":
    main()
