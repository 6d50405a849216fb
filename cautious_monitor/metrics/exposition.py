"""The Prometheus text, without rendering again the labels that have been rendered before.

`generate_latest` spends most of its time sorting, checking and escaping each sample's labels, which
is too slow for 20,000 series on every scrape. So it is only given the series whose labels are new.
Their text is kept for other metrics and later scrapes, and joined with each name and fresh value.
The result is what `generate_latest` makes of all the series.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from prometheus_client import generate_latest, utils

from cautious_monitor.metrics.catalog import CATALOG, PREFIX, Metric
from cautious_monitor.metrics.collector import CatalogCollector, Series, read_series
from cautious_monitor.serving.status import ModelStatus

# Half of all values are flags and small counts, which repeat from series to series.
_value_text: Callable[[float], str] = lru_cache(maxsize=256)(utils.floatToGoString)


class Exposition:
    """Keep one from scrape to scrape, and call it from one thread at a time."""

    def __init__(self) -> None:
        self._texts: defaultdict[tuple[str, ...], dict[Series, str]] = defaultdict(dict)
        """By label names, what stands between the metric's name and the value on a series' line."""

    def render(self, statuses: Sequence[ModelStatus]) -> bytes:
        families, series_count = [], 0
        for metric in CATALOG:
            values = read_series(metric, statuses)
            families.append(self._family(metric, values))
            series_count += len(values)
        # Segments come and go. More texts than series means that many will not be needed again.
        if sum(map(len, self._texts.values())) > series_count:
            self._texts.clear()
        return "".join(families).encode()

    def _family(self, metric: Metric, values: Mapping[Series, float]) -> str:
        name, texts = PREFIX + metric.name, self._texts[metric.labels]
        new = {series: value for series, value in values.items() if series not in texts}
        # The HELP and TYPE lines come first, and then a line for each new series.
        rendered = generate_latest(CatalogCollector({metric: new})).decode()
        help_line, type_line, *new_lines = rendered.removesuffix("\n").split("\n")
        for series, line in zip(new, new_lines, strict=True):
            texts[series] = line.removeprefix(name).rpartition(" ")[0]
        lines = [
            f"{name}{texts[series]} {_value_text(value)}\n" for series, value in values.items()
        ]
        return f"{help_line}\n{type_line}\n{''.join(lines)}"
