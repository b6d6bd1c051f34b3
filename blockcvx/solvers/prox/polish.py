"""Polishing: from near a solution to one that meets the optimality conditions to rounding."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx._utils.threads import one_blas_thread
from blockcvx.solvers.newton_system import has_jacobian

from .costs import newton_cost
from .descent import Budget, Goal, run_epochs
from .pattern import Pattern
from .quadratic import PenalisedQuadratic
from .working_set import WorkingSet

POLISHED_GAP = 1e-15  # as a share of the objective or of its penalty term
ROUNDOFF = 2e-16
POLISHED_ROUNDOFFS = 20  # a KKT residual of so many, relative to XᵀY, is rounding error
MAX_STEPS = 12
# By the number of steps that have failed to halve the KKT residual. The first is nearly a pure
# Newton step. On a singular pattern that can overshoot along a flat direction, so each second
# failure returns to the best point with a shorter step.
STEP_RATIOS = (1e11, 1e11, 1e7, 1e7, 1e4)


class _Candidate(NamedTuple):
    theta: Floats
    scaled_subgradient: Floats  # t_i times a subgradient at theta
    kkt_residual: Floats  # the negative gradient minus that


def polish(
    working: PenalisedQuadratic, thresholds: Floats, negative_gradient: Floats | None = None
) -> None:
    """Take Newton steps on the pattern of `working.theta`. Zero blocks come out as exact zeros.

    An interior-point answer has no zeros and no ties; a `negative_gradient` from its dual
    variables tells where they are.
    Every candidate ends in a prox-gradient step, and the one of least KKT residual is kept.
    """
    if not len(working.axis):
        return
    sizes = working.axis.sizes
    steps = 1 / (working.lipschitz * sizes)  # safe even where `lipschitz` is still a first guess
    row_steps = steps.repeat(sizes)[:, None]
    rounding = ROUNDOFF * np.linalg.norm(working.correlation * np.sqrt(row_steps))

    theta = working.theta
    if negative_gradient is None:
        negative_gradient = working.negative_gradient(theta)
    best = _Candidate(theta, theta, theta)  # only its Θ counts until a step replaces it
    least = np.inf
    failures = 0
    pattern = Pattern(working, thresholds)
    with one_blas_thread():
        for _ in range(MAX_STEPS):
            point = theta + row_steps * negative_gradient
            theta = working.prox(point, steps * thresholds)
            scaled_subgradient = (point - theta) / row_steps
            kkt_residual = working.negative_gradient(theta) - scaled_subgradient
            size = float(np.linalg.norm(kkt_residual * np.sqrt(row_steps)))
            has_failed = not size < least / 2
            failures += has_failed
            if size < least:
                best = _Candidate(theta.copy(), scaled_subgradient, kkt_residual)
                least = size
            can_improve = POLISHED_ROUNDOFFS * rounding < least < np.inf
            if not can_improve or failures == len(STEP_RATIOS) or not has_jacobian(working.penalty):
                break
            if has_failed and failures % 2 == 0:
                theta, scaled_subgradient, kkt_residual = best
                theta = theta.copy()

            step_ratio = STEP_RATIOS[failures]
            far_point = theta + step_ratio * row_steps * scaled_subgradient
            with suppress(np.linalg.LinAlgError):
                theta += pattern.solve(theta, far_point, step_ratio * steps, kkt_residual)
            negative_gradient = working.negative_gradient(theta)
    working.theta = best.theta


def polish_by_descent(working: WorkingSet, lam: float, unit_penalty: float, budget: Budget) -> None:
    """Descend on to rounding error, if that is likely to be cheaper than one Newton step.

    Args:
        unit_penalty: the penalty term at λ = 1.
    """
    # The last eight digits take about as many epochs as the first eight did.
    expected_cost = budget.iterations * working.epoch_cost
    if len(working.blocks) and expected_cost < newton_cost(working):
        thresholds = working.column.thresholds(lam, working.blocks)
        goal = POLISHED_GAP * lam * unit_penalty
        run_epochs(working, thresholds, Goal(goal, goal), budget, cost=2 * expected_cost)
