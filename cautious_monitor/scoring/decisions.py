"""What is to be done with each record, under an error budget."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cautious_monitor.arrays import Bools, Columnar, Floats
from cautious_monitor.scoring.risk_curve import Certificate


class Stratum(IntEnum):
    """Records of one stratum are equally likely to be labelled. The values are stored."""

    NO_BUDGET = 0
    ACCEPTED = 1
    HELD_BACK = 2
    """Above the certified threshold, but sent for review because that has been tightened."""
    DOUBTFUL = 3
    """Below the certified threshold."""


STRATA = len(Stratum)
ACTIONS = np.array([None, "accept", "review", "review"], object)


@dataclass(frozen=True)
class Decisions(Columnar):
    stratum: NDArray[np.uint8]
    max_error: Floats
    """The budget that it was decided under, or 0."""
    chance_right: Floats
    """What the record was ranked by: f(1 − g), or less while the traffic is unfamiliar."""
    unfamiliar: Bools
    """Whether the traffic was unfamiliar when it came."""
    audit: Bools
    audit_chance: Floats
    """The chance that it had of being picked for an audit."""

    @classmethod
    def by_threshold(cls, chances_right: Floats, certificate: Certificate | None) -> Self:
        """By the certified threshold alone, and with no audits."""
        count = len(chances_right)
        stratum, no = np.zeros(count, np.uint8), np.zeros(count, bool)
        if certificate is not None:
            stratum[:] = Stratum.DOUBTFUL
            stratum[chances_right >= certificate.threshold] = Stratum.ACCEPTED
        max_error = np.full(count, certificate.max_error if certificate else 0, np.float32)
        never = np.zeros(count, np.float32)
        return cls(stratum, max_error, chances_right.astype(np.float32), no, no, never)

    def made_under(self, max_error: float | None) -> Bools:
        same: Bools = self.max_error == np.float32(max_error or np.nan)
        return same

    @property
    def accepted(self) -> Bools:
        accepted: Bools = self.stratum == Stratum.ACCEPTED.value
        return accepted

    @property
    def certified(self) -> Bools:
        """Whether the certified threshold would accept it."""
        certified: Bools = self.accepted | (self.stratum == Stratum.HELD_BACK)
        return certified
