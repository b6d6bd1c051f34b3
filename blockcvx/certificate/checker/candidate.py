"""A candidate for one block column, tidied and with its residual.

The tidying needs no proof: the bounds hold for whatever Θ comes out of it.
"""

from functools import cached_property

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Mask, as_dense
from blockcvx._utils.rounding import above, dot_above, gamma, norm_above, row_norms_above
from blockcvx.core.partition import Axis

from .conditioning import Conditioning, prove_conditioning
from .frame import Frame
from .structure import independent_columns

MAX_GRAM_ROWS = 6000


class Candidate:
    """Θ on `rows` of Z: first the penalised `blocks` of the support, then unpenalised rows.

    Of duplicate blocks only the first is kept, and of unpenalised columns only an independent set.
    That leaves the optimal residual R* as it is (S1, S2).
    """

    def __init__(self, frame: Frame, j: int, support: Mask, user_theta: Floats) -> None:
        problem, grid = frame.problem, frame.problem.blocks.row_axis
        self.frame, self.support, self.weights = frame, support, problem.weights[:, j]
        self.responses = problem.blocks.col_axis.block(j)
        self.user_theta = user_theta[:, self.responses]

        penalised = support & (self.weights > 0) & (self.weights < np.inf)
        self.duplicates = frame.duplicates.groups(penalised, self.weights)
        merged = self.user_theta * frame.scale[:, None]
        for first, *copies in self.duplicates:
            penalised[copies] = False
            for copy in copies:
                frame.duplicates.move(merged, copy, first)
        self.blocks = penalised.nonzero()[0]
        self.block_axis = grid.select(self.blocks)

        unpenalised = frame.intercept_rows
        if not self.weights.all():
            unpenalised = np.append(unpenalised, grid.members((self.weights == 0).nonzero()[0]))
        self.free_rows = unpenalised
        self.free_conditioning = self._condition(unpenalised) if len(unpenalised) else None
        if len(unpenalised) and self.free_conditioning is None:
            self.free_rows = independent_columns(problem, unpenalised)
            if 0 < len(self.free_rows) < len(unpenalised):
                self.free_conditioning = self._condition(self.free_rows)
        self.has_dependent_columns = len(self.free_rows) < len(unpenalised)

        self.rows, self.axis = grid.members(self.blocks), self.block_axis
        self.theta = merged[self.rows]
        if len(self.free_rows):
            self.rows = np.concatenate([self.rows, self.free_rows])
            self.axis = Axis(np.concatenate([self.axis.sizes, np.ones_like(self.free_rows)]))
            start, given = (
                np.zeros((len(self.free_rows), merged.shape[1])),
                self.free_rows < len(merged),
            )
            start[given] = merged[self.free_rows[given]]
            self.theta = np.vstack([self.theta, start])
        self.Z, self.norms = frame.Z[:, self.rows], frame.norms[self.rows]
        self._restore_ties()
        self._find_residual(frame.T[:, self.responses])

    def _condition(self, rows: Indices) -> Conditioning | None:
        if len(rows) > min(self.frame.n_samples, MAX_GRAM_ROWS):
            return None
        columns, shape = self.frame.Z[:, rows], (len(rows), 1)
        self._free_gram = as_dense(columns.T @ columns)
        return prove_conditioning(
            *(self._free_gram, self.frame.norms[rows], self.frame.n_samples),
            *(Axis(np.ones_like(rows)), np.ones(shape, bool), np.zeros(shape)),
            data_roundings=self.frame.roundings,
        )

    def _restore_ties(self) -> None:
        self.nonzero = self.axis.nonzero(self.theta)[: len(self.blocks)]
        if self.frame.problem.standardize and (face := self.face(np.zeros(self.theta.shape))):
            self.theta[face[0]] = face[1]

    def face(self, guess: Floats) -> tuple[Indices, Floats, Floats] | None:
        """The places of the non-zero penalised blocks, and `Penalty.face` there."""
        blocks = self.nonzero.nonzero()[0]
        places = self.axis.members(blocks)
        if not len(blocks):
            return places, self.theta[places], guess[places]
        axis = self.block_axis if self.nonzero.all() else self.axis.select(blocks)
        parts = axis.per_entry(
            lambda *stacks: self.frame.penalty.face(*stacks) or (),
            self.theta[places],
            guess[places],
        )
        return (places, parts[0], parts[1]) if parts else None

    def _find_residual(self, T: Floats) -> None:
        self.V = T - self.Z @ self.theta
        if self.free_conditioning is not None:
            free = slice(self.block_axis.length, None)
            for _ in range(2):  # the intercept is not given, and dropped columns need replacing
                self.theta[free] += np.linalg.solve(self._free_gram, self.Z[:, free].T @ self.V)
                self.V = T - self.Z @ self.theta
        self.V_norm = norm_above(self.V)
        # At least Σ_a ‖Z_a‖·‖Θ_a‖, and so at least the norm of |Z||Θ|.
        self.fit_size = dot_above(self.norms, row_norms_above(self.theta))
        # (E1) ‖V − (T − ZΘ)‖ ≤ V_error.
        roundings = len(self.rows) + 1 + self.frame.roundings
        self.V_error = above(gamma(roundings) * above(norm_above(T) + self.fit_size, 1), 1)
        # (E2) An entry of the computed ZᵀV is off by at most norms[a]·v[c], with ‖v‖ ≤ slack.
        self.slack = above(gamma(self.frame.n_samples + self.frame.roundings) * self.V_norm, 1)

    @cached_property
    def gram(self) -> Floats:
        return as_dense(self.Z.T @ self.Z)
