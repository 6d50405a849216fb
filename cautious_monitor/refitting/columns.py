"""The gate's check for tables: a refit must not take a broken column for the new normal."""

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.drift.features.naming import shortened
from cautious_monitor.drift.verdict import percent
from cautious_monitor.refitting.gate import Check
from cautious_monitor.scoring.table.bins import Bin
from cautious_monitor.scoring.table.profile import TableProfile

_LEAST_RISE, _Z = 0.05, 4
# With this many other values expected, and none seen, a column is stuck.
_OTHERS_EXPECTED = 15
_GAPS = [Bin.MISSING, Bin.TEXT]


def columns_are_whole(table: TableProfile, codes: Floats) -> Check:
    """A new f would be honest about a model that has lost an input, and the alarm would end."""
    count, usual = len(codes), table.shares
    gaps, before = table.counts(codes)[:, _GAPS].sum(axis=1) / count, usual[:, _GAPS].sum(axis=1)
    noise = _Z * np.sqrt(before * np.abs(1 - before) * (1 / count + 1 / table.rows))
    lost = gaps - before > _LEAST_RISE + noise
    held = usual[np.arange(len(usual)), table.model.bins.of(codes[:1])[0]]
    stuck = (codes == codes[0]).all(axis=0) & ((1 - held) * count > _OTHERS_EXPECTED)
    if table.strays:  # such as the month, which keeps one value for long
        stuck[table.strays.columns] = False
    if not (lost | stuck).any():
        return Check(True, "no column is broken", {}, is_quoted=False)
    column = int((lost | stuck).argmax())
    what = (
        f"is missing or no number in {percent(gaps[column])} of" if lost[column] else "is stuck in"
    )
    finding = (
        f"`{shortened(table.encoder.names[column])}` {what} the recent records; mend it, or if "
        "that is meant, refit with --accept-unlabelled"
    )
    return Check(False, finding, {})
