"""Moves the threshold with the traffic and the labels. It is never below the certified one."""

import math

import numpy as np

from cautious_monitor.arrays import Floats, padded_sum
from cautious_monitor.budget import risk_model
from cautious_monitor.budget.ood_mixture import ood_shares, p_value_sums
from cautious_monitor.budget.risk_model import Threshold
from cautious_monitor.scoring.policy import chances_right
from cautious_monitor.scoring.risk_curve import Certificate, RiskCurve
from cautious_monitor.scoring.scores import Scores
from cautious_monitor.windows.sum_table import UNTIMED, SumTable
from cautious_monitor.windows.sums import Judged

_NAME = "budget controller"
# The stored rows: two histograms of the latest records, and a belief for each kind of traffic.
_CHANCES, _P_VALUES, _FAMILIAR, _UNFAMILIAR = range(4)
_MEMORY_RECORDS = 1500
# Labels are remembered for as long as it takes to expect this many errors.
_MEMORY_ERRORS = 100
# The reference stands in for this many records, until the traffic has shown its own.
_REFERENCE_RECORDS = 200
# Under drift the risks are guesses, and the riskiest records add many errors for little automation.
_MAX_RISK_IN_BUDGETS = 2.5
_FAMILIAR_PRIOR = {"spread": 0.08, "surprise": 0.02}
# OoD records seldom get a high f, so a share that goes by the p-value alone overstates the risk.
_UNFAMILIAR_PRIOR = {"scale": 0.8, "spread": 0.3, "surprise": 0.1}
# How much of what labels showed of familiar traffic is believed when a drift begins, and when it
# ends. The first is enough to keep a tight threshold tight. The second is not, since the errors
# that tightened it may have been the drift's first records.
_LITTLE = 0.04
_CARRIED = {_UNFAMILIAR: 0.2, _FAMILIAR: _LITTLE}


class Controller:
    """All its state is in `table`. It is given only records that are evidence, and their labels."""

    ood_shares: Floats | None
    """While the traffic is unfamiliar, the share of OoD records at each p-value."""
    threshold: Threshold
    """For the records that pass the certified one."""

    def __init__(
        self, certificate: Certificate, curve: RiskCurve, reference_rows: int, table: SumTable
    ) -> None:
        self._certificate, self._reference_rows, self._table = certificate, reference_rows, table
        self._median = curve.thresholds[curve.accepted.searchsorted(curve.accepted[-1] / 2)]
        certified = curve.thresholds >= certificate.threshold
        rows = np.diff(curve.accepted, prepend=0)[certified]
        risks = np.diff(curve.expected_errors, prepend=0)[certified]
        weights = rows * (_REFERENCE_RECORDS / max(rows.sum(), 1))
        self._reference = risk_model.chance_histogram(1 - risks / rows, weights)
        # f may overstate or understate the risk of the surest rows, and the reference shows which.
        scale = float(np.clip((certificate.error * rows.sum() + 1) / (risks.sum() + 1), 0.1, 5))
        self._priors = {
            _FAMILIAR: risk_model.prior(scale, **_FAMILIAR_PRIOR),
            _UNFAMILIAR: risk_model.prior(**_UNFAMILIAR_PRIOR),
        }
        self._risks = {row: risk_model.drawn_risks(self._belief(row)) for row in self._priors}
        self._find_ood_shares()
        self._find_threshold()

    @property
    def unfamiliar(self) -> bool:
        return self.ood_shares is not None

    def add_records(self, scores: Scores, unfamiliar: bool) -> None:
        """`scores` have the bundle's own g, and `unfamiliar` says whether the traffic now is."""
        if unfamiliar != self.unfamiliar:
            self._remove(_CHANCES, _P_VALUES)
            row = _UNFAMILIAR if unfamiliar else _FAMILIAR
            carried = _CARRIED[row]
            self._believe(
                row, carried * self._belief(_FAMILIAR) + (1 - carried) * self._priors[row]
            )
        scores = scores.take(np.arange(len(scores))[-_MEMORY_RECORDS:])
        kept = math.exp(-len(scores) / _MEMORY_RECORDS)
        if unfamiliar:
            sums = p_value_sums(scores.empirical_p_value, scores.confidence >= self._median)
            self._add(_P_VALUES, sums, kept)
        self._find_ood_shares()
        certified = chances_right(scores, None) >= self._certificate.threshold
        chances = chances_right(scores, self.ood_shares)[certified]
        self._add(_CHANCES, risk_model.chance_histogram(chances), kept)
        self._find_threshold()

    def add_labels(self, judged: Judged) -> None:
        """Of records that passed the certified threshold. Each tells of its own kind of traffic."""
        decisions, memory = judged.decisions, _MEMORY_ERRORS / self._certificate.max_error
        for row, own in ((_FAMILIAR, ~decisions.unfamiliar), (_UNFAMILIAR, decisions.unfamiliar)):
            if own.any():
                labels = decisions.chance_right[own], judged.wrong[own], self.threshold.edge
                belief = risk_model.updated(self._belief(row), self._priors[row], *labels, memory)
                self._believe(row, belief)
                self._find_threshold()

    def doubt_labels(self) -> None:
        """Errors have been corrected away. The belief cannot unlearn them, so it starts again."""
        for row, start in self._priors.items():
            self._believe(row, _LITTLE * self._belief(row) + (1 - _LITTLE) * start)
        self._find_threshold()

    def forget(self) -> None:
        """Empties its part of the table. It is of no further use."""
        self._remove(*self._rows)

    @property
    def _rows(self) -> dict[int, Floats]:
        return self._table.rows(_NAME, UNTIMED)

    def _find_ood_shares(self) -> None:
        sums = self._rows.get(_P_VALUES)
        self.ood_shares = None if sums is None else ood_shares(sums, self._reference_rows)

    def _find_threshold(self) -> None:
        max_error, traffic = self._certificate.max_error, self._rows.get(_CHANCES, np.zeros(0))
        if self.unfamiliar:
            risks, max_risk = self._risks[_UNFAMILIAR], _MAX_RISK_IN_BUDGETS * max_error
        else:
            risks, max_risk = self._risks[_FAMILIAR], 1.0
        # Under drift a trace of the reference is enough, for when no record has passed.
        lacking = max(1 - traffic.sum() / _REFERENCE_RECORDS, 0) * (0.01 if self.unfamiliar else 1)
        traffic = padded_sum([traffic, lacking * self._reference])
        self.threshold = risk_model.threshold_for(risks, traffic, max_error, max_risk)

    def _belief(self, row: int) -> Floats:
        return self._rows.get(row, self._priors[row])

    def _believe(self, row: int, belief: Floats) -> None:
        self._table.put((_NAME, UNTIMED, row), belief)
        self._risks[row] = risk_model.drawn_risks(belief)

    def _add(self, row: int, histogram: Floats, kept: float) -> None:
        self._table.put((_NAME, UNTIMED, row), kept * self._rows.get(row, 0) + histogram)

    def _remove(self, *rows: int) -> None:
        for row in rows:
            if row in self._rows:
                self._table.remove((_NAME, UNTIMED, row))
