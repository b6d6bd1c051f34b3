"""The intercept and the unpenalised columns of one block column."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, as_dense, is_sparse
from blockcvx.core.least_squares import LeastSquares, require_densifiable
from blockcvx.core.preprocessing import Design, preprocess

from .design import GeneralisedDesign

UNOBSERVED = 1e-13  # a direction with a smaller share of its squares in a response is absent there


class Unpenalised:
    """Their part of the linear predictor is Q·A, for an orthonormal Q and u×r *coordinates* A.

    Args:
        rows: the unpenalised rows of Θ.
        is_shift_invariant: whether adding one number to all responses of a row changes nothing.

    Attributes:
        basis: the design with Q for X. Each task has its own, padded with columns of zeros.
        size: u.
    """

    def __init__(self, design: GeneralisedDesign, rows: Indices, is_shift_invariant: bool) -> None:
        require_densifiable(design, len(rows))
        self.rows = rows
        self._design = design
        self._is_shift_invariant = is_shift_invariant
        self._X = as_dense(design.X[:, rows]) if len(rows) else np.empty((len(design.Y), 0))
        shares = design.shares.mean(axis=1)
        Q = np.zeros((len(shares), design.has_intercept + len(rows)))
        self.size = int(design.has_intercept)
        for c, task in enumerate(design.task_rows()):
            if design.has_intercept:
                Q[task, 0] = 1 / np.sqrt(shares[task].sum())
            if len(rows):
                own = self._least_squares_design(task, shares[task], c, Q[task, :0])
                spanned = LeastSquares(own, np.arange(len(rows)), names=rows).basis
                last = design.has_intercept + spanned.shape[1]
                counted = shares[task] > 0  # a row may have responses in other block columns only
                roots = np.sqrt(shares[task][counted, None])
                Q[task][counted, design.has_intercept : last] = spanned / roots
                self.size = max(self.size, last)
        self.basis = design.with_X(Q[:, : self.size])

    def _least_squares_design(self, task: slice, shares: Floats, c: int, targets: Floats) -> Design:
        """Least squares of `targets` on the unpenalised columns, for the rows of response c."""
        design = self._design
        assert design.precision is not None
        own = preprocess(
            self._X[task],
            targets if targets.shape[1] else np.zeros((len(shares), 1)),
            fit_intercept=design.has_intercept,
            standardize=False,
            sample_weight=shares,
            precision=design.precision[self.rows],
        )
        if own.x_mean is None:
            return own
        # The offset that the user's column had decides how many digits it has.
        shift = design.x_shift[self.rows, c % design.x_shift.shape[1]]
        return replace(own, x_mean=own.x_mean + shift)

    @cached_property
    def null_projectors(self) -> Floats:
        """Onto the coordinates that change no loss: one a response, or one for all if coupled."""
        design = self._design
        r = design.n_responses
        shares = np.broadcast_to(design.shares, design.Y.shape)
        values, vectors = np.linalg.eigh(
            self.basis.grams(shares[:, :1] if self._is_shift_invariant else shares)
        )
        is_null = values <= UNOBSERVED * values[:, -1:]
        projectors = (vectors * is_null[:, None]) @ vectors.mT
        if not self._is_shift_invariant:
            return projectors
        common = np.full((r, r), 1 / r)
        return np.kron(np.eye(self.size), common) + np.kron(projectors, np.eye(r) - common)

    def values(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """The unpenalised rows of Θ of least norm, and the intercept, in the design's units."""
        if not self.size:
            values = np.zeros((len(self.rows) + 1, coordinates.shape[1]))
        else:
            values = (self._maps @ coordinates.T[:, :, None])[:, :, 0].T
        theta, intercept = values[:-1], values[-1]
        if self._is_shift_invariant and len(theta):
            theta -= theta.mean(axis=1, keepdims=True)
        return theta, intercept

    @cached_property
    def _maps(self) -> Floats:
        """For each cohort of responses, the matrix from coordinates to Θ and the intercept."""
        return np.array(list(self._find_maps()))

    def _find_maps(self) -> Iterator[Floats]:
        Q = self.basis.X
        assert not is_sparse(Q)
        for c, (task, shares) in enumerate(self._design.cohorts()):
            if not len(self.rows):
                yield Q[task][:1]
                continue
            own = self._least_squares_design(task, shares, c, Q[task])
            to_theta = LeastSquares(own, np.arange(len(self.rows)), names=self.rows).solve(own.Y)
            left_over = shares @ (Q[task] - self._X[task] @ to_theta) / shares.sum()
            yield np.vstack([to_theta, left_over * self._design.has_intercept])
