"""The prox solver's algorithm for one block column. Its steps are those of docs/algorithm.md."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from threading import Event
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.core.block_column import BlockColumn
from blockcvx.core.duality_gap import DualityGap, gap_from_terms
from blockcvx.solvers.outcome import Outcome

from .descent import Budget, Goal, coordinate_descent
from .extrapolation import PathPoint, can_extrapolate, extrapolate
from .newton import newton_finish
from .polish import polish, polish_by_descent
from .screening import DualNormBounds
from .working_set import WorkingSet
from .working_set_rule import Growth, update_working_set

MAX_STALLED_ROUNDS = 6  # in a row, with no block to add and a gap that does not halve
FIRST_GOAL_SHARE = 0.5  # of the gap that counts as converged
GOAL_TIGHTENING = 5
LOOSE_GOAL_SHARE = 0.1  # of the present gap
LEAST_OPTIMUM_SHARE = 0.3  # of the present objective, when the optimum is guessed


class Pause(NamedTuple):
    """A block column at the start of a round, waiting for its `bounds` to be brought up to date."""

    bounds: DualNormBounds
    expected_cost: float  # of the round, in counted nanoseconds


def solve_column(
    working: WorkingSet,
    bounds: DualNormBounds,
    lams: Sequence[float],
    *,
    tol: float,
    max_iter: int,
    polished: bool,
    cancelled: Event,
) -> Iterator[Pause | Outcome]:
    """Solve one block column at each of `lams`, starting from `working.theta`.

    Yields:
        A `Pause` before each round, so that the caller can take one pass over X for many block
        columns; and the `Outcome` after the last round at each λ.
    """
    column = working.column
    path: deque[PathPoint] = deque(maxlen=2)
    terms: GapTerms | None = None  # of the present Θ; they serve the next λ too
    step_ratio = 0.0  # Newton's last; zero until Newton has been needed
    for lam in lams:
        budget = Budget(max_iter, cancelled)
        dropped = np.zeros(len(column.axis), dtype=bool)
        goal_share = FIRST_GOAL_SHARE
        least_gap = math.inf
        stalled_rounds = 0
        while True:
            # 1. The full gradient, where screening was not enough. See `refresh_bounds`.
            yield Pause(bounds, working.expected_cost(budget.iterations))

            # 2. The duality gap.
            if terms is None:
                terms = gap_terms(working, bounds)
            gap = terms.gap(column, lam)
            is_stalled = stalled_rounds >= MAX_STALLED_ROUNDS
            if gap.meets(tol) or budget.iterations >= max_iter or is_stalled:
                break

            # 3. The working set.
            dual_norms = bounds.upper
            if not budget.iterations and can_extrapolate(path, lam):
                working.theta, dual_norms = extrapolate(path, lam, column.axis.length)
            uses_newton = step_ratio > 0
            growth = update_working_set(
                working, lam, dual_norms, terms.block_norms > 0, dropped, uses_newton
            )
            if growth is Growth.NONE:
                stalled_rounds = stalled_rounds + 1 if gap.value > least_gap / 2 else 0
                least_gap = min(least_gap, gap.value)

            # 4. Block coordinate descent.
            thresholds = column.thresholds(lam, working.blocks)
            goal = _goal(column, gap, tol, goal_share, growth)
            estimate, is_slow = coordinate_descent(working, thresholds, goal, budget, uses_newton)

            # 5. The Newton finish.
            if is_slow:
                estimate, step_ratio = newton_finish(
                    working, thresholds, goal.loose, budget, estimate, step_ratio
                )
            if estimate <= goal.strict and growth is Growth.NONE:
                goal_share /= GOAL_TIGHTENING  # in case the gap disagrees with its estimate

            # 6. Screening.
            bounds.screen(working.residual(), working.blocks, lam)
            terms = None

        if polished:
            if budget.iterations and not step_ratio:
                polish_by_descent(working, lam, terms.unit_penalty, budget)
            polish(working, lam)
        path.append(PathPoint(lam, working.rows, working.theta, bounds.at_full_gradient))
        yield Outcome(column.complete(working.fit()), gap, budget.iterations)


class GapTerms(NamedTuple):
    """The terms of the duality gap at one Θ, none of which depends on λ."""

    loss: float
    block_norms: Floats  # of the working set
    unit_penalty: float  # the penalty term at λ = 1
    inner_product: float
    largest_dual_norm: float

    def gap(self, column: BlockColumn, lam: float) -> DualityGap:
        return gap_from_terms(
            column,
            lam,
            loss=self.loss,
            penalty=lam * self.unit_penalty,
            inner_product=self.inner_product,
            largest_dual_norm=self.largest_dual_norm,
        )


def gap_terms(working: WorkingSet, bounds: DualNormBounds) -> GapTerms:
    """The terms at `working.theta`, from its residual. This makes `bounds` exact on `working`."""
    column = working.column
    loss = column.loss.value(bounds.residual)
    if not len(working.blocks):
        return GapTerms(loss, np.empty(0), 0.0, 0.0, float(bounds.upper.max()))
    correlation = working.columns.correlate(bounds.residual)
    bounds.make_exact(working, correlation)
    block_norms = working.axis.per_block(column.penalty.value, working.theta)
    unit_penalty = float(block_norms @ column.thresholds(1.0, working.blocks))
    inner_product = float(np.vdot(working.theta, correlation))
    return GapTerms(loss, block_norms, unit_penalty, inner_product, float(bounds.upper.max()))


def _goal(column: BlockColumn, gap: DualityGap, tol: float, share: float, growth: Growth) -> Goal:
    """How far to solve on the working set: to `share` of the gap that will count as converged."""
    at_optimum = DualityGap(
        objective=max(gap.objective - gap.value, LEAST_OPTIMUM_SHARE * gap.objective),
        value=0.0,
        null_objective=gap.null_objective,
        changeable=gap.changeable or gap.value,  # at Θ = 0 only the gap tells its size
    )
    n = column.design.n_samples
    strict = share * n * at_optimum.allowance(tol)
    if growth is Growth.PARTIAL:
        return Goal(strict, loose=max(strict, LOOSE_GOAL_SHARE * n * gap.value))
    return Goal(strict, loose=strict)
