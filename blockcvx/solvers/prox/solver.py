"""The prox solver's algorithm for one block column. Its steps are those of docs/algorithm.md."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from threading import Event
from typing import NamedTuple

import numpy as np

from blockcvx.core.block_column import PenalisedColumn
from blockcvx.core.duality_gap import DualityGap
from blockcvx.solvers.outcome import Outcome

from .descent import Budget, Goal
from .extrapolation import PathPoint, can_extrapolate, extrapolate
from .gap_terms import GapTerms, Working, gap_terms
from .newton import minimise_quadratic
from .polish import polish, polish_by_descent
from .proximal_newton import polish_generalised, proximal_newton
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
    working: Working,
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
    is_linear = isinstance(working, WorkingSet) or working.column.loss.is_of_difference
    path: deque[PathPoint] = deque(maxlen=2)
    terms: GapTerms | None = None  # of the present Θ; they serve the next λ too
    step_ratio = 0.0  # Newton's last; zero until Newton has been needed
    for lam in lams:
        budget = Budget(max_iter, cancelled)
        dropped = np.zeros(len(column.axis), dtype=bool)
        goal_share = FIRST_GOAL_SHARE
        least_gap = math.inf
        stalled_rounds = 0
        if column.penalty.ridge:
            terms = None
        while True:
            # 1. The full gradient, where screening was not enough. See `refresh_bounds`.
            yield Pause(bounds, working.expected_cost(budget.iterations))

            # 2. The duality gap.
            if terms is None:
                terms = gap_terms(working, bounds.residual, lam)
            bounds.upper[working.blocks] = terms.dual_norms
            gap = terms.gap(column, lam, float(bounds.upper.max()))
            is_stalled = stalled_rounds >= MAX_STALLED_ROUNDS
            if gap.meets(tol) or budget.iterations >= max_iter or is_stalled:
                break

            # 3. The working set.
            dual_norms = bounds.upper
            if not budget.iterations and can_extrapolate(path, lam):
                guess, dual_norms = extrapolate(path, lam, column.axis.length, is_linear)
                working.start_from(guess, lam)
            growth = update_working_set(
                working, lam, dual_norms, terms.block_norms > 0, dropped, uses_newton=step_ratio > 0
            )
            if growth is Growth.NONE:
                stalled_rounds = stalled_rounds + 1 if gap.value > least_gap / 2 else 0
                least_gap = min(least_gap, gap.value)

            # 4 and 5. Block coordinate descent and the Newton finish: on the problem itself, or on
            # each quadratic of proximal Newton.
            goal = _goal(column, gap, tol, goal_share, growth)
            if isinstance(working, WorkingSet):
                thresholds = column.thresholds(lam, working.blocks)
                estimate, step_ratio = minimise_quadratic(
                    working, thresholds, goal, budget, step_ratio
                )
                terms = None
            else:
                estimate, step_ratio, terms = proximal_newton(
                    working, lam, goal, budget, step_ratio
                )
            if estimate <= goal.strict and growth is Growth.NONE:
                goal_share /= GOAL_TIGHTENING  # in case the gap disagrees with its estimate

            # 6. Screening.
            bounds.screen(working.residual(), working.blocks, lam)

        if polished and isinstance(working, WorkingSet):
            if budget.iterations and not step_ratio:
                polish_by_descent(working, lam, terms.unit_penalty, budget)
            polish(working, column.thresholds(lam, working.blocks))
        elif polished and not isinstance(working, WorkingSet):
            polish_generalised(working, lam)
        path.append(PathPoint(lam, working.rows, working.theta, bounds.at_full_gradient))
        yield working.outcome(gap, budget.iterations)


def _goal(
    column: PenalisedColumn, gap: DualityGap, tol: float, share: float, growth: Growth
) -> Goal:
    """How far to solve on the working set: to `share` of the gap that will count as converged."""
    at_optimum = DualityGap(
        objective=max(gap.objective - gap.value, LEAST_OPTIMUM_SHARE * gap.objective),
        value=0.0,
        null_objective=gap.null_objective,
        changeable=gap.changeable or gap.value,  # at Θ = 0 only the gap tells its size
        resolution=gap.resolution,
    )
    n = column.design.n_samples
    strict = share * n * at_optimum.allowance(tol)
    if growth is Growth.PARTIAL:
        return Goal(strict, loose=max(strict, LOOSE_GOAL_SHARE * n * gap.value))
    return Goal(strict, loose=strict)
