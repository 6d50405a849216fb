"""The `calibration` drift test: labelled ECauE above the reference's own."""

import math

from cautious_monitor.config import DriftSettings
from cautious_monitor.drift.verdict import Evidence
from cautious_monitor.scoring.profile import ReferenceProfile
from cautious_monitor.windows.estimates import labelled_errors
from cautious_monitor.windows.sums import LabelSums

# f keeps the sampling error of its reference, however many labels arrive. That error is drawn only
# once, so one chance in twenty is allowed for, and the tolerance covers the rest.
_REFERENCE_RARITY = math.log(20)


def calibration_evidence(
    sums: LabelSums, profile: ReferenceProfile, settings: DriftSettings
) -> Evidence | None:
    errors = labelled_errors(sums)
    if errors is None or sums.labels < settings.calibration_min_labels:
        return None
    # ECauE strays from its mean no further than a plain sum of the same gaps would.
    rarity = math.log(max(settings.run_length / sums.labels, math.e))
    variance = max(float(sums.variance.sum()), 0) / sums.labels
    stray = math.sqrt(2 * variance * (rarity / sums.labels + _REFERENCE_RARITY / profile.rows))
    noise = errors.ecaue_noise_floor + stray
    return Evidence(errors.ecaue, profile.ecaue + noise + settings.calibration_tolerance)
