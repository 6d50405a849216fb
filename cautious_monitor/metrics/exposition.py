"""Builds the Prometheus text from the models' statuses, at scrape time.

It is written here because a scrape holds up the event loop, and prometheus_client takes several
times as long over the same samples.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache

from cautious_monitor.metrics.catalog import CATALOG, PREFIX, Metric
from cautious_monitor.serving.status import Histogram, ModelStatus

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def exposition(statuses: Sequence[ModelStatus]) -> bytes:
    lines = itertools.chain.from_iterable(_family(metric, statuses) for metric in CATALOG)
    return "".join(lines).encode(errors="replace")


def _family(metric: Metric, statuses: Sequence[ModelStatus]) -> Iterator[str]:
    name = PREFIX + metric.name
    yield f"# HELP {name} {metric.help}\n# TYPE {name} {metric.kind}\n"
    for status in statuses:
        model = _labels(("model",), (status.name,)).removeprefix(",")
        for values, value in metric.samples(status):
            if isinstance(value, Histogram):
                yield from _histogram(name, model + _labels(metric.labels, values), value)
            elif value is not None:
                # Adding 0 turns a bool into its number.
                yield f"{name}{{{model}{_labels(metric.labels, values)}}} {value + 0}\n"


def _histogram(name: str, labels: str, histogram: Histogram) -> Iterator[str]:
    bounds = [*map(float, histogram.bounds), "+Inf"]
    for bound, count in zip(bounds, itertools.accumulate(histogram.counts), strict=True):
        yield f'{name}_bucket{{{labels},le="{bound}"}} {count}\n'
    yield f"{name}_count{{{labels}}} {sum(histogram.counts)}\n"
    yield f"{name}_sum{{{labels}}} {histogram.total}\n"


@lru_cache(maxsize=1 << 14)
def _labels(names: tuple[str, ...], values: tuple[str, ...]) -> str:
    pairs = zip(names, values, strict=True)
    return "".join(f',{name}="{value.translate(_ESCAPES)}"' for name, value in pairs)
