"""Moves the threshold with the traffic and the labels. It is never below the certified one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cautious_monitor.arrays import Floats, padded_sum
from cautious_monitor.budget import risk_model
from cautious_monitor.budget.ood_mixture import ood_shares, p_value_histogram
from cautious_monitor.scoring.policy import chances_right
from cautious_monitor.scoring.risk_curve import Certificate, RiskCurve
from cautious_monitor.scoring.scores import Scores
from cautious_monitor.windows.sum_table import UNTIMED, SumTable
from cautious_monitor.windows.sums import Judged

_NAME = "budget controller"
_TRAFFIC, _P_VALUES, _FAMILIAR_BELIEF, _UNFAMILIAR_BELIEF = range(4)
_MEMORY_RECORDS = 1500
# Labels are remembered for as long as it takes to expect this many errors.
_MEMORY_ERRORS = 100
# The reference stands in for this many records, until the traffic has shown its own.
_REFERENCE_RECORDS = 200
_UNFAMILIAR_PRIOR = (0.8, 0.35, 0.02)
# How much of what labels showed of familiar traffic is believed when a drift begins, and when it
# ends. The first is enough to keep a tight threshold tight. The second is not, since the errors
# that tightened it may have been the drift's first records.
_CARRIED = {_UNFAMILIAR_BELIEF: 0.2, _FAMILIAR_BELIEF: 0.1}
_FAMILIAR_SPREAD, _FAMILIAR_SURPRISE = 0.08, 0.02


@dataclass(frozen=True)
class Setting:
    threshold: float
    """On the chance of being right. 0 leaves the certified threshold to decide alone."""
    kept: float
    """The share that it accepts, of the records that pass the certified threshold."""
    expected_error: float
    ood_shares: Floats | None


class Controller:
    """All its state is in `table`. It is given only records that are evidence, and their labels."""

    def __init__(
        self, certificate: Certificate, curve: RiskCurve, reference_rows: int, table: SumTable
    ) -> None:
        self._certificate, self._reference_rows, self._table = certificate, reference_rows, table
        certified = curve.thresholds >= certificate.threshold
        rows, risks = (
            np.diff(t, prepend=0)[certified] for t in (curve.accepted, curve.expected_errors)
        )
        weights = rows * (_REFERENCE_RECORDS / max(rows.sum(), 1))
        self._reference = risk_model.chance_histogram(1 - risks / rows, weights)
        # f may overstate or understate the risk of the surest rows, and the reference shows which.
        power = (certificate.error * rows.sum() + 1) / (risks.sum() + 1)
        power = float(np.clip(power, 0.1, 5))
        self._priors = {
            _FAMILIAR_BELIEF: risk_model.prior(power, _FAMILIAR_SPREAD, _FAMILIAR_SURPRISE),
            _UNFAMILIAR_BELIEF: risk_model.prior(*_UNFAMILIAR_PRIOR),
        }

    @property
    def unfamiliar(self) -> bool:
        return self._get(_P_VALUES) is not None

    @cached_property
    def setting(self) -> Setting:
        shares = self._ood_shares()
        belief = self._belief(_FAMILIAR_BELIEF if shares is None else _UNFAMILIAR_BELIEF)
        traffic = self._get(_TRAFFIC)
        if traffic is None:
            traffic = self._reference
        found = risk_model.threshold_for(belief, traffic, self._certificate.max_error)
        return Setting(*found, shares)

    def add_records(self, scores: Scores, unfamiliar: bool) -> None:
        """`scores` have the bundle's own g, and `unfamiliar` says whether the traffic now is."""
        if unfamiliar != self.unfamiliar:
            self._forget(_TRAFFIC, _P_VALUES)
            row = _UNFAMILIAR_BELIEF if unfamiliar else _FAMILIAR_BELIEF
            carried, before = _CARRIED[row], self._belief(_FAMILIAR_BELIEF)
            self._put(row, carried * before + (1 - carried) * self._priors[row])
        scores = scores.take(np.arange(len(scores))[-_MEMORY_RECORDS:])
        kept = np.exp(-len(scores) / _MEMORY_RECORDS)
        if unfamiliar:
            self._add(_P_VALUES, p_value_histogram(scores.empirical_p_value), kept, np.zeros(0))
        certified = scores.take(chances_right(scores, None) >= self._certificate.threshold)
        histogram = risk_model.chance_histogram(chances_right(certified, self._ood_shares()))
        self._add(_TRAFFIC, histogram, kept, np.zeros(0) if unfamiliar else self._reference)

    def add_labels(self, judged: Judged) -> None:
        """Of records that passed the certified threshold. Each tells of its own kind of traffic."""
        decisions, wrong = judged.decisions, judged.wrong
        memory = _MEMORY_ERRORS / self._certificate.max_error
        for row, own in (
            (_FAMILIAR_BELIEF, ~decisions.unfamiliar),
            (_UNFAMILIAR_BELIEF, decisions.unfamiliar),
        ):
            if own.any():
                labels = decisions.chance_right[own], wrong[own]
                self._put(
                    row, risk_model.updated(self._belief(row), self._priors[row], *labels, memory)
                )

    def forget(self) -> None:
        self._forget(*self._table.rows(_NAME, UNTIMED))

    def _ood_shares(self) -> Floats | None:
        histogram = self._get(_P_VALUES)
        return None if histogram is None else ood_shares(histogram, self._reference_rows)

    def _belief(self, row: int) -> Floats:
        belief = self._get(row)
        return self._priors[row] if belief is None else belief

    def _add(self, row: int, histogram: Floats, kept: float, start: Floats) -> None:
        before = self._get(row)
        self._put(row, padded_sum([kept * (start if before is None else before), histogram]))

    def _get(self, row: int) -> Floats | None:
        return self._table.rows(_NAME, UNTIMED).get(row)

    def _put(self, row: int, sums: Floats) -> None:
        self._table.put((_NAME, UNTIMED, row), sums)
        vars(self).pop("setting", None)

    def _forget(self, *rows: int) -> None:
        for row in rows:
            if self._get(row) is not None:
                self._table.remove((_NAME, UNTIMED, row))
        vars(self).pop("setting", None)
