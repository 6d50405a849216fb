"""Puts the columns that broke before those that only moved with them."""

from collections import Counter
from dataclasses import replace

import numpy as np

from cautious_monitor.arrays import Floats, Ints
from cautious_monitor.drift.features.change import ChangeKind, ColumnChange
from cautious_monitor.drift.features.naming import shortened
from cautious_monitor.drift.features.onset import divergence
from cautious_monitor.drift.features.reweighting import explains, weights_for
from cautious_monitor.scoring.table.profile import TableProfile

_LEADERS = 3


def ranked(changes: list[ColumnChange], table: TableProfile, usual: Floats) -> list[ColumnChange]:
    """A column that follows another cannot diverge further than it, so the furthest leads."""
    columns = {name: place for place, name in enumerate(table.encoder.names)}

    def size(change: ColumnChange) -> float:
        if change.kind == ChangeKind.MISMATCHED:
            return change.share
        return float(divergence(np.array(change.shares), usual[columns[change.name]]))

    leaders: dict[str, Floats] = {}
    marked = []
    for change in sorted(changes, key=size, reverse=True):
        column, shares = columns[change.name], np.array(change.shares)
        if change.kind != ChangeKind.MISMATCHED and change.moved_with is None:
            own = column, shares, usual[column], change.records
            if leader := next((n for n, w in leaders.items() if explains(table, w, *own)), None):
                what = f"{change.what}, in step with `{shortened(leader)}`"
                change = replace(change, what=what, moved_with=leader, serious=False)
            elif len(leaders) < _LEADERS:
                weights = weights_for(table, column, shares)
                leaders |= {} if weights is None else {change.name: weights}
        marked.append(change)
    return sorted(marked, key=lambda c: (c.moved_with is not None, not c.serious))


def blame_for_mismatches(children: Ints, parents: Ints) -> dict[int, tuple[int, int]]:
    """By column to blame: the child whose pair shows it, and the other column of that pair.

    A column that is shuffled goes with none of its neighbours, while they still go with theirs.
    """
    linked = np.flatnonzero(parents != np.arange(len(parents)))
    links = Counter([*linked.tolist(), *parents[linked].tolist()])
    broken = Counter([*children.tolist(), *parents[children].tolist()])
    blamed: dict[int, tuple[int, int]] = {}
    for child in children.tolist():
        pair = sorted([child, int(parents[child])], key=lambda c: (broken[c], broken[c] / links[c]))
        blamed.setdefault(pair[1], (child, pair[0]))
    return blamed
