"""Candidates with more digits than a double has, for the verifier. None of this is trusted.

Newton steps on the pattern of the solution take their right side from the verifier's exact
residual, and so each gains several digits although the system is solved in doubles.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from flint import arb, ctx, fmpq

from blockcvx._utils.arrays import Array, Floats, Objects
from blockcvx.core.block_column import BlockColumn, penalty_term
from blockcvx.core.problem import Problem
from blockcvx.core.rational import RationalTheta, from_flint
from blockcvx.solvers.newton_system import PatternSystem

from . import verifier
from .checker import Refined

MAX_STEPS = 20
MAX_NEWTON_ROWS = 4000
TERNARY_SEARCH_STEPS = 120
PROX_STEP_RATIO = 1e11  # the Newton system's step over the prox step; see `PatternSystem`
SMALLEST_KKT_RESIDUAL = 1e-100  # relative to the thresholds; what is open there is a tie

_midpoints = np.frompyfunc(lambda number: arb(number).mid(), 1, 1)


class Decision(NamedTuple):
    """The verifier's bounds that decide a block column, and any new candidate behind them."""

    candidate: Refined | None
    bounds: dict[int, verifier.Interval]


def refine(
    problem: Problem, column: verifier.BlockColumn, start: Objects, tie: int | None = None
) -> Decision | None:
    """Improve `start`, in the user's units, until the verifier decides. None if it never does.

    With `tie`, the aim is to show that this inactive block is tied with an active duplicate.
    """
    weights = column.weights if tie is None else column.weights_for_tie(tie)
    restricted = problem.preprocessed.block_columns(column.statement.support)[column.j]
    if not 0 < len(column.rows) <= MAX_NEWTON_ROWS:
        return None
    with ctx.workprec(verifier.BITS), np.errstate(all="ignore"):
        for theta in _NewtonRefinement(column, restricted, weights).iterates(start):
            bounds = column.bounds(theta, tie)
            if column.verdict(bounds) != "undecided":
                return Decision(Refined(column.j, tie, _as_stored(column, theta)), bounds)
    return None


def _as_stored(column: verifier.BlockColumn, theta: Objects) -> RationalTheta:
    """Θ as a file holds it. Unpenalised rows stay zero, since the verifier fits them itself."""
    rows = theta[column.statement.stored_rows(column.j)]
    intercept = np.zeros((int(column.statement.intercept), rows.shape[1]), dtype=object)
    numerators, denominator = verifier.to_matrix(np.vstack([rows, intercept])).numer_denom()
    return RationalTheta(from_flint(numerators), int(denominator))


class _NewtonRefinement:
    """The restricted problem on the active blocks, in the units of the solvers' design."""

    def __init__(
        self, column: verifier.BlockColumn, restricted: BlockColumn, weights: Mapping[int, fmpq]
    ) -> None:
        self._column = column
        self._penalty = restricted.penalty
        self._axis = restricted.axis.select(np.array(column.active))
        X = restricted.project(restricted.design.dense_columns(np.array(column.rows)))
        self._gram = X.T @ X / restricted.design.n_samples
        traces = self._axis.sums(self._gram.diagonal())
        self._steps = 1 / np.where(traces > 0, traces, 1.0)
        self._thresholds = np.array([column.statement.lam * weights[i] for i in column.active])
        self._sigma = _midpoints(column.data.sigma[column.rows])[:, None]

    def iterates(self, start: Objects) -> Iterator[Objects]:
        """Ever better rational candidates, in the user's units."""
        row_steps = self._axis.expand(self._steps)[:, None]
        row_thresholds = self._axis.expand(self._thresholds.astype(float))[:, None]
        theta = _midpoints(start[self._column.rows] * self._sigma)
        for _ in range(MAX_STEPS):
            point = _midpoints(theta + row_steps * self._negative_gradient(theta))
            theta = self._prox(point)
            yield self._in_user_units(theta)
            scaled_subgradient = (point - theta) / row_steps
            negative_gradient = self._negative_gradient(theta)
            kkt_residual = (negative_gradient - scaled_subgradient).astype(float)
            if not SMALLEST_KKT_RESIDUAL < np.abs(kkt_residual / row_thresholds).max() < np.inf:
                return
            subgradient = scaled_subgradient.astype(float) / row_thresholds
            try:
                step = self._newton_step(theta.astype(float), subgradient, kkt_residual)
            except np.linalg.LinAlgError:
                return
            if not np.isfinite(step).all():
                return
            length = self._step_length(theta.astype(float), step, negative_gradient.astype(float))
            theta = _midpoints(theta + length * step)

    def _in_user_units(self, theta: Objects) -> Objects:
        whole = np.full((self._column.statement.p, theta.shape[1]), verifier.ZERO)
        whole[self._column.rows] = np.frompyfunc(arb.fmpq, 1, 1)(_midpoints(theta / self._sigma))
        return whole

    def _negative_gradient(self, theta: Objects) -> Objects:
        column = self._column
        _, correlation = column.residual_and_correlation(self._in_user_units(theta))
        return correlation[column.rows] / (self._sigma * column.data.total)

    def _prox(self, point: Objects) -> Objects:
        """The penalty's own scalar loops, run on the midpoints of balls."""
        prox = self._penalty.scalar_prox
        parameters = _midpoints(self._penalty.prox_parameters)
        assert prox is not None
        result = np.empty_like(point)
        for b, (step, threshold) in enumerate(zip(self._steps, self._thresholds, strict=True)):
            rows = self._axis.block(b)
            block: Array = point[rows].flatten()
            prox(block, block.size, point.shape[1], (arb(step) * threshold).mid(), parameters)
            result[rows] = _midpoints(block).reshape(len(rows), -1)
        # A zero that the loops reach by subtraction keeps the rounding of that subtraction.
        return result * (np.abs(result) > np.abs(point) * 2.0 ** (50 - ctx.prec))

    def _newton_step(self, theta: Floats, subgradient: Floats, kkt_residual: Floats) -> Floats:
        blocks = self._axis.nonzero(theta).nonzero()[0]
        step = np.zeros(theta.shape)
        if len(rows := self._axis.members(blocks)):
            system = PatternSystem(
                gram=self._gram[np.ix_(rows, rows)],
                axis=self._axis.select(blocks),
                penalty=self._penalty,
                theta=theta[rows],
                subgradient=subgradient[rows],
                thresholds=self._thresholds[blocks].astype(float),
                steps=PROX_STEP_RATIO * self._steps[blocks],
            )
            step[rows] = system.solve(kkt_residual[rows])
        return step

    def _step_length(self, theta: Floats, step: Floats, negative_gradient: Floats) -> float:
        """1, unless the step leaves the pattern and raises the objective: then the best length."""
        slope = np.vdot(negative_gradient, step)
        curvature = np.vdot(step, self._gram @ step)
        thresholds = self._thresholds.astype(float)

        def objective(length: float) -> float:
            penalty = penalty_term(self._penalty, self._axis, theta + length * step, thresholds)
            return penalty - length * slope + length**2 * curvature / 2

        if objective(1.0) <= objective(0.0) * (1 + 1e-14):
            return 1.0
        low = 0.0
        high = 1.0
        for _ in range(TERNARY_SEARCH_STEPS):  # the objective is convex, but may be infinite
            left = (2 * low + high) / 3
            right = (low + 2 * high) / 3
            if objective(left) <= objective(right):
                high = right
            else:
                low = left
        return high
