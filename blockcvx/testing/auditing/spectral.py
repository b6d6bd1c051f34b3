"""The norm that a modelling language gives for "the 2-norm" of a matrix block."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.penalties import Penalty


@dataclass(frozen=True)
class Spectral(Penalty):
    """The largest singular value of each block. Its dual is the sum of the singular values."""

    name = "spectral"
    is_semidefinite = True

    def value(self, stack: Floats) -> Any:
        return np.linalg.svd(stack, compute_uv=False)[:, 0]

    def dual_norm(self, stack: Floats) -> Floats:
        return np.linalg.svd(stack, compute_uv=False).sum(axis=1)

    def gain(self, column_norms: Floats, n_cols: int) -> Floats:
        """The sum of k singular values is at most √k times the Frobenius norm."""
        rank = min(column_norms.shape[1], n_cols)
        return np.sqrt(rank) * np.linalg.norm(column_norms, axis=(1, 2))

    def cvxpy_form(self, cp: Any, flat: Any, shape: tuple[int, int]) -> Any:
        blocks = (cp.reshape(flat[b], shape, order="C") for b in range(flat.shape[0]))
        return cp.hstack([cp.sigma_max(block) for block in blocks])
