"""A user's own prox and dual norm, behind the interfaces that the solver calls."""

import math
from collections.abc import Callable

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.errors import InputError

from .base import Prox

# A result this small beside its input is zero seen through rounding, as in v − projection(v).
NEGLIGIBLE = 1e-13
BAD_PROX = "prox must return the new block: an array of finite numbers, shaped like its input"
MAX_NEWTON_STEPS = 100

# The user's functions of one block: prox(block, t) and dual_norm(block).
BlockProx = Callable[[Floats, float], Floats]
BlockDualNorm = Callable[[Floats], float]
# dual_norms(stack, unit), where `unit` is the penalty of a typical block of Frobenius norm one.
DualNorms = Callable[[Floats, float], Floats]


class Supplied:
    """A `Prox` made of a user's `prox(block, t)`.

    Attributes:
        dual_norms: from the user's `dual_norm(block)`, or else from the prox. The fast solver
            replaces it with a compiled version where it can.
        compiled: the fast solver's version of the prox, kept in memory only.
        is_native: whether both run without Python; None until the fast solver has tried.
    """

    def __init__(self, prox: BlockProx | None, dual_norm: BlockDualNorm | None) -> None:
        self.prox = prox
        self.dual_norm = dual_norm
        self.dual_norms = dual_norms_by_prox(self) if dual_norm is None else for_each(dual_norm)
        self.compiled: Prox | None = None
        self.is_native: bool | None = None

    def __call__(self, block: Floats, size: int, n_cols: int, t: float, parameters: Floats) -> None:
        assert self.prox is not None
        point = block[:size]
        if not (squares := point @ point):
            return
        result = self.prox(point.reshape(-1, n_cols).copy(), t)
        if np.shape(result) != (size // n_cols, n_cols):
            raise InputError(f"{BAD_PROX}, but for a {size // n_cols}×{n_cols} block: {result!r}")
        point[:] = np.ravel(result)
        if not (kept := point @ point) < math.inf:
            raise InputError(BAD_PROX)
        if kept <= NEGLIGIBLE**2 * squares:
            point[:] = 0.0


def for_each(dual_norm: BlockDualNorm) -> DualNorms:
    """Apply `dual_norm` to each non-zero block of a stack."""

    def dual_norms(stack: Floats, unit: float) -> Floats:
        norms = np.zeros(len(stack))
        for b in range(len(stack)):
            if stack[b].any():
                norms[b] = dual_norm(stack[b])
        return norms

    return dual_norms


def dual_norms_by_prox(prox: Prox) -> DualNorms:
    """The dual norm of S is the least t with prox(S, t) = 0.

    ‖prox(S, t)‖_F is convex in t, so Newton's method converges to its root from below.
    """

    def dual_norms(stack: Floats, unit: float) -> Floats:
        norms = np.zeros(len(stack))
        size = stack.shape[1] * stack.shape[2]
        for b in range(len(stack)):
            point = stack[b].ravel()
            t = 0.5 * math.sqrt(point @ point) / unit
            is_below = False
            for _ in range(MAX_NEWTON_STEPS if t > 0 else 0):
                x = point.copy()
                prox(x, size, stack.shape[2], t, norms)  # it reads no parameters
                squares = x @ x
                if squares == 0 and is_below:
                    break
                is_below = squares > 0
                t *= 1 + squares / ((point - x) @ x) if is_below else 0.25
            norms[b] = t
        return norms

    return dual_norms
