"""Polishing: from near a solution to one that meets the optimality conditions to rounding."""

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx._utils.threads import one_blas_thread
from blockcvx.solvers.newton_system import has_jacobian

from .newton import pattern_system
from .working_set import WorkingSet

MAX_STEPS = 12
# The first is nearly a pure Newton step. On a singular pattern that can overshoot along a flat
# direction, so each second setback returns to the best point with a shorter reach.
REACHES = (1e11, 1e11, 1e7, 1e7, 1e4)


def polish(working: WorkingSet, lam: float, dual_residual: Floats | None = None) -> None:
    """Newton steps on the pattern of `working.theta`. Zero blocks come out as exact zeros.

    An interior-point answer has no zeros and no ties; its `dual_residual` tells where they are.
    Every candidate ends in a prox-gradient step, and the one that this moves least is kept.
    """
    if not len(working.blocks):
        return
    thresholds, sizes = working.column.thresholds(lam, working.blocks), working.axis.sizes
    steps = 1 / (working.curvatures * sizes)  # at most the inverse of each block's curvature
    row_steps = steps.repeat(sizes)[:, None]
    noise = 2e-16 * np.linalg.norm(working.correlation * np.sqrt(row_steps))

    theta, least, setbacks = working.theta, np.inf, 0
    best = theta, theta, theta  # with its force and imbalance, once there is one
    pull = working.correlation - working.gram_times(theta)
    if dual_residual is not None:
        pull = working.columns.correlate(dual_residual, 0)
    with one_blas_thread():
        for _ in range(MAX_STEPS):
            point = theta + row_steps * pull
            theta = working.shrink(point, steps * thresholds)
            force = (point - theta) / row_steps  # t_i times a subgradient at theta
            imbalance = working.correlation - working.gram_times(theta) - force
            size = float(np.linalg.norm(imbalance * np.sqrt(row_steps)))
            is_setback = not size < least / 2
            setbacks += is_setback
            if size < least:
                best, least = (theta.copy(), force, imbalance), size
            is_done = not 20 * noise < least < np.inf or setbacks == len(REACHES)
            if is_done or not has_jacobian(working.penalty):
                break
            if is_setback and setbacks % 2 == 0:
                theta, force, imbalance = best[0].copy(), best[1], best[2]
            reach = REACHES[setbacks]
            far_point = theta + reach * row_steps * force
            try:
                pattern = pattern_system(working, theta, far_point, thresholds, reach * steps)
            except np.linalg.LinAlgError:
                pattern = None
            if pattern is not None:
                theta[pattern[0]] += pattern[1].solve(imbalance[pattern[0]])
            pull = working.correlation - working.gram_times(theta)
    working.theta = best[0]
