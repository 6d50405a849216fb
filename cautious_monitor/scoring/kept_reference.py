"""The part of its reference that a bundle carries, for a refit to build on."""

from dataclasses import dataclass

from cautious_monitor.records import Truth
from cautious_monitor.scoring.inferences import Inferences


@dataclass(frozen=True)
class KeptReference:
    inferences: Inferences
    """With a linear head, the model outputs are its out-of-fold predictions."""
    truth: Truth
    """Includes rows marked OoD, on which a refit checks that its candidate still detects them."""
    multiple_choice: bool
