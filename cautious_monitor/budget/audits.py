"""Divides the audits that the user allows between the records that matter most, and the rest."""

import numpy as np

from cautious_monitor.arrays import Bools
from cautious_monitor.scoring.risk_curve import Certificate

# Aiming below the cap keeps it from biting, which would make the chances uneven.
_AIMED_AT = 0.92
# Doubtful records get a part, so that figures of the whole traffic can be made from audits alone.
_DOUBTFUL_PART = 0.2
MAX_UNUSED_AUDITS = 20


def audit_chances(certificate: Certificate, audit_rate: float) -> tuple[float, float]:
    """For a record that passes the certified threshold, and for one that does not.

    They do not follow the threshold: audits of what is held back are what lets it relax again.
    """
    rate, certified = _AIMED_AT * audit_rate, certificate.automated
    doubtful = min(1 - certified, _DOUBTFUL_PART)
    if not 0 < certified < 1:
        return rate, rate
    return min(rate * (1 - doubtful) / certified, 1), rate * doubtful / (1 - certified)


def unused_after(unused_audits: float, audit_rate: float, audited: Bools) -> float:
    """How many more audits the rate allows, once these records are counted."""
    allowed = unused_audits + audit_rate * len(audited)
    return min(allowed - int(np.count_nonzero(audited)), MAX_UNUSED_AUDITS)
