"""Reads the catalog's metrics from the models' statuses, and hands them to prometheus_client."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import core
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from cautious_monitor.metrics.catalog import PREFIX, Metric
from cautious_monitor.serving.status import Histogram, ModelStatus

Series = tuple[str, str, tuple[str, ...]]
"""One series of a metric: its name's suffix, such as `_sum`, its model, and its other labels."""


class CatalogCollector(Collector):
    """A metric family for each metric given, with a sample for each of its series, in order."""

    def __init__(self, readings: Mapping[Metric, Mapping[Series, float]]) -> None:
        self._readings = readings

    def collect(self) -> Iterator[core.Metric]:
        for metric, values in self._readings.items():
            name = PREFIX + metric.name
            # prometheus_client names a counter's family without the suffix, and adds it back.
            family = core.Metric(name.removesuffix("_total"), metric.help, metric.kind)
            label_names = ("model", *metric.labels, "le")  # only buckets have a value for the last
            for (suffix, model, labels), value in values.items():
                named = zip(label_names, map(_encodable, (model, *labels)), strict=False)
                family.samples.append(core.Sample(name + suffix, dict(named), value))
            yield family


def read_series(metric: Metric, statuses: Iterable[ModelStatus]) -> dict[Series, float]:
    """The value of each series of the metric. One that is undefined is left out."""
    values: dict[Series, float] = {}
    for status in statuses:
        model = status.name
        for labels, value in metric.samples(status):
            if isinstance(value, Histogram):
                bounds = map(floatToGoString, (*value.bounds, math.inf))
                for bound, count in zip(bounds, itertools.accumulate(value.counts), strict=True):
                    values["_bucket", model, (*labels, bound)] = count
                values["_count", model, labels] = sum(value.counts)
                values["_sum", model, labels] = value.total
            elif value is not None:
                values["", model, labels] = value
    return values


def _encodable(text: str) -> str:
    """Replaces lone surrogates, since one in a user's name would fail the whole scrape."""
    return text.encode(errors="replace").decode()
