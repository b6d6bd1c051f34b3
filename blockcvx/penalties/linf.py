"""‖B‖ = max |B[a, c]|, the norm of Fattahi and Sojoudi. Its dual is Σ |S[a, c]|."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx._utils.rounding import above, up

from .base import (
    TIE_TOLERANCE,
    PolyhedralPenalty,
    Prox,
    block_max,
    block_sum,
    n_entries,
    or_one_block,
    scalar_loop,
    spread,
)


@scalar_loop
def clip(block: Floats, size: int, n_cols: int, t: float, parameters: Floats) -> None:
    """Clip at the level τ with Σ (|v| − τ)₊ = t, found by Michelot's iteration."""
    total = 0.0
    for e in range(size):
        total += abs(block[e])
    level = max(total - t, 0.0) / size
    count = size
    while level > 0.0:
        total, remaining = 0.0, 0
        for e in range(size):
            is_above = abs(block[e]) > level
            total += abs(block[e]) if is_above else 0.0
            remaining += is_above
        # Waiting for the level itself to repeat can cycle under rounding.
        if remaining >= count or remaining == 0:
            break
        level, count = (total - t) / remaining, remaining
    for e in range(size):
        block[e] = min(max(block[e], -level), level)


@dataclass(frozen=True)
class LInf(PolyhedralPenalty):
    """The largest absolute entry of each block: the ℓ1/ℓ∞ penalty."""

    name = "linf"
    rigorous = True
    is_entrywise = True
    has_linear_path = True

    @or_one_block
    def value(self, stack: Floats) -> Floats:
        return block_max(np.abs(stack))

    @or_one_block
    def dual_norm(self, stack: Floats) -> Floats:
        return block_sum(np.abs(stack))

    def cvxpy_form(self, cp: Any, flat: Any, shape: tuple[int, int]) -> Any:
        return cp.max(cp.abs(flat), axis=1)

    @property
    def scalar_prox(self) -> Prox:
        return clip

    def jacobian(self, theta: Floats, subgradient: Floats, t: Floats) -> tuple[Floats, Floats]:
        tied = np.abs(theta) == spread(self.value(theta))
        return 1.0 - tied, np.sign(theta) * tied / spread(np.sqrt(tied.sum(axis=(1, 2))))

    def gain(self, column_norms: Floats, n_cols: int) -> Floats:
        return up(above(block_sum(column_norms), n_entries(column_norms)) * up(np.sqrt(n_cols)))

    def face(self, theta: Floats, guess: Floats) -> tuple[Floats, Floats]:
        level, signs = spread(self.value(theta)), np.sign(theta)
        tied = np.abs(theta) >= level * (1 - TIE_TOLERANCE)
        shares = np.where(tied, np.maximum(signs * guess, 0.0), 0.0)
        shares = np.where(spread(block_sum(shares)) > 0, shares, tied)
        return np.where(tied, signs * level, theta), signs * shares / spread(block_sum(shares))

    def span(self, subgradient: Floats, radius: Floats) -> tuple[Mask, Floats, Floats]:
        tied = np.abs(subgradient) > radius
        return ~tied, np.sign(subgradient) * tied, np.zeros(tied.shape)

    def vertex(self, block: Any) -> Any:
        return np.where(block >= 0, 1, -1)

    def exact_span(self, subgradient: Any) -> tuple[Mask, Any]:
        return subgradient == 0, self.vertex(subgradient) * (subgradient != 0)

    def decompose(self, block: Floats) -> list[Any]:
        level = np.abs(block).max()
        tied = np.abs(block) >= level * (1 - TIE_TOLERANCE)
        steps = [level * (1 - TIE_TOLERANCE), *np.unique(block[~tied])]
        return [np.where(block >= step, 1, -1) for step in steps]
