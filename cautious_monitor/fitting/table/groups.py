"""Finds columns that stay the same for a run of rows, as a customer's do in a log of orders."""

import numpy as np

from cautious_monitor.arrays import Floats

# Of the rows that would by chance differ from the one before, the share that do not.
_STICKY = 0.4
# Fewer would be too few to rank rows among, and longer ones are days and not customers.
_MIN_GROUPS, _MAX_GROUP_ROWS = 100, 64
# A calendar's runs have the same values again and again, and customers' do not.
_DISTINCT_SHARE = 0.5


def find_group_rows(codes: Floats) -> Floats | None:
    """As in `TableProfile`, from (n, columns) codes in time order. None if there are no groups."""
    shared = np.array([_is_sticky(own) for own in codes.T])
    keys = codes[:, shared]
    starts = np.flatnonzero(np.append(True, (keys[1:] != keys[:-1]).any(axis=1)))
    least = max(_MIN_GROUPS, _DISTINCT_SHARE * len(starts), len(codes) / _MAX_GROUP_ROWS)
    if not shared.any() or len(np.unique(keys[starts], axis=0)) < least:
        return None
    lengths = np.diff(starts, append=len(codes))
    # The length of the run that a row lies in, on average, is what a share's variance grows by.
    return np.where(shared, min(lengths @ lengths / len(codes), _MAX_GROUP_ROWS), 1.0)


def _is_sticky(codes: Floats) -> bool:
    """A column that the rows are sorted by is not."""
    steps, shares = np.diff(codes), np.unique(codes, return_counts=True)[1] / len(codes)
    goes_both_ways = min((steps > 0).sum(), (steps < 0).sum()) > 1
    return bool(goes_both_ways and (steps != 0).mean() < (1 - _STICKY) * (1 - shares @ shares))
