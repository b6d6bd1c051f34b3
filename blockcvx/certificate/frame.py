"""The user's problem, restated exactly as ½‖T − ZΘ‖² + Σ t_i‖Θ_i‖, and its rounded copy (F1)."""

import math
from typing import Any

import numpy as np

from ..doubles import require_unrounded
from ..partition import Axis
from ..problem import Problem
from ..rounding import above, down, up
from ..validation import Floats, Indices, Mask, column_squares, is_sparse
from .structure import fingerprints, twin_classes

# Each stored column of Z and T is within γ_5 of the exact one, relative to its norm bound (F2).
DATA_ROUNDINGS = 5


class Frame:
    """Z = √s·(X − shift)/scale and T = √s·(Y − shift), with √s as a last column for an intercept.

    The intercept absorbs any shift exactly, so the shifts need not be the exact means.
    """

    def __init__(self, problem: Problem) -> None:
        require_unrounded(problem.rounding)
        self.problem, self.penalty = problem, problem.penalty
        (self.n_samples, p), s = problem.X.shape, problem.sample_weight
        shares, sparse = np.ones(self.n_samples) if s is None else s, is_sparse(problem.X)
        self.x_shift, self.y_shift = np.zeros(p), np.zeros(problem.Y.shape[1])
        if problem.fit_intercept:
            self.y_shift = shares @ problem.Y / shares.sum()
            self.x_shift = self.x_shift if sparse else shares @ problem.X / shares.sum()
        self.T = problem.Y - self.y_shift
        if s is not None:
            self.T *= np.sqrt(s)[:, None]
        self.Z = _sparse_design(problem) if sparse else _dense_design(problem, self.x_shift)
        # At least the norm of each column of Z, stored or exact (F3).
        self.norms = above(np.sqrt(column_squares(self.Z)), self.n_samples + 1 + DATA_ROUNDINGS)
        self.intercept_rows = np.arange(p, self.Z.shape[1])
        self.scale = np.ones(p) if problem.scale is None else problem.scale
        self.total_weight = float(self.n_samples) if s is None else math.fsum(s)
        self._gains: dict[int, Floats] = {}
        self._fingerprints = fingerprints(problem)

    def with_twins(self, support: Mask) -> Mask:
        """The p̄×r̄ `support`, and every penalised copy of one of its blocks."""
        prints, support = self._fingerprints, support.copy()
        ordered = np.sort(prints)
        if (ordered[1:] != ordered[:-1]).all():
            return support
        for blocks, weights in zip(support.T, self.problem.weights.T, strict=True):
            alike = np.isin(prints, prints[blocks]) & (weights > 0)
            for members in self.twins(alike, weights) if (alike & ~blocks).any() else ():
                blocks[members] = blocks[members].any()
        return support

    def twins(self, blocks: Mask, weights: Floats) -> list[Indices]:
        """Groups of `blocks` that are copies of one another (S1)."""
        return twin_classes(self.problem, self._fingerprints, blocks.nonzero()[0], weights)

    def thresholds(self, lam: float, weights: Floats) -> tuple[Floats, Floats]:
        """Bounds on t_i = λ·w_i·Σs (F4)."""
        low = down(down(down(self.total_weight) * lam) * weights)
        high = up(up(up(self.total_weight) * lam) * weights)
        return np.where(low > 0, low, 0.0), high

    def gains(self, n_cols: int) -> Floats:
        """K_i for every block of a block column with `n_cols` responses (F5)."""
        if n_cols not in self._gains:
            axis: Axis = self.problem.blocks.row_axis
            self._gains[n_cols] = axis.per_block(
                lambda stack: self.penalty.gain(stack, n_cols), self.norms[: axis.length, None]
            )
        return self._gains[n_cols]


def _dense_design(problem: Problem, shift: Floats) -> Floats:
    X, s, scale = problem.X, problem.sample_weight, problem.scale
    if not problem.fit_intercept and s is None and scale is None:
        return X
    Z = np.ones((len(X), X.shape[1] + problem.fit_intercept))
    body = Z[:, : X.shape[1]]
    np.subtract(X, shift, out=body)
    if scale is not None:
        body /= scale
    if s is not None:
        Z *= np.sqrt(s)[:, None]
    return Z


def _sparse_design(problem: Problem) -> Any:
    from scipy.sparse import csc_array, hstack

    Z = problem.X.copy()
    if problem.scale is not None:
        Z.data /= problem.scale.repeat(np.diff(Z.indptr))
    if problem.fit_intercept:
        Z = hstack([Z, csc_array(np.ones((Z.shape[0], 1)))], format="csc")
    if problem.sample_weight is not None:
        Z.data *= np.sqrt(problem.sample_weight)[Z.indices]
    return Z
