"""The choices that a user makes when fitting. Light enough for `--help` to import."""

from dataclasses import dataclass
from numbers import Real
from typing import Literal, get_args

from cautious_monitor.errors import InputError

DiscriminatorName = Literal["fused", "mahalanobis", "knn", "x2"]
CalibratorName = Literal["histogram", "isotonic", "temperature"]
Ignorance = float | Literal["chance"]


@dataclass(frozen=True)
class FitSettings:
    alpha: float = 0.05
    """The share of in-distribution records that should get g > 0."""
    discriminator: DiscriminatorName = "fused"
    calibrator: CalibratorName = "histogram"
    ignorance: Ignorance = 0.5
    """What h becomes when g is 1. "chance" is one over the number of classes."""

    def __post_init__(self) -> None:
        if not (_is_share(self.alpha) and self.alpha > 0):
            raise InputError(f"alpha: is {self.alpha!r}, expected more than 0 and at most 1")
        object.__setattr__(self, "alpha", float(self.alpha))
        if self.ignorance != "chance":
            if not _is_share(self.ignorance):
                raise InputError(f"ignorance: is {self.ignorance!r}, expected 0 to 1, or chance")
            object.__setattr__(self, "ignorance", float(self.ignorance))
        for field, names in (("discriminator", DiscriminatorName), ("calibrator", CalibratorName)):
            if (name := getattr(self, field)) not in get_args(names):
                raise InputError(f"{field}: is {name!r}, expected {' or '.join(get_args(names))}")


def _is_share(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= 1
