"""Embeddings at unit length."""

import numpy as np

from cautious_monitor.arrays import Floats


def unit_length(embeddings: Floats) -> Floats:
    """(n, d) float32 rows scaled to length 1. A row of zeros stays zero."""
    rows = np.asarray(embeddings, dtype=np.float32)
    with np.errstate(over="ignore", under="ignore"):
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    extreme = ~((lengths > 1e-15) & (lengths < 1e15))  # their squares leave float32's range
    units: Floats = rows / np.where(extreme, np.float32(1), lengths)[:, None]
    if extreme.any():
        wide = rows[extreme].astype(np.float64)
        units[extreme] = wide / np.maximum(np.linalg.norm(wide, axis=1, keepdims=True), 1e-300)
    return units
