"""A built-in norm on B ≥ 0, and infinite elsewhere. Its dual is the base's, of max(S, 0).

This is a gauge, not a norm. The gap and the checker need no symmetry, as `gain` covers both signs.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx.errors import InputError

from .base import Penalty, Prox, block_max, or_one_block, scalar_loop, spread
from .dirty import Dirty
from .l1 import L1
from .l2 import L2
from .linf import LInf
from .sparse_group import SparseGroup


@cache
def of_positive_part(prox: Prox) -> Prox:
    @scalar_loop
    def clamped(block: Floats, size: int, n_cols: int, t: float, parameters: Floats) -> None:
        for e in range(size):
            block[e] = max(block[e], 0.0)
        prox(block, size, n_cols, t, parameters)

    return clamped


@dataclass(frozen=True)
class Nonnegative(Penalty):
    """A built-in `base` penalty with the constraint Θ ≥ 0. λ and all weights must be positive."""

    base: Penalty = field(default_factory=LInf)
    name = "nonnegative"
    rigorous = True
    is_entrywise = True
    constrains = True
    is_nonnegative = True

    def __post_init__(self) -> None:
        # The formulas hold only for a norm that ignores the signs of the entries.
        if type(self.base) not in (LInf, L2, L1, SparseGroup, Dirty):
            raise InputError(
                f"base is {self.base!r}: Nonnegative takes LInf(), L2(), L1(), SparseGroup() or "
                "Dirty(). For another penalty, add the constraint to a model with block_norm"
            )

    def nearest_feasible(self, theta: Floats) -> Floats:
        return np.maximum(theta, 0.0)

    @or_one_block
    def value(self, stack: Floats) -> Floats:
        return np.where(block_max(stack < 0), np.inf, self.base.value(stack))

    @or_one_block
    def dual_norm(self, stack: Floats) -> Floats:
        return self.base.dual_norm(np.maximum(stack, 0.0))

    def cvxpy_form(self, cp: Any, flat: Any, shape: tuple[int, int]) -> Any:
        return self.base.cvxpy_form(cp, flat, shape) + cp.transforms.indicator([flat >= 0])

    @property
    def scalar_prox(self) -> Prox:
        return of_positive_part(self.base.scalar_prox)

    @property
    def prox_parameters(self) -> Floats:
        return self.base.prox_parameters

    def jacobian(self, theta: Floats, subgradient: Floats, t: Floats) -> tuple[Floats, Floats]:
        parts: Any = self.base.jacobian(theta, np.maximum(subgradient, 0.0), t)
        return parts[0] * (theta > 0), parts[1]

    def value_above(self, stack: Floats) -> Floats:
        return np.where(block_max(stack < 0), np.inf, self.base.value_above(stack))

    def dual_norm_bounds(self, stack: Floats) -> tuple[Floats, Floats]:
        return self.base.dual_norm_bounds(np.maximum(stack, 0.0))

    def gain(self, column_norms: Floats, n_cols: int) -> Floats:
        return self.base.gain(column_norms, n_cols)

    def face(self, theta: Floats, guess: Floats) -> tuple[Floats, Floats]:
        """The base's subgradient, or anything negative where the constraint holds Θ at zero."""
        feasible = np.where(spread(block_max(theta) > 0), np.maximum(theta, 0.0), -theta)
        parts: Any = self.base.face(feasible, np.maximum(guess, 0.0))
        return parts[0], np.where((parts[0] == 0) & (guess < 0), guess, parts[1])

    def span(self, subgradient: Floats, radius: Floats) -> tuple[Mask, Floats, Floats]:
        """max(S, 0) is a subgradient of the base, and Θ is zero where S is negative."""
        free, direction, error = self.base.span(np.maximum(subgradient, 0.0), radius)
        live = ~(subgradient < -radius)
        return free & live, direction * live, np.where(live, error, 0.0)
