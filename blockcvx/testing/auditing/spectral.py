"""The norm that a modelling language gives for "the 2-norm" of a matrix block."""

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.penalties import Penalty

if TYPE_CHECKING:
    from cvxpy import Expression


@dataclass(frozen=True)
class Spectral(Penalty):
    """The largest singular value of each block. Its dual is the sum of the singular values."""

    name = "spectral"
    is_semidefinite = True

    def value(self, stack: Floats) -> Floats:
        return np.linalg.svdvals(stack)[:, 0]

    def dual_norm(self, stack: Floats) -> Floats:
        return np.linalg.svdvals(stack).sum(axis=1)

    def gain(self, column_norms: Floats, n_cols: int) -> Floats:
        """The sum of k singular values is at most √k times the Frobenius norm."""
        rank = min(column_norms.shape[1], n_cols)
        return np.sqrt(rank) * np.linalg.norm(column_norms, axis=(1, 2))

    def cvxpy_form(
        self, cp: ModuleType, flat: "Expression", shape: tuple[int, int]
    ) -> "Expression":
        blocks = (cp.reshape(flat[b], shape, order="C") for b in range(flat.shape[0]))
        return cp.hstack([cp.sigma_max(block) for block in blocks])
