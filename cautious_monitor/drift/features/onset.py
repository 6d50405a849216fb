"""Finds the records that have come since a column changed."""

from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.drift.features.history import SAMPLE_BLOCKS, History
from cautious_monitor.scoring.table.bins import BINS
from cautious_monitor.scoring.table.profile import BLOCK_RECORDS, MISMATCHED, TableProfile

_LEAST_SHARE = 1e-4
_MIN_RECORDS = 16
# The change is still on while the latest block, and the latest quarter, show this much of it.
_STILL_ON = 0.8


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
    history: History, table: TableProfile, column: int, usual: Floats, blocks: int, bins: list[int]
) -> Stretch:
    """The likeliest start within `blocks`. Given any `bins`, it goes by their share alone."""
    records, usual = BLOCK_RECORDS * np.arange(1, blocks + 1), _part(usual, bins)
    shares = _part(history.counts_of(column, blocks) / records[:, None], bins)
    length = int((records * np.vecdot(shares, _log_ratios(shares, usual))).argmax()) + 1
    since = history.began(length)
    length -= length > SAMPLE_BLOCKS  # the first block may be mostly from before
    sample = history.codes()
    whole, count = history.shares(np.array([length]))[0], int(records[length - 1])
    if length <= SAMPLE_BLOCKS and bins != [MISMATCHED]:
        binned = table.model.bins.of_column(sample[-count:, column], column)[::-1]
        steps = _part(np.eye(BINS + 1)[binned], bins) @ _log_ratios(shares[length - 1], usual)
        count = max(int(steps.cumsum().argmax()) + 1, _MIN_RECORDS)
        whole = table.counts(sample[-count:]) / count
    departure = _part(whole[column], bins) - usual
    latest = (shares[[0, length // 4]] - usual) @ departure
    is_on = length == 1 or latest.min() >= _STILL_ON * (departure @ departure)
    return Stretch(whole, count, sample[-count:, column], since, bool(is_on))


def divergence(shares: Floats, usual: Floats) -> Floats:
    """Kullback-Leibler, of the bins along the last axis."""
    total: Floats = np.vecdot(shares[..., :BINS], _log_ratios(shares, usual)[..., :BINS])
    return total


def _log_ratios(shares: Floats, usual: Floats) -> Floats:
    ratios: Floats = np.log(np.maximum(shares, _LEAST_SHARE) / np.maximum(usual, _LEAST_SHARE))
    return ratios


def _part(shares: Floats, bins: list[int]) -> Floats:
    if not bins:
        return shares[..., :BINS]
    within = shares[..., bins].sum(axis=-1)
    return np.stack([within, 1 - within], axis=-1)
