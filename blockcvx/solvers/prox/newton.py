"""The Newton finish: proximal point steps, each solved by semismooth Newton on its dual.

A step minimises P(Θ) + Σ ‖Θ_i − centre_i‖²/2σ_i. Its dual variable is a residual, written here as
Y − X·y, and the step is solved when y equals x(y) = prox(centre − σ(Gy − XᵀY)). Larger σ gives
longer steps, whatever the conditioning of X. The *step ratio* is σ_i times block i's Lipschitz
constant: 1 is a step of coordinate descent.
"""

from threading import Event

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx._utils.threads import one_blas_thread

from . import costs
from .descent import Budget, Goal, coordinate_descent, run_epochs
from .pattern import Pattern
from .quadratic import PenalisedQuadratic

# The finish ends after so many steps in a row that fail to cut the estimate to this share.
MAX_FAILED_STEPS = 6
SUFFICIENT_DECREASE = 0.9

MIN_FIRST_STEP_RATIO = 100.0
MAX_STEP_RATIO = 1e10
# The step ratio grows by this after a step of one iteration, and less after a longer one. It
# shrinks by this after a failure.
RATIO_FACTOR = 10
BEST_FIRST_ITERATIONS = 3  # the first step of the next finish aims at so many
MAX_ITERATIONS = 12  # of one step
INEXACTNESS = 0.3  # a step is solved when its squared error is this share of its squared length

MAX_LINE_SEARCH_TRIALS = 12
FLAT_SLOPE = 0.3  # the share of the first slope that ends a line search
SECANT_RANGE = (0.2, 0.8)  # the part of the bracket in which the next trial must lie


def minimise_quadratic(
    working: PenalisedQuadratic, thresholds: Floats, goal: Goal, budget: Budget, step_ratio: float
) -> tuple[float, float]:
    """Block coordinate descent and, if that is slow, `newton_finish`, whose result this has."""
    estimate, is_slow = coordinate_descent(working, thresholds, goal, budget, step_ratio > 0)
    if is_slow:
        return newton_finish(working, thresholds, goal.loose, budget, estimate, step_ratio)
    return estimate, step_ratio


def newton_finish(
    working: PenalisedQuadratic,
    thresholds: Floats,
    goal: float,
    budget: Budget,
    estimate: float,
    step_ratio: float,
) -> tuple[float, float]:
    """Bring the kernel's `estimate` down to `goal`, by Newton steps with a few epochs after each.

    Returns:
        The new estimate, and the step ratio to pass to the next call.
    """
    newton = Newton(working, thresholds, max(step_ratio, MIN_FIRST_STEP_RATIO))
    cost = costs.EPOCHS_PER_NEWTON_STEP * working.epoch_cost
    least = estimate
    failures = 0
    with one_blas_thread():
        while estimate > goal and failures < MAX_FAILED_STEPS and not budget.is_spent:
            budget.iterations += newton.step(budget.cancelled)
            estimate = run_epochs(working, thresholds, Goal(goal, goal), budget, cost)
            if estimate < SUFFICIENT_DECREASE * least:
                least = estimate
                failures = 0
            else:
                failures += 1
    return estimate, min(newton.first_ratio or newton.step_ratio, MAX_STEP_RATIO)


class Newton:
    """Successive proximal point steps on one working set at one λ.

    Attributes:
        step_ratio: of the next step.
        first_ratio: once a step has succeeded, the one with which a later finish should begin.
    """

    def __init__(self, working: PenalisedQuadratic, thresholds: Floats, step_ratio: float) -> None:
        self.step_ratio = step_ratio
        self._working = working
        self.first_ratio = 0.0
        self._thresholds = thresholds
        self._dual = working.theta.copy()
        self._pattern = Pattern(working, thresholds)

    def step(self, cancelled: Event) -> int:
        """Move `working.theta`, or else shorten the next step. Returns the number of iterations."""
        working = self._working
        steps = self.step_ratio / working.lipschitz
        row_steps = steps.repeat(working.axis.sizes)[:, None]
        prox_thresholds = steps * self._thresholds
        centre = working.theta
        y = self._dual
        point = centre + row_steps * working.negative_gradient(y)
        x = working.prox(point, prox_thresholds)
        for iteration in range(MAX_ITERATIONS + 1):
            error = x - y
            gram_error = working.gram_times(error)
            change = x - centre
            squared_length = np.vdot(change, change / row_steps)
            # Then x lowers the objective, by a share of what the exact step would.
            if np.vdot(error, gram_error) <= INEXACTNESS * squared_length:
                working.theta = x
                ease = max(1 - iteration / BEST_FIRST_ITERATIONS, -1)
                self.first_ratio = self.first_ratio or self.step_ratio * RATIO_FACTOR**ease
                factor = RATIO_FACTOR ** (max(iteration, 1) ** -0.5)
                self.step_ratio = min(self.step_ratio * factor, MAX_STEP_RATIO)
                return iteration
            if iteration == MAX_ITERATIONS or cancelled.is_set():
                break

            try:
                direction = error - self._pattern.solve(x, point, steps, gram_error, error)
            except np.linalg.LinAlgError:
                break
            gram_direction = working.gram_times(direction)
            first_slope = -float(np.vdot(gram_direction, error))
            if not first_slope < 0:
                break

            # A line search for the root of the dual objective's slope, which rises along the line
            # and keeps more digits than its value.
            curvature = np.vdot(gram_direction, direction)
            offset = np.vdot(gram_direction, y)
            shift = row_steps * gram_direction
            bracket = _Bracket(first_slope)
            length = 1.0
            for trial in range(1, MAX_LINE_SEARCH_TRIALS + 1):
                x = working.prox(point - length * shift, prox_thresholds)
                slope = offset + length * curvature - np.vdot(gram_direction, x)
                is_flat = abs(slope) <= -FLAT_SLOPE * first_slope
                if is_flat or (slope < 0 and length == 1) or trial == MAX_LINE_SEARCH_TRIALS:
                    break
                length = bracket.next_length(length, slope)
            y += length * direction
            point = point - length * shift
        self.step_ratio = max(self.step_ratio / RATIO_FACTOR, 1.0)
        self._dual = centre.copy()
        return max(iteration, 1)


class _Bracket:
    """Two step lengths in [0, 1], with their slopes, between which the slope changes sign."""

    def __init__(self, first_slope: float) -> None:
        self._low = (0.0, first_slope)
        self._high = (1.0, np.inf)

    def next_length(self, length: float, slope: float) -> float:
        """Narrow the bracket by a trial, and choose the next by a safeguarded secant step."""
        if slope < 0:
            self._low = (length, slope)
        else:
            self._high = (length, slope)
        low, low_slope = self._low
        high, high_slope = self._high
        share = min(max(low_slope / (low_slope - high_slope), SECANT_RANGE[0]), SECANT_RANGE[1])
        return low + share * (high - low)
