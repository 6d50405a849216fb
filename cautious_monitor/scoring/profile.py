"""What live traffic is compared with: the reference, scored out of fold."""

from dataclasses import dataclass

from cautious_monitor.arrays import Floats


@dataclass(frozen=True)
class ReferenceProfile:
    rows: int
    """How many out-of-fold scores stand behind the p-values."""
    alpha: float
    adaptable: bool
    """Whether the adaptive g may be applied: not to `x2`."""
    ecaue: float
    """The reference's own ECauE."""
    cell_mass: Floats
    """(100,) The share of the reference in each (f, g) cell."""
    cell_accuracy: Floats
    """(100,) Its accuracy there, and 0 in an empty cell."""
    mean_direction: Floats
    """(d,) The mean of its unit-length embeddings."""
    class_mix: Floats
    """(K,) The share predicted as each class; empty where classes mean nothing."""
    main_variance_share: float
    """The share of the unit embeddings' variance that lies along their main direction."""
