"""Fixed designs with unit columns and twice as many columns as rows, for the group lasso."""

from functools import lru_cache

import numpy as np
from scipy.linalg import hadamard

from blockcvx._utils.arrays import Floats, read_only
from blockcvx.core.partition import Partition

DESIGNS = {"hadamard": "spikes and Hadamard", "gaussian": "Gaussian"}


@lru_cache(maxsize=2)
def dictionary(design: str, n_samples: int) -> Floats:
    """[I, H/√d], which has μ = 1/√d and ‖X‖₂² = 2, or always the same Gaussian draw."""
    if design == "hadamard":
        X = np.hstack([np.eye(n_samples), hadamard(n_samples)])
    else:
        X = np.random.default_rng(0).standard_normal((n_samples, 2 * n_samples))
    return read_only(X / np.linalg.norm(X, axis=0))


def groups_of(X: Floats, size: int) -> Partition:
    """The columns of X in consecutive groups of that size."""
    return Partition([size] * (X.shape[1] // size))
