"""Which of a row's values are strange."""

import math

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.scoring.table.bins import Bin
from cautious_monitor.scoring.table.profile import TableProfile

MAX_STRANGE = 3
# One in so many rows. In a wide table, some cell of every row is one in a hundred.
_RARITY, _RARITY_PER_COLUMN = 100, 10
_REASONS: dict[int, str] = {
    Bin.MISSING: "is missing",
    Bin.TEXT: "is not a number",
    Bin.NEW: "has a new value",
    Bin.LOW: "is below its usual range",
    Bin.HIGH: "is above its usual range",
}


def strange_values(table: TableProfile, codes: Floats) -> list[list[tuple[str, str]]]:
    """For each row, up to MAX_STRANGE columns, the strangest first, each with a reason."""
    model, names = table.model, table.encoder.names
    binned, surprises = model.surprises(codes)
    mismatched = model.mismatched(binned)
    least = math.log(max(_RARITY, _RARITY_PER_COLUMN * len(names)))
    # Some cell of a small reference's may never be that surprising.
    odd = (binned < Bin.FIRST) & (surprises > math.log(_RARITY))
    ranked = np.where(odd | (surprises > least), surprises, 0)
    found: list[list[tuple[str, str]]] = [[] for _ in codes]
    worst = np.argsort(-ranked, axis=1, kind="stable")[:, :MAX_STRANGE]
    for row, place in np.argwhere(np.take_along_axis(ranked, worst, axis=1)).tolist():
        column = worst[row, place]
        reason = _REASONS.get(binned[row, column], "has a rare value")
        if mismatched[row, column]:
            reason += f", given `{names[model.parents[column]]}`"
        found[row].append((names[column], reason))
    return found
