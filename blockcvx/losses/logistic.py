"""ℓ = log(1 + eᶻ) − yz, for y in {0, 1}. The mean is μ = 1/(1 + e⁻ᶻ), and R = y − μ."""

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from blockcvx._utils.arrays import Floats

from .base import Derivatives, Loss, divergence, least_mean, refuse_responses

if TYPE_CHECKING:
    from cvxpy import Expression


@dataclass(frozen=True)
class Logistic(Loss):
    """The loss of logistic regression, for responses that are 0 or 1.

    One response may also hold two labels of text, of which the later in sorted order is 1.

    Example:
        At Θ = 0 every probability is 1/2, so λ_max is |xᵀ(y − 1/2)|/d.

        >>> import blockcvx as bc
        >>> bc.Problem([[1], [-1]], [1, 0], loss=bc.Logistic()).lambda_max
        0.5
    """

    name = "logistic"
    has_classes = True

    def cvxpy_form(self, cp: ModuleType, y: Floats, z: "Expression") -> "Expression":
        return cp.logistic(cp.multiply(1 - 2 * y, z))

    def derivatives(self, y: Floats, z: Floats, damping: Floats | float = 0.0) -> Derivatives:
        sign = self.recession(y)
        margin = sign * z
        odds = np.exp(-np.abs(z))  # of the less likely class
        likelier = 1 / (1 + odds)
        return Derivatives(
            value=np.log1p(odds) - np.minimum(margin, 0.0),
            residual=sign * likelier * np.maximum(odds, margin <= 0),  # quicker than a choice
            curvature=odds * likelier * likelier,
        )

    def fenchel_gap(self, y: Floats, z: Floats, at: Derivatives, shortfall: Floats) -> Floats:
        wrong = np.abs(at.residual)  # the probability of the class that y is not
        excess = self.recession(y) * shortfall
        return divergence(wrong, -excess) + divergence(1 - wrong, excess)

    def least_curvature(self, y: Floats, residual: Floats, error: Floats) -> Floats:
        wrong = np.abs(residual)
        return least_mean(wrong, error) * least_mean(1 - wrong, error)

    def largest_curvature(self, at: Derivatives, distance: Floats) -> float:
        return 1 / 4

    def mean(self, z: Floats) -> Floats:
        return np.exp(-np.logaddexp(0.0, -z))

    def link(self, mean: Floats) -> Floats:
        return np.log(mean) - np.log1p(-mean)

    def draw(self, z: Floats, rng: np.random.Generator) -> Floats:
        return rng.binomial(1, self.mean(z)).astype(float)

    def recession(self, y: Floats) -> Floats:
        return 2 * y - 1

    def require_in_range(self, Y: Floats) -> None:
        need = (
            "the logistic loss needs 0 or 1: recode two classes so, as (y == label) does, and use "
            "the multinomial loss for more"
        )
        refuse_responses(Y, (Y != 0) & (Y != 1), need)
