"""ℓ = (y − z)²/2, the loss of least squares."""

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from blockcvx._utils.arrays import Floats

from .base import Derivatives, Loss

if TYPE_CHECKING:
    from cvxpy import Expression


@dataclass(frozen=True)
class Squared(Loss):
    """Half the squared error, and the default.

    Example:
        >>> import blockcvx as bc
        >>> bc.Problem([[1], [1]], [1, 3], loss=bc.Squared()).objective([0], lam=1)  # (1 + 9)/4
        2.5
    """

    name = "squared"
    is_of_difference = True
    is_quadratic = True

    def cvxpy_form(self, cp: ModuleType, y: Floats, z: "Expression") -> "Expression":
        return cp.square(y - z) / 2

    def derivatives(self, y: Floats, z: Floats, damping: Floats | float = 0.0) -> Derivatives:
        residual = y - z
        return Derivatives(residual * residual / 2, residual, np.ones_like(residual))

    def fenchel_gap(self, y: Floats, z: Floats, at: Derivatives, shortfall: Floats) -> Floats:
        return shortfall * shortfall / 2

    def least_curvature(self, y: Floats, residual: Floats, error: Floats) -> Floats:
        return np.ones(y.shape)

    def largest_curvature(self, at: Derivatives, distance: Floats) -> float:
        return 1.0


def half_squares(residual: Floats) -> float:
    """½‖R‖², the squared loss summed over the samples."""
    return 0.5 * float(np.vdot(residual, residual))
