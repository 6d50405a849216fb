"""One model's error budget: records and labels in, the scorers' policy and the status out."""

import math
from typing import TypedDict

import numpy as np

from cautious_monitor.budget.audits import MAX_UNUSED_AUDITS, audit_chances
from cautious_monitor.budget.controller import Controller
from cautious_monitor.budget.status import BudgetState, BudgetStatus
from cautious_monitor.budget.verification import Measured, StoredVerification, Verification
from cautious_monitor.config import BudgetSettings
from cautious_monitor.drift.budget import BudgetTest, error_sums
from cautious_monitor.drift.protocol import Context
from cautious_monitor.drift.verdict import counted
from cautious_monitor.scoring.policy import Policy
from cautious_monitor.scoring.risk_curve import RiskCurve
from cautious_monitor.windows.counted import CountedLabels, CountedRecords

_MEMORY_RECORDS = 1000
# Of what the certified threshold would accept: automation has halted below one share, until it
# passes the other.
_HALTED, _RESUMED = 0.1, 0.25
_TIGHTENED = 0.98
# So many errors, corrected at once, suggest that a whole job's labels were wrong.
_ERRORS_CORRECTED = 10


class StoredBudget(TypedDict):
    max_error: float
    records: float
    accepted: float
    unused_audits: float
    other_labels: int
    verification: StoredVerification


class ErrorBudget:
    """It is made anew for another bundle or another budget. `test` is the one that pages."""

    def __init__(
        self,
        max_error: float,
        curve: RiskCurve,
        test: BudgetTest,
        settings: BudgetSettings,
        context: Context,
        stored: StoredBudget | None,
    ) -> None:
        self.certificate = curve.certify(max_error)
        self._test, self._settings = test, settings
        self._controller = Controller(self.certificate, curve, context.profile.rows, context.table)
        self._verification = Verification(
            max_error, settings.tolerance, context, stored["verification"] if stored else None
        )
        self._records = stored["records"] if stored else 0.0
        self._accepted = stored["accepted"] if stored else 0.0
        """The weights of the latest records, and of the accepted ones among them."""
        self._unused_audits = stored["unused_audits"] if stored else 0.0
        self._other_labels = stored["other_labels"] if stored else 0
        """How many labels have come for records that were sent for review."""

    def add_records(self, records: CountedRecords, unfamiliar: bool) -> None:
        decisions, fresh = records.answers.decisions, records.screened.fresh
        allowed = self._unused_audits + self._settings.audit_rate * len(decisions)
        self._unused_audits = min(allowed - int(decisions.audit.sum()), MAX_UNUSED_AUDITS)
        accepted = decisions.accepted[decisions.made_under(self.certificate.max_error)]
        kept = math.exp(-len(accepted) / _MEMORY_RECORDS)
        self._records = kept * self._records + len(accepted)
        self._accepted = kept * self._accepted + int(accepted.sum())
        self._verification.add_accepted(int(accepted.sum()))
        if fresh.any():
            if unfamiliar != self._controller.unfamiliar:  # labels so far tell of other traffic
                self._verification.forget()
            self._controller.add_records(records.scores.take(fresh), unfamiliar)

    def add_labels(self, labels: CountedLabels, now: float) -> None:
        decisions = labels.judged.decisions
        own = labels.tested & decisions.made_under(self.certificate.max_error)
        new = own & ~labels.corrections
        mended = labels.take(own & labels.corrections & decisions.certified)
        if error_sums(mended)[1] <= -_ERRORS_CORRECTED:
            self._controller.doubt_labels()
        self._controller.add_labels(labels.judged.take(new & decisions.certified))
        alike = decisions.unfamiliar == self._controller.unfamiliar
        self._verification.add_labels(labels, own & alike & decisions.accepted, now)
        self._other_labels += int(np.count_nonzero(new & ~decisions.accepted))

    def tick(self, now: float) -> None:
        if not self.certificate.certified and self._test.uncertified_since is None:
            self._test.uncertified_since = now
        least = _RESUMED if self._test.halted else _HALTED
        self._test.halted = self._controller.threshold.kept < least

    def rewind(self, now: float) -> None:
        self._verification.rewind(now)

    def forget(self) -> None:
        """Drops the sums, which a budget that follows would take for its own."""
        self._controller.forget()
        self._verification.forget()

    def policy(self) -> Policy:
        moved, rate = self._controller.threshold, self._settings.audit_rate
        return Policy(
            self.certificate,
            moved.chance,
            self._controller.ood_shares,
            audit_chances(self.certificate, rate),
            rate,
            self._unused_audits,
        )

    def status(self, now: float) -> BudgetStatus:
        certificate, moved = self.certificate, self._controller.threshold
        verdict, measured = self._test.verdict(now), self._verification.measured(now)
        state, needed = BudgetState.HOLDS, 0
        if verdict.firing:
            state, reason = BudgetState.BROKEN, verdict.detail or ""
        elif self._verification.holds(measured):
            reason = f"{_shown(measured)}."
        else:
            needed = self._verification.labels_to_settle(measured, moved.expected_error)
            state = BudgetState.UNVERIFIED
            reason = (
                f"{self._why_unverified(measured, now)}. "
                f"About {counted(needed, 'more label')} of accepted records would settle it."
            )
        tightened = certificate.certified and moved.kept < _TIGHTENED
        if state != BudgetState.BROKEN and self._controller.unfamiliar:
            effect = "has been tightened" if tightened else "allows for that"
            reason = f"Unfamiliar traffic is arriving, and the threshold {effect}. {reason}"
        elif state != BudgetState.BROKEN and tightened:
            reason = f"The threshold has been tightened to keep the budget. {reason}"
        threshold = max(moved.chance, 0 if self._controller.unfamiliar else certificate.threshold)
        return BudgetStatus(
            state=state,
            reason=reason,
            max_error=certificate.max_error,
            automated=self._accepted / self._records if self._records else None,
            certified_automated=certificate.automated,
            threshold=threshold if math.isfinite(threshold) else None,
            certified_threshold=certificate.threshold if certificate.certified else None,
            tightened=tightened,
            error=measured.error,
            error_low=measured.low,
            error_high=measured.high,
            expected_error=moved.expected_error if moved.kept else None,
            labels=measured.labels,
            labels_needed=needed,
            audit_rate=self._settings.audit_rate,
        )

    def stored(self) -> StoredBudget:
        return {
            "max_error": self.certificate.max_error,
            "records": self._records,
            "accepted": self._accepted,
            "unused_audits": self._unused_audits,
            "other_labels": self._other_labels,
            "verification": self._verification.stored(),
        }

    def _why_unverified(self, measured: Measured, now: float) -> str:
        if measured.labels:
            return _shown(measured)
        if self._verification.has_lapsed(now):
            return "Labels of accepted records have stopped coming"
        if self._controller.unfamiliar:
            return "The reference does not cover such traffic, and no accepted record has a label"
        if self._other_labels and not self._verification.has_had_labels:
            return "Only records sent for review have labels, which say nothing of the rest"
        return "The reference certifies the budget, but no recent accepted record is labelled"


def _shown(measured: Measured) -> str:
    return (
        f"Of the latest {counted(measured.labels, 'accepted record')} with a label, "
        f"{measured.error:.1%} are wrong ({measured.low:.1%} to {measured.high:.1%})"
    )
