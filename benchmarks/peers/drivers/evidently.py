"""Evidently's drift report for tables, and its embedding drift methods without their report."""

import time
import warnings

import pandas as pd
from evidently import Report
from evidently.metrics import embeddings as drift
from evidently.presets import DataDriftPreset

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

    def drift_report(self, reference, current):
        """Of two CSV files: the CPU time, the drifted columns worst first, and any error."""
        frames = [pd.read_csv(path) for path in (current, reference)]
        start = time.process_time()
        try:
            with warnings.catch_warnings(action="ignore"):
                _, *columns = Report([DataDriftPreset()]).run(*frames).dict()["metrics"]
        except (TypeError, ValueError) as error:
            return {"seconds": None, "drifted": [], "error": str(error)}
        seconds = time.process_time() - start
        sizes = {each["config"]["column"]: past_threshold(each) for each in columns}
        drifted = sorted((name for name in sizes if sizes[name] >= 1), key=sizes.get, reverse=True)
        return {"seconds": seconds, "drifted": drifted, "error": ""}


def past_threshold(metric):
    config, value = metric["config"], metric["value"]
    if "p_value" in config["method"]:
        return config["threshold"] / max(value, 1e-300)
    return value / config["threshold"]


def frame_of(embeddings):
    return pd.DataFrame(embeddings).add_prefix("e")


if __name__ == "__main__":
    answer_calls(Driver(), "evidently")
