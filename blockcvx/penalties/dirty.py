"""‖B‖ = the least |C|∞ + α|E|₁ over B = C + E. Its dual is max(|S|₁, |S|∞/α).

The best C clips B at a *level*: the magnitude that has ⌊1/α⌋ others before it, or else zero.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx._utils.rounding import above, below, up
from blockcvx._utils.validation import as_number, as_real_array, require_moderate
from blockcvx.arguments.labelled import unpack
from blockcvx.arguments.labels import names_of
from blockcvx.errors import InputError

from .base import (
    TIE_TOLERANCE,
    Penalty,
    Prox,
    block_max,
    block_sum,
    descending,
    n_entries,
    or_one_block,
    scalar_loop,
    spread,
)
from .l1 import L1
from .linf import LInf


@scalar_loop
def clip_within(block: Floats, size: int, n_cols: int, t: float, parameters: Floats) -> None:
    """Clip at a level, but move no entry by more than αt, so that the moves add up to t."""
    cap = min(parameters[0], 1.0) * t
    low, high, level = 0.0, 0.0, 0.0
    for e in range(size):
        high = max(high, abs(block[e]))
    # Newton's method on a piecewise linear function that is not convex, so inside a bracket.
    for _ in range(200):
        surplus, tied = -t, 0
        for e in range(size):
            excess = abs(block[e]) - level
            surplus += min(max(excess, 0.0), cap)
            tied += (excess > 0.0) & (excess <= cap)
        if abs(surplus) <= 4e-16 * (t + tied * level):
            break
        low, high = (level, high) if surplus > 0.0 else (low, level)
        trial = level + surplus / tied if tied else low
        if not low < trial < high:
            trial = 0.5 * (low + high)
        if not low < trial < high:
            break
        level = trial
    for e in range(size):
        magnitude = abs(block[e])
        clipped = max(min(magnitude, level), magnitude - cap)
        block[e] = -clipped if block[e] < 0.0 else clipped


@dataclass(frozen=True)
class Dirty(Penalty):
    """The dirty model: a block is a shared part under `LInf` plus an individual one under `L1`.

    Args:
        l1_weight: the price α of the individual part. From 1 up the penalty is `LInf`; up to one
            over a block's number of entries it is α times `L1`.
    """

    l1_weight: float = 0.5
    name = "dirty"
    rigorous = True
    is_entrywise = True

    def __post_init__(self) -> None:
        alpha = as_number("l1_weight", self.l1_weight, positive=True, exact=True)
        object.__setattr__(self, "l1_weight", alpha)
        require_moderate("l1_weight", self.l1_weight)

    def split(self, estimate: Any, blocks: Any = None) -> tuple[Floats, Floats]:
        """The shared and the individual part of Θ. Of equally good splits, the least shared.

        Args:
            estimate: a `Solution` or a `Certificate`; or a Θ, together with its `blocks`.
        """
        scale = 1.0
        if hasattr(estimate, "problem"):
            problem, estimate = estimate.problem, estimate.theta
            blocks, scale = problem.blocks, 1.0 if problem.scale is None else problem.scale[:, None]
        if not hasattr(blocks, "per_block"):
            raise InputError(f"blocks is {blocks!r}: pass a Solution, or a Θ and its Partition")
        table = unpack(estimate)
        blocks = blocks.for_columns(names_of(table.rows), names_of(table.columns))
        theta = as_real_array("estimate", table.values)
        matrix = theta[:, None] if theta.ndim == 1 else theta
        levels = blocks.per_block(self._level, matrix * scale)
        grid = blocks.fitted_to(*matrix.shape)
        bound = levels[np.ix_(grid.row_axis.owner, grid.col_axis.owner)] / scale
        individual = np.abs(matrix) > bound * (1 + TIE_TOLERANCE)
        shared = np.where(individual, np.sign(matrix) * bound, matrix).reshape(theta.shape) + 0.0
        return shared, theta - shared

    def _level(self, stack: Floats, rank: int | None = None) -> Floats:
        rank = int(1 / self.l1_weight) if rank is None else rank
        return descending(stack)[:, rank] if rank < n_entries(stack) else np.zeros(len(stack))

    @or_one_block
    def value(self, stack: Floats) -> Floats:
        # Rounding can only pick a level that costs more, so the default `value_above` holds.
        level = self._level(stack)
        return level + self.l1_weight * block_sum(np.maximum(np.abs(stack) - spread(level), 0))

    @or_one_block
    def dual_norm(self, stack: Floats) -> Floats:
        sizes = np.abs(stack)
        return np.maximum(block_sum(sizes), block_max(sizes) / self.l1_weight)

    def cvxpy_form(self, cp: Any, flat: Any, shape: tuple[int, int]) -> Any:
        alpha, size = self.l1_weight, shape[0] * shape[1]
        if alpha >= 1:
            return LInf().cvxpy_form(cp, flat, shape)
        if alpha * size <= 1:
            return alpha * L1().cvxpy_form(cp, flat, shape)
        return alpha * cp.sum_largest(cp.abs(flat), 1 / alpha, axis=1)

    @property
    def scalar_prox(self) -> Prox:
        return clip_within

    @property
    def prox_parameters(self) -> Floats:
        return np.array([self.l1_weight])

    def jacobian(self, theta: Floats, subgradient: Floats, t: Floats) -> tuple[Floats, Floats]:
        tied = np.abs(theta) == spread(self._level(theta))
        lengths = np.sqrt(np.maximum(tied.sum(axis=(1, 2)), 1))
        return 1.0 - tied, np.sign(theta) * tied / spread(lengths)

    def gain(self, column_norms: Floats, n_cols: int) -> Floats:
        single = up(L1().gain(column_norms, n_cols) / self.l1_weight)
        return np.maximum(LInf().gain(column_norms, n_cols), single)

    def face(self, theta: Floats, guess: Floats) -> tuple[Floats, Floats]:
        """|S| is α above the level and 0 below it; the tied entries share what is left of 1."""
        alpha, exact, signs = self.l1_weight, Fraction(self.l1_weight), np.sign(theta)
        level = spread(self._level(theta, int(1 / exact)))
        tied = np.abs(np.abs(theta) - level) <= TIE_TOLERANCE * level
        higher = (np.abs(theta) > level) & ~tied
        counts, which = np.unique(higher.sum(axis=(1, 2)), return_inverse=True)
        left = spread(np.array([float(1 - int(count) * exact) for count in counts])[which])
        sides = np.where(level > 0, signs, np.sign(guess))
        shares = np.clip(sides * guess, 0, alpha) * tied
        # At a positive level all must be spent. Overshoot first: scaling down respects the cap α.
        lacking = up(up(left) - spread(below(block_sum(shares), n_entries(theta))))
        raised = np.minimum(up(shares + np.maximum(lacking, 0)), alpha)
        shares = np.where(tied & (level > 0), raised, shares)
        total = spread(block_sum(shares))
        shares = shares * np.where(total > left, left / np.where(total > 0, total, 1), 1.0)
        return np.where(tied, signs * level, theta), np.where(higher, alpha * signs, sides * shares)

    def span(self, subgradient: Floats, radius: Floats) -> tuple[Mask, Floats, Floats]:
        """Entries with 0 < |S| < α sit at the level, and the level is zero if |S|₁ < 1."""
        most = up(np.abs(subgradient) + radius)
        uncapped = most < self.l1_weight
        no_level = spread(above(block_sum(most), n_entries(most)) < 1)
        tied = uncapped & (np.abs(subgradient) > radius) & ~no_level
        return ~(tied | (uncapped & no_level)), np.sign(subgradient) * tied, np.zeros(tied.shape)
