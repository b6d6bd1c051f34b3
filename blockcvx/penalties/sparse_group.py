"""‖B‖ = (1 − α)‖B‖_base + α|B|₁. Its dual is the least t with ‖soft(S, αt)‖_* ≤ (1 − α)t."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx._utils.rounding import above, down, gamma, up
from blockcvx._utils.validation import as_number
from blockcvx.errors import InputError

from .base import Penalty, Prox, descending, n_entries, or_one_block, scalar_loop, spread
from .l1 import L1, soft_threshold
from .l2 import L2, shorten
from .linf import LInf, clip


@scalar_loop
def soft_shorten(block: Floats, size: int, n_cols: int, t: float, parameters: Floats) -> None:
    soft_threshold(block, size, n_cols, parameters[0] * t, parameters)
    shorten(block, size, n_cols, (1.0 - parameters[0]) * t, parameters)


@scalar_loop
def soft_clip(block: Floats, size: int, n_cols: int, t: float, parameters: Floats) -> None:
    soft_threshold(block, size, n_cols, parameters[0] * t, parameters)
    clip(block, size, n_cols, (1.0 - parameters[0]) * t, parameters)


@dataclass(frozen=True)
class SparseGroup(Penalty):
    """(1 − l1_ratio)·base + l1_ratio·L1: few blocks, and few entries inside each.

    Args:
        l1_ratio: from 0, which is the base, to 1, which is the lasso.
        base: `L2()` or `LInf()`.
    """

    l1_ratio: float = 0.5
    base: Penalty = field(default_factory=L2)
    name = "sparse-group"
    rigorous = True
    is_entrywise = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "l1_ratio", as_number("l1_ratio", self.l1_ratio, exact=True))
        if self.l1_ratio > 1:
            raise InputError(f"l1_ratio is {self.l1_ratio}: pass a number from 0 to 1")
        if type(self.base) not in (L2, LInf):
            raise InputError(f"base is {self.base!r}: a sparse group takes L2() or LInf()")

    @property
    def _pure(self) -> Penalty | None:
        """The one term that is left at either end of the range of `l1_ratio`."""
        return self.base if self.l1_ratio == 0 else L1() if self.l1_ratio == 1 else None

    @or_one_block
    def value(self, stack: Floats) -> Floats:
        return (1 - self.l1_ratio) * self.base.value(stack) + self.l1_ratio * L1().value(stack)

    @or_one_block
    def dual_norm(self, stack: Floats) -> Floats:
        if self._pure:
            return self._pure.dual_norm(stack)
        sizes, alpha = descending(stack), self.l1_ratio
        counts = np.arange(1, sizes.shape[1] + 1)
        if isinstance(self.base, LInf):
            return (sizes.cumsum(axis=1) / (1 - alpha + alpha * counts)).max(axis=1)
        return _root_for_l2(sizes, counts, alpha)

    def cvxpy_form(self, cp: Any, flat: Any, shape: tuple[int, int]) -> Any:
        if self._pure:
            return self._pure.cvxpy_form(cp, flat, shape)
        grouped, single = (term.cvxpy_form(cp, flat, shape) for term in (self.base, L1()))
        return (1 - self.l1_ratio) * grouped + self.l1_ratio * single

    @property
    def scalar_prox(self) -> Prox | None:
        if self._pure:
            return self._pure.scalar_prox
        return soft_clip if isinstance(self.base, LInf) else soft_shorten

    @property
    def prox_parameters(self) -> Floats:
        return np.array([self.l1_ratio])

    def jacobian(self, theta: Floats, subgradient: Floats, t: Floats) -> Any:
        if self._pure:
            return self._pure.jacobian(theta, subgradient, t)
        parts: Any = self.base.jacobian(theta, subgradient, (1 - self.l1_ratio) * t)
        return parts[0] * (theta != 0), parts[1]

    def value_above(self, stack: Floats) -> Floats:
        return above(self.value(stack), n_entries(stack) + 6)

    def dual_norm_bounds(self, stack: Floats) -> tuple[Floats, Floats]:
        """For any c ≥ 0 the dual norm lies between c/α and ‖soft(S, c)‖_*/(1 − α)."""
        if self._pure:
            return self._pure.dual_norm_bounds(stack)
        alpha, slack = self.l1_ratio, gamma(4 * n_entries(stack) + 32)
        # Any cuts give true bounds; these, on either side of the root, give tight ones.
        cut = np.nan_to_num(alpha * self.dual_norm(stack))
        low, high, sizes = cut * (1 - slack), cut * (1 + slack), np.abs(stack)
        rest_low = self.base.dual_norm_bounds(np.maximum(down(sizes - spread(low)), 0))[0]
        rest_high = self.base.dual_norm_bounds(np.maximum(up(sizes - spread(high)), 0))[1]
        lower = np.minimum(down(low / alpha), down(rest_low / up(1 - alpha)))
        upper = np.maximum(up(high / alpha), up(rest_high / down(1 - alpha)))
        return np.maximum(lower, 0.0), upper

    def gain(self, column_norms: Floats, n_cols: int) -> Floats:
        return (self._pure or self.base).gain(column_norms, n_cols)

    def face(self, theta: Floats, guess: Floats) -> Any:
        if self._pure:
            return self._pure.face(theta, guess)
        alpha = self.l1_ratio
        single = np.where(theta != 0, alpha * np.sign(theta), np.clip(guess, -alpha, alpha))
        # Either base leaves room for three more roundings, and the two terms never cancel.
        parts: Any = self.base.face(theta, guess - single)
        return parts[0], (1 - alpha) * parts[1] + single

    def span(self, subgradient: Floats, radius: Floats) -> tuple[Mask, Floats, Floats]:
        """At a non-zero Θ, soft(S, α) is a positive multiple of a subgradient of the base."""
        if self._pure:
            return self._pure.span(subgradient, radius)
        alpha = self.l1_ratio
        soft = subgradient - np.clip(subgradient, -alpha, alpha)
        free, direction, error = self.base.span(soft, above(radius + gamma(1) * np.abs(soft), 2))
        live = ~(up(np.abs(subgradient) + radius) < alpha)
        return free & live, direction * live, np.where(live, error, 0.0)


def _root_for_l2(sizes: Floats, counts: Any, alpha: float) -> Floats:
    """Solve Σ (size − αt)₊² = (1 − α)²t², a quadratic once it is known which terms count."""
    # Measuring down from the largest entry avoids cancellation when α is near 1.
    drops = sizes[:, :1] - sizes
    first, second = drops.cumsum(axis=1), (drops * drops).cumsum(axis=1)
    beyond = second + drops * (counts * drops - 2 * first)
    counted = alpha**2 * beyond <= ((1 - alpha) * sizes) ** 2
    k = np.maximum(counted.sum(axis=1), 1)
    last, kept = (np.arange(len(k)), k - 1), sizes * counted
    total, squares = kept.sum(axis=1), np.einsum("ij,ij->i", kept, kept)
    scatter = k * second[last] - first[last] ** 2
    root = np.sqrt(np.maximum((1 - alpha) ** 2 * squares - alpha**2 * scatter, 0))
    return squares / np.where(total != 0, alpha * total + root, 1.0)
