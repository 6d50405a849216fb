"""The charts of a table's changed columns in `check`'s report."""

import html
import textwrap
from collections.abc import Iterator

from cautious_monitor.drift.features.figures import ColumnFigures, TableFigures
from cautious_monitor.drift.features.naming import shortened
from cautious_monitor.drift.verdict import counted
from cautious_monitor.evaluation.reports.page import BLUE, GREY, ORANGE, Chart, axes

_LABEL_CHARACTERS = 24
_BIN_PIXELS, _FRAME_PIXELS = 26, 110


def column_charts(table: TableFigures | None) -> Iterator[Chart]:
    for column in table.columns if table else ():
        if change := column.change:
            caption = f"{change.what}. The bars are of {counted(column.records, 'record')}."
            yield _chart(column, caption, ORANGE if change.moved_with is None else BLUE)


def _chart(column: ColumnFigures, caption: str, colour: str) -> Chart:
    # Bins go by number, since two may have one label.
    places = list(range(len(column.bins)))
    bars = {"type": "bar", "orientation": "h", "y": places, "hovertemplate": "%{x:.1%}"}
    traces = [
        bars | {"name": name, "x": shares, "marker": {"color": fill}}
        for name, fill, shares in (
            ("Reference", GREY, [share.usual for _, share in column.bins]),
            ("Now", colour, [share.now for _, share in column.bins]),
        )
    ]
    labels = [
        "<br>".join(html.escape(line, False) for line in textwrap.wrap(label, _LABEL_CHARACTERS))
        for label, _ in column.bins
    ]
    y_axis = {"tickvals": places, "ticktext": labels, "autorange": "reversed", "showgrid": False}
    layout = axes("Share of records", "", x_axis={"tickformat": ".0%"}, y_axis=y_axis)
    height = max(_FRAME_PIXELS + _BIN_PIXELS * len(places), 340)
    return Chart(shortened(column.name), caption, traces, layout | {"height": height})
