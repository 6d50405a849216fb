"""One side of `aggregator_cost`: a script that runs on this release's code or on release 1.0's.

It answers each line of input, a number of calls, with the CPU seconds that they took.
"""

import argparse
import pickle
import secrets
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

import cautious_monitor
from cautious_monitor.config import ModelSettings
from cautious_monitor.records import validate_records

# The model's clock runs at about the pace of a busy server, whatever this machine's load.
CALL_SECONDS, RECORD_SECONDS = 0.004, 8e-6
NOISE = 0.1


class Current:
    def __init__(self, bundle, folder, settings):
        from cautious_monitor.aggregation.crowd_search import Searching
        from cautious_monitor.aggregation.model_state import ModelState
        from cautious_monitor.serving.scorer import Scorer
        from cautious_monitor.storage.folder import ModelFolder

        (store := ModelFolder.of(folder, "m")).add_bundle(bundle)
        self.state = ModelState(store, settings, bundle.version, (), Searching(in_thread=True))
        self._scorer, self._table = Scorer(bundle), None

    def score(self, records):
        return self._scorer.score(records, self._table)

    def add(self, batch, now):
        _, self._table = self.state.add_records(batch, now)

    def tick(self, now):
        self.state.tick(now)


class Released:
    def __init__(self, bundle, folder, settings):
        from cautious_monitor.journal.folder import ModelFolder
        from cautious_monitor.scorer import Scorer

        from cautious_monitor.aggregation.aggregator import Aggregator

        (store := ModelFolder.of(folder, "m")).prepare(bundle)
        self.state = Aggregator(store, settings, bundle.version)
        self._scorer = Scorer(bundle, None)

    def score(self, records):
        return self._scorer.score(records).scored

    def add(self, scored, now):
        self.state.add_records(scored, [], 0, now)

    def tick(self, now):
        self.state.snapshot(now)


def read(path):
    table = pq.read_table(path)
    matrices = (np.stack(table[name].to_numpy()) for name in ("embedding", "probabilities"))
    return *matrices, table["label"].to_numpy()


def traffic(task, size, distinct):
    """Batches under new ids: the holdout's rows with a little noise, or its first rows again."""
    embeddings, probabilities, _ = read(task / "holdout.parquet")
    generator = np.random.default_rng(0)
    noise = generator.standard_normal(embeddings.shape, np.float32) * NOISE * embeddings.std(axis=0)
    order, start = generator.permutation(len(embeddings)), 0
    while True:
        rows = order.take(np.arange(start, start + size), mode="wrap")
        vectors = embeddings[rows]
        if distinct:
            vectors += noise[generator.integers(len(noise), size=size)]
            start += size
        text = secrets.token_hex(16 * size)
        ids = [text[place : place + 32] for place in range(0, len(text), 32)]
        yield pa.table(
            {"id": ids, "embedding": _lists(vectors), "probabilities": _lists(probabilities[rows])}
        )


def _lists(matrix):
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])


class Side:
    def __init__(self, options, folder):
        self._bundle = cautious_monitor.fit(*read(options.task / "reference.parquet"), name="m")
        settings = ModelSettings(journal={"max_payload_bytes": options.payload_mib << 20})
        kind = Released if options.released else Current
        self.aggregator = kind(self._bundle, folder, settings)
        self._traffic = traffic(options.task, options.batch, options.distinct)
        self.now = time.time()

    def run(self, calls):
        """The CPU seconds of all threads, with unpickling and ticks, and without scoring."""
        start, scoring = time.process_time(), 0
        for _ in range(calls):
            began, buffers = time.thread_time(), []
            records, _ = validate_records(next(self._traffic), self._bundle.expected)
            head = pickle.dumps(self.aggregator.score(records), 5, buffer_callback=buffers.append)
            buffers = [bytes(buffer.raw()) for buffer in buffers]
            scoring += time.thread_time() - began
            before, self.now = self.now, self.now + CALL_SECONDS + len(records) * RECORD_SECONDS
            self.aggregator.add(pickle.loads(head, buffers=buffers), self.now)
            if int(self.now) > int(before):
                self.aggregator.tick(self.now)
        return time.process_time() - start - scoring


def read_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path)
    parser.add_argument("batch", type=int)
    parser.add_argument("payload_mib", type=int)
    parser.add_argument("--distinct", action="store_true")
    parser.add_argument("--released", action="store_true")
    return parser.parse_args()


def main():
    threadpool_limits(1)
    with tempfile.TemporaryDirectory() as folder:
        side = Side(read_options(), Path(folder))
        for line in sys.stdin:
            print(side.run(int(line)), flush=True)
        side.aggregator.state.close()


if __name__ == "__main__":
    main()
