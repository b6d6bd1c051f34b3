"""The user's problem, restated exactly as ½‖T − ZΘ‖² + Σ t_i‖Θ_i‖, and its rounded copy (F1)."""

import math
from typing import Any

import numpy as np

from blockcvx._utils.arrays import Floats, column_squares, is_sparse
from blockcvx._utils.rounding import UNIT_ROUNDOFF, above, down, up
from blockcvx.arguments.doubles import require_unrounded
from blockcvx.core.partition import Axis
from blockcvx.core.problem import Problem

from .deviations import enclose_scale
from .duplicates import Duplicates
from .structure import stated_X

DATA_ROUNDINGS = 5  # in an entry of Z or T, apart from the error of its scale factor (F2)


class Frame:
    """Z = √s·(X − shift)/scale and T = √s·(Y − shift), with √s as a last column for an intercept.

    The intercept absorbs any shift exactly, so the shifts need not be the exact means.

    Attributes:
        scale: the rounded scale factors. The exact Z has the true standard deviations.
        roundings: each stored column of Z and T is within γ of this many roundings of the exact
            one, relative to its norm bound. So is each scale factor.
    """

    def __init__(self, problem: Problem) -> None:
        problem.require_samples()
        require_unrounded(problem.rounding)
        self.problem, self.penalty = problem, problem.penalty
        (self.n_samples, p), s = problem.X.shape, problem.sample_weight
        X, self.scale, self.roundings = stated_X(problem), np.ones(p), DATA_ROUNDINGS
        if problem.scale is not None:
            self.scale, error = enclose_scale(X, s, problem.scale)
            self.roundings += math.ceil(error / UNIT_ROUNDOFF)
        shares, sparse = np.ones(self.n_samples) if s is None else s, is_sparse(problem.X)
        self.x_shift, self.y_shift = np.zeros(p), np.zeros(problem.Y.shape[1])
        if problem.fit_intercept:
            self.y_shift = shares @ problem.Y / shares.sum()
            self.x_shift = self.x_shift if sparse else shares @ X / shares.sum()
        self.T = problem.Y - self.y_shift
        if s is not None:
            self.T *= np.sqrt(s)[:, None]
        self.Z = self._sparse_design(X) if sparse else self._dense_design(X)
        # At least the norm of each column of Z, stored or exact (F3).
        self.norms = above(np.sqrt(column_squares(self.Z)), self.n_samples + 1 + self.roundings)
        self.intercept_rows = np.arange(p, self.Z.shape[1])
        self.total_weight = float(self.n_samples) if s is None else math.fsum(s)
        self._gains: dict[int, Floats] = {}
        self.duplicates = Duplicates(problem, self.Z, self.norms, self.roundings)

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

    def _dense_design(self, X: Floats) -> Floats:
        problem, s = self.problem, self.problem.sample_weight
        if not problem.fit_intercept and s is None and not problem.standardize:
            return X
        Z = np.ones((len(X), X.shape[1] + problem.fit_intercept))
        body = Z[:, : X.shape[1]]
        np.subtract(X, self.x_shift, out=body)
        if problem.standardize:
            body /= self.scale
        if s is not None:
            Z *= np.sqrt(s)[:, None]
        return Z

    def _sparse_design(self, X: Any) -> Any:
        from scipy.sparse import csc_array, hstack

        Z = X.copy()
        Z.data /= self.scale.repeat(np.diff(Z.indptr))
        if self.problem.fit_intercept:
            Z = hstack([Z, csc_array(np.ones((Z.shape[0], 1)))], format="csc")
        if self.problem.sample_weight is not None:
            Z.data *= np.sqrt(self.problem.sample_weight)[Z.indices]
        return Z
