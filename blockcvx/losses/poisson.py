"""ℓ = eᶻ − yz + y log y − y, for y ≥ 0. The mean is μ = eᶻ, and R = y − μ."""

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from blockcvx._utils.arrays import Floats

from .base import TINY, Derivatives, Loss, divergence, least_mean, refuse_responses

if TYPE_CHECKING:
    from cvxpy import Expression


@dataclass(frozen=True)
class Poisson(Loss):
    """The loss of Poisson regression with a logarithmic link, for counts or rates.

    For unequal exposures, pass each count over its exposure, and the exposures as sample weights.

    Example:
        The mean rate is 3, and the intercept is its logarithm.

        >>> import numpy as np
        >>> import blockcvx as bc
        >>> problem = bc.Problem([[1], [2]], [2, 4], loss=bc.Poisson(), fit_intercept=True)
        >>> round(float(np.exp(bc.solve(problem, problem.lambda_max).intercept)), 6)
        3.0
    """

    name = "poisson"

    def cvxpy_form(self, cp: ModuleType, y: Floats, z: "Expression") -> "Expression":
        return cp.exp(z) - cp.multiply(y, z) + y * np.log(y + TINY) - y

    def derivatives(self, y: Floats, z: Floats, damping: Floats | float = 0.0) -> Derivatives:
        mean = np.exp(z)
        log_ratio = z - np.log(y + (y == 0))  # in these terms large counts do not cancel
        value = np.where(y > 0, y * (np.expm1(log_ratio) - log_ratio), mean)
        return Derivatives(value, y - mean, mean)

    def fenchel_gap(self, y: Floats, z: Floats, at: Derivatives, shortfall: Floats) -> Floats:
        return divergence(at.curvature, shortfall)

    def least_curvature(self, y: Floats, residual: Floats, error: Floats) -> Floats:
        return least_mean(y - residual, error)

    def largest_curvature(self, at: Derivatives, distance: Floats) -> float:
        # The curvature is the mean, and a mean m > μ diverges from μ by at least (m − μ)²/2m.
        mean = at.curvature
        return float((mean + distance + np.sqrt(distance * (distance + 2 * mean))).max())

    def mean(self, z: Floats) -> Floats:
        return np.exp(z)

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def draw(self, z: Floats, rng: np.random.Generator) -> Floats:
        return rng.poisson(self.mean(z)).astype(float)

    def recession(self, y: Floats) -> Floats:
        return np.where(y > 0, 0.0, -1.0)

    def require_in_range(self, Y: Floats) -> None:
        refuse_responses(Y, Y < 0, "the Poisson loss needs counts or rates, none negative")
