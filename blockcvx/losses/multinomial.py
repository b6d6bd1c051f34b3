"""ℓ = log Σ eᶻ − ⟨y, z⟩, for a row y with one 1. The mean μ is the softmax of z, and R = y − μ."""

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.errors import InputError

from .base import Derivatives, Loss, divergence, least_mean, refuse_responses

if TYPE_CHECKING:
    from cvxpy import Expression


@dataclass(frozen=True)
class Multinomial(Loss):
    """The loss of multinomial regression. Θ has a column for each class, in one block column.

    Y has a column of 0 and 1 for each class, or is one column of labels, which are then sorted.
    The intercept and any unpenalised row of Θ sum to zero over the classes.

    Example:
        >>> import blockcvx as bc
        >>> problem = bc.Problem([[1], [0], [-1]], ["b", "c", "a"], loss=bc.Multinomial())
        >>> problem.response_names, problem.Y[0].tolist()
        (('a', 'b', 'c'), [0.0, 1.0, 0.0])
    """

    name = "multinomial"
    couples_responses = True
    has_classes = True

    def cvxpy_form(self, cp: ModuleType, y: Floats, z: "Expression") -> "Expression":
        observed = cp.sum(cp.multiply(y, z), axis=1, keepdims=True)
        return cp.log_sum_exp(z, axis=1, keepdims=True) - observed

    def derivatives(self, y: Floats, z: Floats, damping: Floats | float = 0.0) -> Derivatives:
        z = z - z.max(axis=1, keepdims=True)
        mean = np.exp(z)
        total = mean.sum(axis=1, keepdims=True)
        mean /= total
        return Derivatives(np.log(total) - (y * z).sum(axis=1, keepdims=True), y - mean, mean)

    def fenchel_gap(self, y: Floats, z: Floats, at: Derivatives, shortfall: Floats) -> Floats:
        return divergence(at.curvature, shortfall)

    def least_curvature(self, y: Floats, residual: Floats, error: Floats) -> Floats:
        return least_mean(y - residual, error)

    def largest_curvature(self, at: Derivatives, distance: Floats) -> float:
        return 1 / 2

    def mean(self, z: Floats) -> Floats:
        powers = np.exp(z - z.max(axis=-1, keepdims=True))
        return powers / powers.sum(axis=-1, keepdims=True)

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def draw(self, z: Floats, rng: np.random.Generator) -> Floats:
        return rng.multinomial(1, self.mean(z)).astype(float)

    def recession(self, y: Floats) -> Floats:
        return 2 * y - 1

    def require_in_range(self, Y: Floats) -> None:
        need = "the multinomial loss needs one column of labels, or a 0/1 column for each class"
        refuse_responses(Y, (Y != 0) & (Y != 1), need)
        counts = Y.sum(axis=1)
        for row in np.flatnonzero((counts != 1) & ~np.isnan(Y).all(axis=1))[:1]:
            raise InputError(
                f"Y[{row}] sums to {counts[row]:g}, but the multinomial loss needs exactly one "
                "class in each row: where there can be several, use the logistic loss",
                argument="Y",
            )
        if Y.shape[1] < 2:
            raise InputError("Y has only one class: the multinomial loss needs two", argument="Y")
