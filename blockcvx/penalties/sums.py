"""A sum of positive multiples of built-in norms.

Any such sum is ⟨w, sorted magnitudes⟩ + β‖B‖_F, with weights w that do not increase. Its prox is
that of each term in turn, with the Frobenius norm last: each keeps the signs, zeros, order and ties
on which the subgradients of those before it depend.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx._utils.rounding import up
from blockcvx._utils.text import printable

from .base import Penalty, Prox, Shape, n_entries, or_one_block, scalar_loop, sorted_magnitudes
from .dirty import Dirty, prox_dirty
from .l1 import L1, soft_threshold
from .l2 import L2, block_soft_threshold
from .linf import LInf
from .sparse_group import SparseGroup

if TYPE_CHECKING:
    from cvxpy import Expression

SUMMABLE = (L1, L2, LInf, SparseGroup, Dirty)  # and not their subclasses, which may be anything
MAX_NEWTON_STEPS = 50
IMPRECISION = 1e-12  # of a dual norm
BLOCKS_PER_REGRESSION = 1000


class Term(NamedTuple):
    factor: float
    penalty: Penalty

    @printable
    def __str__(self) -> str:
        return repr(self.penalty) if self.factor == 1 else f"{self.factor!r}*{self.penalty!r}"


@scalar_loop
def prox_sum(block: Floats, size: int, n_cols: int, t: float, parameters: Floats) -> None:
    """`parameters` are the factors on L1 and on L2, and then a factor and an α for each Dirty."""
    soft_threshold(block, size, n_cols, parameters[0] * t, parameters)
    for k in range(2, len(parameters), 2):
        prox_dirty(block, size, n_cols, parameters[k] * t, parameters[k + 1 :])
    block_soft_threshold(block, size, n_cols, parameters[1] * t, parameters)


@dataclass(frozen=True, repr=False)
class Sum(Penalty):
    """What `+` and `*` make of built-in norms."""

    terms: tuple[Term, ...]
    name = "sum"
    is_entrywise = True

    def as_terms(self) -> tuple[Sequence[Term], bool]:
        return self.terms, False

    @or_one_block
    def value(self, stack: Floats) -> Floats:
        return np.sum([factor * penalty.value(stack) for factor, penalty in self.terms], axis=0)

    @or_one_block
    def dual_norm(self, stack: Floats) -> Floats:
        l1, l2, *dirty = self.prox_parameters
        ranks = np.arange(n_entries(stack))
        weights = np.full(len(ranks), l1)
        for factor, alpha in zip(dirty[::2], dirty[1::2], strict=True):
            weights += factor * np.clip(1 - alpha * ranks, 0, alpha)
        magnitudes = sorted_magnitudes(stack)
        if not l2:
            return (magnitudes.cumsum(axis=1) / weights.cumsum()).max(axis=1)
        norms = np.zeros(len(stack))
        nonzero = magnitudes[:, 0].nonzero()[0]
        for blocks in np.array_split(nonzero, 1 + len(nonzero) // BLOCKS_PER_REGRESSION):
            largest = magnitudes[blocks, 0]
            norms[blocks] = largest * _dual_norms(
                magnitudes[blocks] / largest[:, None], weights, l2
            )
        return norms

    def cvxpy_form(self, cp: ModuleType, flat: "Expression", shape: Shape) -> "Expression":
        first, *others = (f * penalty.cvxpy_form(cp, flat, shape) for f, penalty in self.terms)
        return sum(others, start=first)

    @property
    def scalar_prox(self) -> Prox:
        return prox_sum

    @cached_property
    def prox_parameters(self) -> Floats:
        parameters = [0.0, 0.0]
        for factor, penalty in self._simple_terms():
            if isinstance(penalty, L1 | L2):
                parameters[penalty.is_euclidean] += factor
            else:  # LInf is Dirty with α = 1
                parameters += [factor, min(getattr(penalty, "l1_weight", 1.0), 1.0)]
        return np.array(parameters)

    def _simple_terms(self) -> Iterator[Term]:
        """The terms, with each sparse group as its two."""
        for factor, penalty in self.terms:
            if isinstance(penalty, SparseGroup):
                yield Term(factor * penalty.l1_ratio, L1())
                if penalty.l1_ratio < 1:
                    yield Term(factor * (1 - penalty.l1_ratio), penalty.base)
            else:
                yield Term(factor, penalty)

    def jacobian(
        self, theta: Floats, subgradient: Floats, t: Floats
    ) -> tuple[Floats, Floats] | None:
        if len(self.terms) > 1:
            return None
        factor, penalty = self.terms[0]
        return penalty.jacobian(theta, subgradient / factor, t * factor)

    def dual_norm_bounds(self, stack: Floats) -> tuple[Floats, Floats]:
        norms = self.dual_norm(stack)
        return norms * (1 - IMPRECISION), norms * (1 + IMPRECISION)

    def gain(self, column_norms: Floats, n_cols: int) -> Floats:
        """The sum is at least each term, so its dual norm is at most each term's."""
        gains = [penalty.gain(column_norms, n_cols) / factor for factor, penalty in self.terms]
        return up(np.min(gains, axis=0))

    @printable
    def __repr__(self) -> str:
        return " + ".join(map(str, self.terms))


def _dual_norms(magnitudes: Floats, weights: Floats, l2: float) -> Floats:
    """The largest ⟨m, x⟩/‖x‖ for each line m, by Dinkelbach's method.

    The best x for a trial value t is the prox of t·⟨w, sorted magnitudes⟩, an isotonic regression.
    """
    from scipy.optimize import isotonic_regression

    norms = np.zeros(len(magnitudes))
    for _ in range(MAX_NEWTON_STEPS if len(norms) else 0):
        shrunk = magnitudes - norms[:, None] * weights
        # Each line is put below the one before, so that one regression does them all.
        offsets = (np.ptp(shrunk) + 1) * np.arange(len(norms))[:, None]
        fitted = isotonic_regression((shrunk - offsets).ravel(), increasing=False).x
        x = np.maximum(fitted.reshape(shrunk.shape) + offsets, 0.0)
        values = x @ weights + l2 * np.linalg.norm(x, axis=1)
        ratios = np.einsum("ij,ij->i", magnitudes, x) / np.where(values, values, 1.0)
        if (ratios <= norms * (1 + IMPRECISION / 100)).all():
            break
        norms = np.maximum(norms, ratios)
    return norms
