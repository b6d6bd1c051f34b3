"""‖B‖ = Σ |B[a, c]|, the lasso. Its dual is max |S[a, c]|."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx._utils.rounding import up

from .base import PolyhedralPenalty, Prox, block_max, block_sum, or_one_block, scalar_loop


@scalar_loop
def soft_threshold(block: Floats, size: int, n_cols: int, t: float, parameters: Floats) -> None:
    for e in range(size):
        block[e] -= min(max(block[e], -t), t)


@dataclass(frozen=True)
class L1(PolyhedralPenalty):
    """The sum of the absolute entries of each block: the lasso, with a weight per block."""

    name = "l1"
    rigorous = True
    is_entrywise = True
    has_linear_path = True
    is_separable = True

    @or_one_block
    def value(self, stack: Floats) -> Floats:
        return block_sum(np.abs(stack))

    @or_one_block
    def dual_norm(self, stack: Floats) -> Floats:
        return block_max(np.abs(stack))

    def cvxpy_form(self, cp: Any, flat: Any, shape: tuple[int, int]) -> Any:
        return cp.sum(cp.abs(flat), axis=1)

    @property
    def scalar_prox(self) -> Prox:
        return soft_threshold

    def jacobian(self, theta: Floats, subgradient: Floats, t: Floats) -> tuple[Floats, Floats]:
        return (theta != 0).astype(float), np.zeros(theta.shape)

    def gain(self, column_norms: Floats, n_cols: int) -> Floats:
        return block_max(column_norms)

    def face(self, theta: Floats, guess: Floats) -> tuple[Floats, Floats]:
        return theta, np.where(theta != 0, np.sign(theta), np.clip(guess, -1.0, 1.0))

    def span(self, subgradient: Floats, radius: Floats) -> tuple[Mask, Floats, Floats]:
        may_reach_one = ~(up(np.abs(subgradient) + radius) < 1)
        return may_reach_one, np.zeros(radius.shape), np.zeros(radius.shape)

    def vertex(self, block: Any) -> Any:
        return _signed_unit(block, int(np.argmax(np.abs(block))))

    def exact_span(self, subgradient: Any) -> tuple[Mask, Any]:
        return np.abs(subgradient) == 1, np.zeros(subgradient.shape, dtype=int)

    def decompose(self, block: Floats) -> list[Any]:
        return [_signed_unit(block, entry) for entry in np.flatnonzero(block)]


def _signed_unit(block: Any, entry: Any) -> Any:
    unit = np.zeros(block.shape, dtype=int)
    unit.flat[entry] = 1 if block.flat[entry] >= 0 else -1
    return unit
