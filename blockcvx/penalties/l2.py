"""‖B‖ = √Σ B[a, c]², the Frobenius norm of the group lasso. It is its own dual."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from blockcvx._utils.arrays import Floats, Mask

from .base import Penalty, Prox, block_dot, block_max, or_one_block, scalar_loop, spread


@scalar_loop
def shorten(block: Floats, size: int, n_cols: int, t: float, parameters: Floats) -> None:
    squares = 0.0
    for e in range(size):
        squares += block[e] * block[e]
    factor = 1.0 - t / np.sqrt(squares) if squares > t * t else 0.0
    for e in range(size):
        block[e] *= factor


@dataclass(frozen=True)
class L2(Penalty):
    """The Frobenius norm of each block: the group lasso, or ℓ1/ℓ2, penalty."""

    name = "l2"
    rigorous = True
    is_entrywise = True
    is_euclidean = True

    @or_one_block
    def value(self, stack: Floats) -> Floats:
        return np.sqrt(block_dot(stack, stack))

    @or_one_block
    def dual_norm(self, stack: Floats) -> Floats:
        return self.value(stack)

    def cvxpy_form(self, cp: Any, flat: Any, shape: tuple[int, int]) -> Any:
        return cp.norm(flat, 2, axis=1)

    @property
    def scalar_prox(self) -> Prox:
        return shorten

    def jacobian(self, theta: Floats, subgradient: Floats, t: Floats) -> tuple[Floats, Floats]:
        length = spread(self.value(theta))
        across = np.broadcast_to(length / (length + t), theta.shape)
        return across, theta * (np.sqrt(t / (length + t)) / length)

    def gain(self, column_norms: Floats, n_cols: int) -> Floats:
        return self.value_above(column_norms)

    def face(self, theta: Floats, guess: Floats) -> tuple[Floats, Floats]:
        # Scaling by a power of two keeps the squares clear of underflow and overflow.
        scaled = np.ldexp(theta, -spread(np.frexp(block_max(np.abs(theta)))[1]))
        return theta, scaled / spread(self.value(scaled))

    def span(self, subgradient: Floats, radius: Floats) -> tuple[Mask, Floats, Floats]:
        return np.zeros(subgradient.shape, bool), subgradient, radius
