"""The aggregator and evaluator as its journal fills: its rate, its memory, and time to restart.

python -m benchmarks.aggregator [--records N] [--dimension D]
"""

import argparse
import secrets
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

import cautious_monitor
from benchmarks.tasks import print_table
from cautious_monitor.aggregation.model_state import ModelState
from cautious_monitor.config import ModelSettings
from cautious_monitor.records import validate_records
from cautious_monitor.serving.scorer import Scorer
from cautious_monitor.storage.folder import ModelFolder
from testing.server import Server

BATCH = 1024
MEASURED_BATCHES = 150


def made_up(dimension):
    rng = np.random.default_rng(0)
    embeddings = rng.normal(size=(1000 + BATCH, dimension)).astype(np.float32)
    probabilities = rng.dirichlet(np.ones(10), len(embeddings))
    labels = probabilities.argmax(axis=1)
    bundle = cautious_monitor.fit(embeddings[:1000], probabilities[:1000], labels[:1000], name="m")
    rows = pa.table({"embedding": list(embeddings), "probabilities": list(probabilities)})[1000:]
    return bundle, Scorer(bundle).score(validate_records(rows, bundle.expected)[0])


def with_random_ids(batch):
    text = secrets.token_hex(16 * BATCH)
    ids = np.array([text[start : start + 32] for start in range(0, len(text), 32)], object)
    scores = replace(batch.scored.scores, id=ids)
    return replace(batch, scored=replace(batch.scored, scores=scores, answers=scores))


def rate(state, scored, batches):
    """With the ticks that `serve` would make meanwhile."""
    seconds = 0
    for number in range(batches):
        batch, start = with_random_ids(scored), time.perf_counter()
        state.add_records(batch, time.time())
        if number % 70 == 69:
            state.tick(time.time())
        seconds += time.perf_counter() - start
    return batches * BATCH / seconds


def seconds_to_ready(folder):
    start = time.perf_counter()
    with Server(folder, folder / "m"):
        return time.perf_counter() - start


def read_options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--records", type=int, default=2_000_000)
    parser.add_argument("--dimension", type=int, default=512)
    return parser.parse_args()


def main():
    options = read_options(__doc__)
    threadpool_limits(1)
    bundle, scored = made_up(options.dimension)
    with tempfile.TemporaryDirectory() as name:
        bundle.save((folder := Path(name)) / "m")
        empty_start = seconds_to_ready(folder)
        arguments = ModelFolder.of(folder / "state", "m"), ModelSettings(), bundle.version
        state, rows = ModelState(*arguments), []
        for stored in (options.records // 10, options.records):
            lacking = stored - state.snapshot(time.time()).counters.records
            rate(state, scored, -(-lacking // BATCH))
            rows.append((stored, rate(state, scored, MEASURED_BATCHES)))
        state.close()
        full_start = seconds_to_ready(folder)

        tracemalloc.start()
        state = ModelState(*arguments)
        held, peak = tracemalloc.get_traced_memory()
        journal = state.snapshot(time.time()).journal
        state.close()

    print_table(
        ["Ids stored", "Records a second", "Ratio"],
        [(f"{stored:,}", f"{speed:,.0f}", f"{speed / rows[0][1]:.2f}") for stored, speed in rows],
    )
    print(
        f"Ready in {empty_start:.1f} s when empty, and {full_start:.1f} s with {journal.records:,}."
    )
    print(f"The index takes {journal.index_bytes / journal.records:.0f} bytes an id.")
    print(f"All else in memory: {(held - journal.index_bytes) / 1e6:.1f} MB.")
    print(f"While loading, briefly: {(peak - held) / 1e6:.0f} MB more.")
    print(f"On disk: {journal.disk_bytes / 1e6:,.0f} MB.")


if __name__ == "__main__":
    main()
