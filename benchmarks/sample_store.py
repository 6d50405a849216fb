"""What the sample store costs the aggregator, and what a large request costs later labels.

python -m benchmarks.sample_store [--records N] [--dimension D]
"""

import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pyarrow as pa
from threadpoolctl import threadpool_limits

from benchmarks.aggregator import BATCH, made_up, read_options, with_random_ids
from benchmarks.tasks import print_table
from cautious_monitor.aggregation.model_state import ModelState
from cautious_monitor.config import ModelSettings
from cautious_monitor.records import validate_labels
from cautious_monitor.scoring.scored import ScoredBatch
from cautious_monitor.storage.folder import ModelFolder

LARGE_REQUEST_BATCHES = 98


def opened(path, bundle, **journal):
    (folder := ModelFolder(Path(path))).add_bundle(bundle)
    return closing(ModelState(folder, ModelSettings(journal=journal), bundle.version))


def labels_for(ids):
    return validate_labels(pa.table({"id": ids, "label": [0] * len(ids)}), (), 10)[0]


def rates(bundle, scored, records, labelled_share):
    """With and without samples, over the last quarter. They take turns, to share any noise."""
    batches, seconds = records // BATCH, [0.0, 0.0]
    with (
        tempfile.TemporaryDirectory() as name,
        opened(f"{name}/with", bundle) as sampling,
        opened(f"{name}/without", bundle, max_sample_bytes=0) as plain,
    ):
        for number in range(-batches * 3 // 4, batches // 4):
            batch = with_random_ids(scored)
            ids = batch.scored.answers.id[: round(labelled_share * BATCH)]
            labels = len(ids) and labels_for(ids)
            for place, state in list(enumerate([sampling, plain]))[:: 1 if number % 2 else -1]:
                start = time.perf_counter()
                state.add_records(batch, time.time())
                if labels:
                    state.add_labels(labels, 0, time.time())
                if number % 70 == 0:
                    state.tick(time.time())
                seconds[place] += (time.perf_counter() - start) * (number >= 0)
    return [batches // 4 * BATCH / each for each in seconds]


def label_seconds(bundle, scored):
    """For one label, on a record from a large request and on one from an ordinary batch."""
    large = ScoredBatch.merge([with_random_ids(scored) for _ in range(LARGE_REQUEST_BATCHES)])
    requests, seconds = (large, with_random_ids(scored)), ([], [])
    with tempfile.TemporaryDirectory() as name, opened(name, bundle) as state:
        for request in requests:
            state.add_records(request, time.time())
        for place in range(200):
            for request, times in zip(requests, seconds, strict=True):
                labels = labels_for(request.scored.answers.id[place : place + 1])
                start = time.perf_counter()
                state.add_labels(labels, 0, time.time())
                times.append(time.perf_counter() - start)
    return map(statistics.median, seconds)


def main():
    options = read_options(__doc__)
    threadpool_limits(1)
    bundle, scored = made_up(options.dimension)
    rows = []
    for share in (0, 0.01, 1):
        sampling, plain = rates(bundle, scored, options.records, share)
        rows.append(
            (f"{share:.0%}", f"{sampling:,.0f}", f"{plain:,.0f}", f"{sampling / plain:.2f}")
        )
    print_table(["Labelled at once", "Records a second", "With no samples", "Ratio"], rows)
    large, ordinary = label_seconds(bundle, scored)
    print(
        f"A label takes {large * 1e3:.1f} ms after a request of {LARGE_REQUEST_BATCHES * BATCH:,} "
        f"records, and {ordinary * 1e3:.1f} ms after one of {BATCH:,}."
    )


if __name__ == "__main__":
    main()
