"""The part of its reference that a bundle carries, for a refit to build on."""

from dataclasses import dataclass

from cautious_monitor.records import Truth
from cautious_monitor.scoring.inferences import Inferences


@dataclass(frozen=True)
class KeptReference:
    inferences: Inferences
    """With a linear head, as it scored each row when held out."""
    truth: Truth
    """Rows marked OoD are kept too, to judge a candidate."""
    multiple_choice: bool
