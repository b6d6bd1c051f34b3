"""ℓ = e²/2 for an error e = y − z within ±δ, and δ|e| − δ²/2 beyond. R is e, clipped at ±δ."""

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx._utils.rounding import up
from blockcvx._utils.validation import as_number, require_moderate

from .base import Derivatives, Loss

if TYPE_CHECKING:
    from cvxpy import Expression


@dataclass(frozen=True)
class Huber(Loss):
    """The squared loss up to an error of `delta`, and linear beyond: for data with outliers.

    Args:
        delta: in the units of Y. A usual choice is 1.35 times the deviation of the noise.

    Example:
        The outlier pulls with no more than δ = 1, so the four others lie 1/4 below the intercept.

        >>> import blockcvx as bc
        >>> problem = bc.Problem([[0]] * 5, [2, 2, 2, 2, 99], loss=bc.Huber(), fit_intercept=True)
        >>> round(float(bc.solve(problem, lam=1).intercept), 6)
        2.25
    """

    delta: float = 1.0
    name = "huber"
    is_of_difference = True
    name_of_double = "cp.huber"

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", as_number("delta", self.delta, positive=True, exact=True))
        require_moderate("delta", self.delta)

    def cvxpy_form(self, cp: ModuleType, y: Floats, z: "Expression") -> "Expression":
        return cp.huber(y - z, self.delta) / 2

    def derivatives(self, y: Floats, z: Floats, damping: Floats | float = 0.0) -> Derivatives:
        error = y - z
        residual = error.clip(-self.delta, self.delta)
        parabola = self.delta / np.maximum(np.abs(error), self.delta)
        curvature = np.where(residual == error, 1.0, damping * parabola)
        return Derivatives(residual * (error - residual / 2), residual, curvature)

    def fenchel_gap(self, y: Floats, z: Floats, at: Derivatives, shortfall: Floats) -> Floats:
        return shortfall * (shortfall / 2 + (y - z - at.residual))

    def least_curvature(self, y: Floats, residual: Floats, error: Floats) -> Floats:
        return (up(np.abs(residual) + error) < self.delta).astype(float)

    def largest_curvature(self, at: Derivatives, distance: Floats) -> float:
        return 1.0

    def draw(self, z: Floats, rng: np.random.Generator) -> Floats:
        # The tails put some errors on each side of δ.
        return z + min(self.delta, 1.0) * rng.standard_t(3, z.shape)

    @property
    def largest_residual(self) -> float:
        return self.delta
