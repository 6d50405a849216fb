"""Finds the records that have come since a column changed."""

from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.drift.features.history import SAMPLE_BLOCKS, History
from cautious_monitor.scoring.table.bins import BINS
from cautious_monitor.scoring.table.profile import BLOCK_RECORDS, MISMATCHED, TableProfile

_LEAST_SHARE = 1e-4
_MIN_RECORDS = 16
# The change is still on while the latest quarter of its records show this much of it.
_STILL_ON = 0.75


@dataclass(frozen=True)
class Stretch:
    shares: Floats
    """(columns, BINS + 1)"""
    records: int
    codes: Floats
    """The column's, in the latest of those records."""
    since: float
    is_on: bool
    """False if the change seems to be over, and so the shares are diluted."""


def since_change(
    history: History, table: TableProfile, column: int, usual: Floats, blocks: int, paired: bool
) -> Stretch:
    """The likeliest start within `blocks`. If `paired`, it goes by the mismatches alone."""
    counts = history.counts_of(column, blocks)
    records = BLOCK_RECORDS * np.arange(1, blocks + 1)
    shares = counts / records[:, None]
    length = int((records * divergence(shares, usual, paired)).argmax()) + 1
    since = history.began(length)
    length -= length > SAMPLE_BLOCKS  # the first block may be mostly from before
    sample = history.codes()
    whole, count = history.shares(np.array([length]))[0], int(records[length - 1])
    if length <= SAMPLE_BLOCKS and not paired:
        binned = table.model.bins.of_column(sample[-count:, column], column)[::-1]
        ratios = np.log(np.maximum(whole[column], _LEAST_SHARE) / np.maximum(usual, _LEAST_SHARE))
        count = max(int(ratios[binned].cumsum().argmax()) + 1, _MIN_RECORDS)
        whole = table.counts(sample[-count:]) / count
    departure, latest = (_part(s - usual, paired) for s in (whole[column], shares[length // 4]))
    is_on = length == 1 or latest @ departure >= _STILL_ON * (departure @ departure)
    return Stretch(whole, count, sample[-count:, column], since, bool(is_on))


def divergence(shares: Floats, usual: Floats, paired: bool = False) -> Floats:
    """Kullback-Leibler, along the last axis."""
    shares, usual = _part(shares, paired), _part(usual, paired)
    if paired:
        shares, usual = (np.concatenate([each, 1 - each], axis=-1) for each in (shares, usual))
    ratios = np.maximum(shares, _LEAST_SHARE) / np.maximum(usual, _LEAST_SHARE)
    total: Floats = (shares * np.log(ratios)).sum(axis=-1)
    return total


def _part(shares: Floats, paired: bool) -> Floats:
    return shares[..., MISMATCHED:] if paired else shares[..., :BINS]
