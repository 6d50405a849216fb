"""Which of a row's values are strange."""

import math

import numpy as np
from numpy.typing import NDArray

from cautious_monitor.arrays import Bools, Floats
from cautious_monitor.records.features.encoder import MISSING, TEXT
from cautious_monitor.scoring.table.bins import Bin
from cautious_monitor.scoring.table.profile import TableProfile

MAX_STRANGE = 3
# As one in so many rows. In a wide table, some cell of every row is one in a hundred.
_RARITY, _RARITY_PER_COLUMN = 100, 10
# A row may be flagged for many slight surprises. The greatest is then named, if it is this rare.
_LEAST_RARITY = 20
# Puts a broken cell before any that is merely far out.
_BROKEN = 1000
_REASONS: dict[int, str] = {
    Bin.MISSING: "is missing",
    Bin.TEXT: "is not a number",
    Bin.NEW: "has a new value",
    Bin.LOW: "is below its usual range",
    Bin.HIGH: "is above its usual range",
}


def strange_columns(table: TableProfile, codes: Floats, flagged: Bools) -> NDArray[np.object_]:
    """For each row, a list of up to MAX_STRANGE dicts of `name` and `reason`, the strangest first.

    A row that is not flagged has only its broken cells: text among numbers, unless that is usual
    there, and gaps where the reference has none.
    """
    broken = (codes == MISSING) & (table.shares[:, Bin.MISSING] == 0)
    broken |= (codes >= TEXT) & (table.shares[:, Bin.TEXT] < 1 / _RARITY)
    found = np.fromiter(([] for _ in range(len(codes))), object, len(codes))
    if not len(rows := np.flatnonzero(flagged | broken.any(axis=1))):
        return found
    model, names, codes = table.model, table.encoder.names, codes[rows]
    binned, surprises = model.surprises(codes)
    mismatched = model.mismatched(binned)
    rarity = np.where(binned < Bin.FIRST, _RARITY, max(_RARITY, _RARITY_PER_COLUMN * len(names)))
    strange = surprises > np.log(rarity)
    strange |= surprises >= surprises.max(axis=1, keepdims=True).clip(math.log(_LEAST_RARITY))
    ranks = surprises * (strange & flagged[rows, None]) + _BROKEN * broken[rows]
    # A numeric column with a few values has no bins for what lies outside them.
    is_new_number = (binned == Bin.NEW) & model.bins.is_numeric
    binned[is_new_number & (codes < model.bins.ranges[0])] = Bin.LOW
    binned[is_new_number & (codes > model.bins.ranges[1])] = Bin.HIGH
    worst = np.argsort(-ranks, axis=1, kind="stable")[:, :MAX_STRANGE]
    for row, place in np.argwhere(np.take_along_axis(ranks, worst, axis=1)).tolist():
        column = worst[row, place]
        reason = _REASONS.get(binned[row, column], "has a rare value")
        if mismatched[row, column]:
            reason += f" for this row's `{names[model.parents[column]]}`"
        found[rows[row]].append({"name": names[column], "reason": reason})
    return found
