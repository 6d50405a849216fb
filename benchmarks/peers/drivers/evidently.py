"""Evidently's embedding drift methods, without the report that is usually built around them."""

import time

import pandas as pd
from evidently.metrics import embeddings as drift

from benchmarks.peers.drivers.answering import answer_calls
from benchmarks.timing import spent

METHODS = {
    "model": drift.ModelDriftMethod,
    "mmd": drift.MMDDriftMethod,
    "ratio": drift.RatioDriftMethod,
    "distance": drift.DistanceDriftMethod,
}


class Driver:
    def cpu_seconds(self, method, reference, current):
        test, frames = METHODS[method](), [frame_of(rows) for rows in (current, reference)]
        return spent(lambda: test(*frames), time.process_time)


def frame_of(embeddings):
    return pd.DataFrame(embeddings).add_prefix("e")


if __name__ == "__main__":
    answer_calls(Driver(), "evidently")
