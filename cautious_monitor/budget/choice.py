"""A budget that a person sets while the model serves."""

from dataclasses import dataclass
from typing import TypedDict

from cautious_monitor.errors import InputError
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.settings import checked_budget


class StoredChoice(TypedDict):
    max_error: float
    in_place_of: float | None


@dataclass(frozen=True)
class Choice:
    """It outlasts restarts and refits, and ends with a bundle fitted with another budget."""

    max_error: float
    in_place_of: float | None
    """The bundle's own budget at the time."""

    def stored(self) -> StoredChoice:
        return {"max_error": self.max_error, "in_place_of": self.in_place_of}

    @classmethod
    def from_stored(cls, stored: StoredChoice) -> "Choice":
        return cls(stored["max_error"], stored["in_place_of"])


def certifiable_budget(max_error: object, bundle: Bundle) -> float:
    """Raises InputError unless the bundle's reference certifies it."""
    checked = checked_budget(max_error)
    if not bundle.profile.calibrated:
        raise InputError(
            "max_error: the bundle is drift-only, and a budget is certified on labels; send some, "
            "and refit"
        )
    if bundle.risk_curve is None:
        raise InputError(
            "max_error: the bundle is from release 1.0, and lacks what a budget is certified on; "
            "run fit on its reference again"
        )
    bundle.risk_curve.check(checked)
    return checked
