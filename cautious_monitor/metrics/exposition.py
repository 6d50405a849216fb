"""Builds the Prometheus text from the models' statuses, at scrape time."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, cast

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.core import Metric as Family
from prometheus_client.registry import Collector

from cautious_monitor.metrics.catalog import CATALOG, PREFIX, Metric
from cautious_monitor.status import Histogram, ModelStatus

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_FAMILIES = {
    "counter": CounterMetricFamily,
    "gauge": GaugeMetricFamily,
    "histogram": HistogramMetricFamily,
}


class _StatusCollector(Collector):
    def __init__(self, statuses: Sequence[ModelStatus]) -> None:
        self._statuses = statuses

    def collect(self) -> Iterator[Family]:
        return (self._family(metric) for metric in CATALOG)

    def _family(self, metric: Metric) -> Family:
        family: Any = _FAMILIES[metric.kind](
            PREFIX + metric.name, metric.help, labels=("model", *metric.labels)
        )
        for status in self._statuses:
            for labels, value in metric.samples(status):
                if isinstance(value, Histogram):
                    bounds = [*map(str, map(float, value.bounds)), "+Inf"]
                    buckets = list(zip(bounds, itertools.accumulate(value.counts), strict=True))
                    family.add_metric((status.name, *labels), buckets, value.total)
                elif value is not None:
                    family.add_metric((status.name, *labels), value)
        return cast(Family, family)


def exposition(statuses: Sequence[ModelStatus]) -> bytes:
    return generate_latest(_StatusCollector(statuses))
