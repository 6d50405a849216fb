"""The rate of each stage with nothing around it, in records a second."""

import secrets
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from threading import Barrier

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from cautious_monitor.aggregation.crowd_search import Searching
from cautious_monitor.aggregation.model_state import ModelState
from cautious_monitor.backbones import Backbone, Preparer
from cautious_monitor.cli.gpu_check.fitted import MODEL, Fitted
from cautious_monitor.cli.gpu_check.processes import SPAWNING, in_processes
from cautious_monitor.config import ModelSettings
from cautious_monitor.records import Records, validate_records
from cautious_monitor.serving.scorer import Scorer
from cautious_monitor.storage.folder import ModelFolder

_START_SECONDS = 300


def preparing_rate(preparer: Preparer, inputs: pa.Array, cores: int, seconds: float) -> float:
    inputs = pa.concat_arrays([inputs])  # a slice would be pickled with all that it is part of
    with SPAWNING.Manager() as manager:
        job = partial(_prepare_on_one_core, preparer, inputs, manager.Barrier(cores), seconds)
        return sum(in_processes(job, _START_SECONDS + seconds, cores))


def _prepare_on_one_core(
    preparer: Preparer, inputs: pa.Array, everyone: Barrier, seconds: float
) -> float:
    preparer.prepare(inputs[:1])
    with threadpool_limits(1):
        everyone.wait(_START_SECONDS)
        return len(inputs) * _calls_a_second(partial(preparer.prepare, inputs), seconds)


def network_rate(backbone: Backbone, inputs: pa.Array, seconds: float) -> float:
    """On a card, with a second call in flight to keep it busy between the first one's."""
    assert backbone.preparer is not None
    embed = partial(backbone.embed, None, backbone.preparer.prepare(inputs))
    return len(inputs) * _calls_a_second(embed, seconds, 1 if backbone.device == "cpu" else 2)


def scoring_rate(scorer: Scorer, fitted: Fitted, seconds: float) -> float:
    records = next(_embedded_calls(fitted))
    with threadpool_limits(1):
        return len(records) * _calls_a_second(partial(scorer.score, records), seconds)


def journal_rate(fitted: Fitted, folder: Path, seconds: float) -> float:
    """All of the aggregator's work: the sums, the tests, and a commit for each batch."""
    (store := ModelFolder.of(folder, MODEL)).add_bundle(fitted.bundle)
    state = ModelState(store, ModelSettings(), fitted.bundle.version, (), Searching(in_thread=True))
    with closing(state), threadpool_limits(1):
        batches = cycle([*map(Scorer(fitted.bundle).score, _embedded_calls(fitted))])

        def add() -> None:
            scored = (batch := next(batches)).scored
            digits = secrets.token_hex(16 * len(scored)).encode()
            ids = pa.array(np.frombuffer(digits, "S32")).cast(scored.records.ids.type)
            fresh = replace(scored, records=replace(scored.records, ids=ids))
            state.add_records(replace(batch, scored=fresh), time.time())

        return fitted.call_inputs * _calls_a_second(add, seconds)


def _embedded_calls(fitted: Fitted) -> Iterator[Records]:
    """The embeddings in full calls. With only one, a journal would see repeated inputs."""
    size, embeddings = fitted.call_inputs, fitted.embeddings
    for start in range(0, max(len(embeddings) - size, 0) + 1, size):
        rows = embeddings.take(range(start, start + size), axis=0, mode="wrap")
        yield validate_records(pa.table({"embedding": list(rows)}), fitted.bundle.expected)[0]


def _calls_a_second(work: Callable[[], object], seconds: float, threads: int = 1) -> float:
    def repeat() -> int:
        calls = 0
        while not calls or time.perf_counter() < start + seconds:
            work()
            calls += 1
        return calls

    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        others = [pool.submit(repeat) for _ in range(threads - 1)]
        calls = repeat() + sum(other.result() for other in others)
    return calls / (time.perf_counter() - start)
