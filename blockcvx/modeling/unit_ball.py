"""Dual norms by conic solves, many blocks at a time."""

from dataclasses import replace

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx._utils.progress import track
from blockcvx.penalties.base import Shape

from .conic import ConicForm, joined, solve_conic
from .conic.equilibration import equilibrate

# A unit ball this many times longer than it is typically wide counts as unbounded.
MAX_ELONGATION = 1e7
NO_LENGTH = 1e-10  # in a scaled ball, as outside a cone
BATCH_SIZE = 20_000  # the coefficients of the copies that are solved together


class UnitBall:
    """The blocks at which the linear cost of `form` can be at most 1. Its b must be zero.

    The first variables of `form` are the block's entries, row after row.
    """

    def __init__(self, form: ConicForm, shape: Shape) -> None:
        budget = ConicForm.of_inequalities(form.c[None], np.ones(1))
        ball, _ = joined([form.without_cost(), budget])
        scaling = equilibrate(ball)
        self._ball = scaling.apply(ball)
        self._units = scaling.units[: shape[0] * shape[1]]

    def is_bounded(self, probes: Floats) -> bool:
        """If it is not, then for almost every S the dual norm of S or of −S is infinite."""
        directions = np.concatenate([probes, -probes]).reshape(2 * len(probes), -1)
        lengths, errors = self._support_function(directions)
        return bool(((lengths < MAX_ELONGATION) & (errors < 1e-3 * (lengths + 1e-3))).all())

    def dual_norms(self, stack: Floats) -> tuple[Floats, Floats]:
        """The most that ⟨S, B⟩ can be in the ball, for each S, and the solver's error in it."""
        directions = stack.reshape(len(stack), -1) * self._units
        maxima = np.abs(directions).max(axis=1)
        nonzero = maxima.nonzero()[0]
        # A semidefinite cone is dense in the solver's linear system.
        size = self._ball.n_coefficients + self._ball.cones.n_rows["psd"] ** 2 // 10
        step = max(BATCH_SIZE // size, 1)
        batches = [nonzero[start : start + step] for start in range(0, len(nonzero), step)]
        results = np.zeros((2, len(stack)))
        for batch in track(batches, "Dual norms", len(batches)):
            results[:, batch] = self._support_function(directions[batch] / maxima[batch, None])
        return results[0] * maxima, results[1] * maxima

    def _support_function(self, directions: Floats) -> tuple[Floats, Floats]:
        """Of the scaled ball, in each of these directions; and its errors."""
        copies, rows = self._ball.tiled(np.ones(len(directions)))
        costs = np.zeros((len(directions), self._ball.n_variables))
        costs[:, : directions.shape[1]] = -directions
        found = solve_conic(replace(copies, c=costs.ravel()), is_scaled=True)
        if not found.is_solved:
            return np.zeros(len(directions)), np.full(len(directions), np.inf)
        lengths = -np.einsum("ij,ij->i", costs, found.x.reshape(costs.shape))
        errors = found.errors_of_copies(rows)
        is_zero = lengths + errors < NO_LENGTH
        return np.where(is_zero, 0.0, np.maximum(lengths, 0.0)), np.where(is_zero, 0.0, errors)
