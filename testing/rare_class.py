"""A made-up task of two classes, whose model gives the exact probabilities."""

import numpy as np
from scipy.special import expit, logit

DIMENSION = 16
_SEPARATION = 3


def rare_class(count, seed, base_rate=0.01):
    """Embeddings, probabilities and labels. The classes differ in the first coordinate alone."""
    rng = np.random.default_rng(seed)
    labels = (rng.random(count) < base_rate).astype(int)
    embeddings = rng.normal(size=(count, DIMENSION))
    embeddings[:, 0] += _SEPARATION * labels
    second = expit(_SEPARATION * (embeddings[:, 0] - _SEPARATION / 2) + logit(base_rate))
    return embeddings.astype(np.float32), np.column_stack([1 - second, second]), labels
