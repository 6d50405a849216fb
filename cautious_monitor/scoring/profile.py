"""What live traffic is compared with: the reference, scored out of fold."""

from dataclasses import dataclass

from cautious_monitor.arrays import Floats


@dataclass(frozen=True)
class ReferenceProfile:
    rows: int
    """The number of held-out scores in the p-values' null distribution."""
    alpha: float
    adaptable: bool
    """Whether the adaptive g may be applied, which needs empirical p-values."""
    ecaue: float
    """The reference's own ECauE."""
    cell_mass: Floats
    """(100,) The share of the reference in each (f, g) cell."""
    cell_accuracy: Floats
    """(100,) Its accuracy there, and 0 in an empty cell."""
    mean_direction: Floats
    """(d,) The mean of its unit-length embeddings."""
    class_mix: Floats
    """(K,) The share predicted as each class. Empty without a fixed set of classes."""
    main_variance_share: float
    """The share of the unit embeddings' variance that lies along their main direction."""
