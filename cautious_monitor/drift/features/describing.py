"""Says what has happened to one column."""

import math
from dataclasses import dataclass

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.drift.features.change import ChangeKind, ColumnChange
from cautious_monitor.drift.features.naming import Names, number_in_words, shortened
from cautious_monitor.drift.features.onset import Stretch
from cautious_monitor.drift.features.reweighting import others_followed
from cautious_monitor.drift.verdict import percent
from cautious_monitor.records.features.encoder import MISSING, Numeric
from cautious_monitor.scoring.table.bins import BINS, Bin
from cautious_monitor.scoring.table.profile import (
    MISMATCHED,
    QUARTILES,
    TableProfile,
    distances,
    sizes_of,
)

# The shares of the records from which a change is an alarm.
_SERIOUS_FAULT = 0.05
_SERIOUS_FROM = {ChangeKind.SHIFTED: 0.3, ChangeKind.STUCK: 0, ChangeKind.SCALE: 0}
_MAY_BE_TRAFFIC = (ChangeKind.SHIFTED, ChangeKind.STUCK, ChangeKind.SCALE)
# Even if the traffic itself has changed, little is then left of what the model was tested on.
_ALWAYS_SERIOUS = 0.8
# From the middle of the range, as a multiple of its width.
_CREEP = 1.5
_STUCK_SHARE = 0.99
# Of all that has moved, what one kind of change must explain.
_EXPLAINS = 0.4
# The least is about miles for kilometres.
_LEAST_FACTOR = 1.5
# Rarer values are never quoted, and so never stored.
_COPIES_TO_QUOTE = 5

_Found = tuple[ChangeKind, str, float]
"""With the words after the column's name, and the share that it affects."""


@dataclass(frozen=True)
class Describer:
    table: TableProfile
    names: Names
    column: int
    baseline: Floats
    """All columns' usual shares."""
    stretch: Stretch

    def change(self) -> ColumnChange:
        kinds = self._stuck, self._gaps, self._scale, self._outside, self._new_values, self._spike
        kind, words, share = next(filter(None, (find() for find in kinds)), None) or self._shift()
        serious = share >= _SERIOUS_FROM.get(kind, _SERIOUS_FAULT)
        if serious and kind in _MAY_BE_TRAFFIC and share < _ALWAYS_SERIOUS:
            all_shares = self.stretch.shares
            serious = not others_followed(self.table, self.column, all_shares, self.baseline)
        elif serious and kind in (ChangeKind.NEW_VALUE, ChangeKind.OUT_OF_RANGE):
            serious = not self._has_crept()
        return self._as_change(self.column, (kind, words, share), serious)

    def mismatch(self, blamed: int, other: int) -> ColumnChange:
        """`column` is the child of the two."""
        share, usual = self._shares[MISMATCHED], self._usual[MISMATCHED]
        other_name = shortened(self.table.encoder.names[other])
        words = f"does not go with `{other_name}` in {_against(share, usual)}"
        found = ChangeKind.MISMATCHED, words, share - usual
        return self._as_change(blamed, found, share - usual >= _SERIOUS_FAULT)

    def _as_change(self, column: int, found: _Found, serious: bool) -> ColumnChange:
        name, (kind, words, share) = self.table.encoder.names[column], found
        return ColumnChange(
            name=name,
            kind=kind,
            what=f"`{shortened(name)}` {words}",
            share=float(share),
            serious=bool(serious),
            since=self.stretch.since,
            records=self.stretch.records,
            shares=self._shares.tolist(),
        )

    def _stuck(self) -> _Found | None:
        code, share = self._commonest(self.stretch.codes)
        if share < _STUCK_SHARE or code == MISSING:
            return None
        return ChangeKind.STUCK, f"is stuck at {self._quoted(code) or 'one value'}", self._moved

    def _gaps(self) -> _Found | None:
        shares, usual = self._shares, self._usual
        if (rise := self._rise(Bin.MISSING)) is not None:
            words = f"is missing in {_against(shares[Bin.MISSING], usual[Bin.MISSING])}"
            return ChangeKind.MISSING, words, rise
        if (rise := self._rise(Bin.TEXT)) is not None:
            example = self._quoted(self._commonest(self._codes_in(Bin.TEXT))[0])
            words = f"is not a number in {percent(shares[Bin.TEXT])}"
            return ChangeKind.TEXT, words + (f", as with {example}" if example else ""), rise
        return None

    def _scale(self) -> _Found | None:
        if len(sizes := sizes_of(self._numbers(self.stretch.codes))) == 0:
            return None
        usual = self.table.sizes[:, self.column]
        logs = np.log(np.quantile(sizes, QUARTILES) / usual)
        noise = np.log(usual[2] / usual[0]) / math.sqrt(len(sizes))
        middle = float(np.average(logs, weights=[1, 2, 1]))
        is_even = np.abs(logs - middle).max() < abs(middle) / 5 + noise
        if not (abs(middle) >= max(math.log(_LEAST_FACTOR), 3 * noise) and is_even):
            return None
        factor = number_in_words(_rounded(math.exp(abs(middle)), noise))
        size = f"{factor} times" if middle > 0 else f"1/{factor} of"
        return ChangeKind.SCALE, f"is about {size} its usual size", self._moved

    def _outside(self) -> _Found | None:
        if (rise := self._rise(Bin.LOW, Bin.HIGH)) is None:
            return None
        bin = Bin.LOW if self._shares[Bin.LOW] > self._shares[Bin.HIGH] else Bin.HIGH
        ends = self.table.model.bins.ranges[:, self.column]
        low, high = (self.names.value(self.column, end) for end in ends)
        words = f"is {'below' if bin == Bin.LOW else 'above'} its range of {low} to {high}"
        words += f" in {percent(self._shares[bin])}"
        if len(codes := self._codes_in(bin)) >= _COPIES_TO_QUOTE:
            words += f", at about {self.names.value(self.column, float(np.median(codes)))}"
        return ChangeKind.OUT_OF_RANGE, words, rise

    def _new_values(self) -> _Found | None:
        shares, usual = self._shares, self._usual
        if (rise := self._rise(Bin.NEW)) is None:
            return None
        code, part = self._commonest(self._codes_in(Bin.NEW))
        example, share = self._quoted(code), shares[Bin.NEW]
        if example and part > 0.9:
            words = f"has the new value {example} in {percent(share * part)}"
        else:
            usually = f", against {percent(usual[Bin.NEW])}" * bool(usual[Bin.NEW] >= 0.001)
            words = f"has new values in {percent(share)}{usually}"
            words += f", such as {example}" if example else ""
        return ChangeKind.NEW_VALUE, words + self._replacing(rise), rise

    def _replacing(self, rise: float) -> str:
        """Names a value that has gone just as the new ones came, as when it was renamed."""
        own = np.arange(Bin.FIRST, Bin.OTHER)
        gone = own[(self._shares[own] == 0) & (self._usual[own] > rise / 2)]
        if len(gone) != 1 or self._usual[gone[0]] * self.stretch.records < _COPIES_TO_QUOTE:
            return ""
        return f", and `{self.names.labels(self.column)[gone[0]]}` has gone"

    def _spike(self) -> _Found | None:
        """One number that has become common, as a default does."""
        code, share = self._commonest(self.stretch.codes)
        spans = self.table.model.bins.spans(self.column).items()
        bin = next((bin for bin, (low, high) in spans if low < code < high), None)
        if bin is None or share - self._usual[bin] < (1 - _EXPLAINS) * self._moved:
            return None
        words = f"is stuck at {self._quoted(code) or 'one value'} in {percent(share)}"
        return ChangeKind.STUCK, words, share

    def _shift(self) -> _Found:
        shares, usual, labels = self._shares, self._usual, self.names.labels(self.column)
        gaps = (shares - usual)[:BINS]
        bin = int(np.abs(gaps).argmax() if gaps.max() < -gaps.min() / 2 else gaps.argmax())
        label = f"`{labels[bin]}`" if Bin.FIRST <= bin < Bin.OTHER else labels[bin]
        words = f"has shifted: {label} in {_against(shares[bin], usual[bin])}"
        low, high = self.table.model.bins.spans(self.column).get(bin, (0, 0))
        if low < high and len(numbers := self._numbers(self.stretch.codes)):
            column = self.table.encoder.columns[self.column]
            medians = float(np.median(numbers)), self.table.medians[self.column]
            now, before = (number_in_words(each, column) for each in medians)
            if abs(gaps.cumsum()[usual[:BINS].cumsum().searchsorted(0.5)]) > self._moved / 2:
                words = f"has shifted: its median is {now}, against {before}"
        return ChangeKind.SHIFTED, words, self._moved

    def _has_crept(self) -> bool:
        """Whether a number that wandered in the reference has gone on just past where it was."""
        if not (self.table.wanders(self.column) and self.table.encoder.is_numeric[self.column]):
            return False
        ends = self._numbers(self.table.model.bins.ranges[:, self.column])
        gaps = np.abs(self._numbers(self.stretch.codes) - ends.mean())
        return len(gaps) > 0 and bool(np.quantile(gaps, 0.95) < _CREEP * np.ptp(ends))

    @property
    def _shares(self) -> Floats:
        shares: Floats = self.stretch.shares[self.column]
        return shares

    @property
    def _usual(self) -> Floats:
        usual: Floats = self.baseline[self.column]
        return usual

    @property
    def _moved(self) -> float:
        return float(distances(self._shares, self._usual))

    def _rise(self, *bins: Bin) -> float | None:
        """In these bins' share, if it is much of all that has moved beyond chance."""
        usual, records = self._usual[:BINS], self.stretch.records
        before = usual[list(bins)].sum()
        rise = float(self._shares[list(bins)].sum() - before)
        noise = np.sqrt(usual * (1 - usual) / records).sum() / 2
        explained = 0 if self.table.wanders(self.column) else _EXPLAINS * (self._moved - noise)
        by_chance = 3 * math.sqrt((before + 1 / records) * abs(1 - before) / records)
        return rise if rise > max(explained, by_chance) else None

    def _codes_in(self, bin: Bin) -> Floats:
        codes = self.stretch.codes
        return codes.compress(self.table.model.bins.of_column(codes, self.column) == bin)

    def _numbers(self, codes: Floats) -> Floats:
        column = self.table.encoder.columns[self.column]
        return column.decode(codes) if isinstance(column, Numeric) else np.zeros(0)

    def _quoted(self, code: float) -> str | None:
        is_common = np.count_nonzero(self.stretch.codes == code) >= _COPIES_TO_QUOTE
        value = self.names.value(self.column, code) if is_common else None
        return value and f"`{value}`"

    @staticmethod
    def _commonest(codes: Floats) -> tuple[float, float]:
        """And its share of them."""
        values, counts = np.unique(codes if len(codes) else [MISSING], return_counts=True)
        return float(values[counts.argmax()]), counts.max() / counts.sum()


def _rounded(factor: float, noise: float) -> float:
    """Units differ by round factors. `noise` is the standard error of its logarithm."""
    power, digit = 10.0 ** round(math.log10(factor)), float(f"{factor:.1g}")
    if abs(math.log(factor / power)) < max(3 * noise, 0.1):
        return power
    return digit if abs(math.log(factor / digit)) < 0.05 else float(f"{factor:.2g}")


def _against(share: float, usual: float) -> str:
    return f"{percent(share)}, against {percent(usual)}"
