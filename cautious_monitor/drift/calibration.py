"""The `calibration` drift test: labelled ECauE above the reference's own."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.config import DriftSettings
from cautious_monitor.drift.protocol import Recent
from cautious_monitor.drift.rarity import rarity
from cautious_monitor.drift.verdict import Evidence, Level, Verdict
from cautious_monitor.drift.windowed import LabelTest
from cautious_monitor.scoring.profile import ReferenceProfile
from cautious_monitor.windows.conditional import PerClassGroup, class_departures, make_up_divergence
from cautious_monitor.windows.counted import CountedLabels
from cautious_monitor.windows.estimates import labelled_errors
from cautious_monitor.windows.sums import Judged, LabelSums, Sums

# f keeps the sampling error of its reference, however many labels arrive. That error is drawn only
# once, so one chance in twenty is allowed for, and the tolerance covers the rest.
_REFERENCE_RARITY = math.log(20)
# A record with a larger conditional p-value is flagged, if at all, for its class or its confidence.
_FAMILIAR = 0.01
_REWEIGHTED_Z = 2


@dataclass(frozen=True)
class MakeUpSums(Sums):
    """What would raise ECauE even in the reference, were it reweighted to these records."""

    familiar_pull: float
    """Σ|f − h| over the familiar records that are labelled in distribution."""
    mix_gap: float
    """Σ(accuracy − f), as the reference has it at their mix of classes."""
    class_departures: PerClassGroup

    @classmethod
    def of(cls, judged: Judged, profile: ReferenceProfile) -> Self:
        familiar = ~judged.ood & (judged.conditional_p_value > _FAMILIAR)
        pull = np.abs(judged.confidence - judged.cautious_confidence) @ familiar
        effects, predictions = profile.effects, judged.prediction[~judged.ood]
        gaps = effects.accuracies(predictions) - effects.confidences(predictions)
        gap = gaps.sum() - len(gaps) * (effects.accuracy - effects.confidence)
        return cls(float(pull), float(gap), class_departures(predictions, profile))

    def allowance(self, labels: LabelSums, profile: ReferenceProfile) -> float:
        """It is about 0 on traffic like the reference."""
        count, familiar = labels.labels, float(labels.id_labels.sum())
        if not profile.conditional or familiar < 1:
            return 0.0
        usual = profile.confidence_mass
        moved = make_up_divergence(labels.id_labels, usual, self.class_departures, familiar)
        # f has its error from the reference's few rows, where these records are now many.
        variance = max(float(labels.variance.sum()), 0) / count
        error = math.sqrt(variance * moved / profile.calibration_rows)
        usual_pull = profile.alpha * abs(profile.effects.confidence - 0.5) / 4
        pull = max(self.familiar_pull / count - usual_pull, 0)
        return pull + abs(self.mix_gap) / count + _REWEIGHTED_Z * error


class CalibrationTest(LabelTest):
    name = "calibration"
    level = Level.ALARM
    headline = "Confidence is no longer honest"
    advice = "Check that the labels are right, then refit."

    @staticmethod
    def finding(verdict: Verdict, recent: Recent) -> str:
        ecaue, reference = verdict.statistic, recent.reference_ecaue
        figure = f": ECauE is {ecaue:.3f}, against the reference's {reference:.3f}" if ecaue else ""
        return f"Recent labels contradict the confidence{figure}."

    def add_labels(self, labels: CountedLabels, now: float) -> None:
        if self._context.profile.calibrated:  # or f has promised nothing
            super().add_labels(labels, now)

    def _min_count(self) -> int:
        return self._context.settings.calibration_min_labels

    def _width(self) -> int:
        return LabelSums.width() + MakeUpSums.width()

    def _sums(self, judged: Judged) -> Floats:
        make_up = MakeUpSums.of(judged, self._context.profile)
        return np.append(LabelSums.of(judged).pack(), make_up.pack())

    def _evidence(self, sums: Floats, settings: DriftSettings) -> Evidence | None:
        leeway = float(self._context.pace.leeway(sums[0]).ecaue)
        profile, width = self._context.profile, LabelSums.width()
        labels, make_up = LabelSums.unpack(sums[:width]), MakeUpSums.unpack(sums[width:])
        if (evidence := calibration_evidence(labels, profile, settings, leeway)) is None:
            return None
        return replace(evidence, threshold=evidence.threshold + make_up.allowance(labels, profile))


def calibration_evidence(
    sums: LabelSums, profile: ReferenceProfile, settings: DriftSettings, leeway: float = 0.0
) -> Evidence | None:
    errors = labelled_errors(sums)
    if errors is None:
        return None
    # ECauE strays from its mean no further than a plain sum of the same gaps would.
    rare = rarity(sums.labels, settings)
    variance = max(float(sums.variance.sum()), 0) / sums.labels
    of_reference = _REFERENCE_RARITY / profile.calibration_rows
    stray = math.sqrt(2 * variance * (rare / sums.labels + of_reference))
    noise = errors.ecaue_noise_floor + stray
    return Evidence(errors.ecaue, profile.ecaue + noise + settings.calibration_tolerance + leeway)
