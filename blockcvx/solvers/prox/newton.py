"""The second-order finish: proximal point steps, each solved by semismooth Newton on its dual.

A step minimises P(Θ) + Σ ‖Θ_i − anchor_i‖²/2σ_i. Its dual variable is a residual, written here as
Y − X·y, and the step is solved when y equals x(y) = prox(anchor − σ(Gy − XᵀY)). Larger σ gives
longer steps, whatever the conditioning of X.
"""

from threading import Event

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.solvers.newton_system import PatternSystem

from .working_set import WorkingSet

MAX_NEWTON_ROWS = 4000  # one factorisation, which Ctrl-C must wait for, stays under a second


def pattern_system(
    working: WorkingSet, theta: Floats, point: Floats, thresholds: Floats, steps: Floats
) -> tuple[np.ndarray, PatternSystem] | None:
    """The rows of the non-zero blocks of theta = prox(point), and the Newton system on them."""
    blocks = working.axis.nonzero(theta).nonzero()[0]
    rows, axis = working.axis.members(blocks), working.axis.select(blocks)
    if not 0 < len(rows) <= MAX_NEWTON_ROWS:
        return None
    thresholds, steps = thresholds[blocks], steps[blocks]
    subgradient = (point[rows] - theta[rows]) / (steps * thresholds).repeat(axis.sizes)[:, None]
    return rows, PatternSystem(
        working.gram_of(rows), axis, working.penalty, theta[rows], subgradient, thresholds, steps
    )


def newton_cost(working: WorkingSet) -> float:
    """Roughly the nanoseconds of one Newton iteration at the present pattern."""
    blocks = working.axis.nonzero(working.theta).nonzero()[0]
    theta, axis = working.theta[working.axis.members(blocks)], working.axis.select(blocks)
    k, n = len(theta), len(blocks)
    if not 0 < k <= MAX_NEWTON_ROWS:
        return np.inf

    def diagonal(stack: Floats) -> tuple[Floats, ...]:
        return working.penalty.jacobian(stack, stack, np.ones((len(stack), 1, 1))) or ()

    parts = axis.per_entry(diagonal, theta)
    if not parts:
        return np.inf
    free = parts[0] > 0
    counts = free.sum(axis=0)[:1] if (free == free[:, :1]).all() else free.sum(axis=0)
    flops = float((counts * (counts**2 / 3 + counts * n + n * n + 60.0 * k)).sum()) + n**3 / 3
    return 2e5 + 3e4 * len(counts) + 0.04 * flops + 5 * k * k + 3 * working.sweep_cost()


class Newton:
    """Successive proximal point steps on one working set at one λ."""

    def __init__(self, working: WorkingSet, thresholds: Floats, reach: float) -> None:
        self._working, self._thresholds = working, thresholds
        self.reach = reach  # σ_i times the curvature of block i
        self._dual = working.theta.copy()

    def step(self, cancelled: Event, max_iterations: int = 12) -> int:
        """Move `working.theta`; returns the number of iterations."""
        working, y = self._working, self._dual
        steps = self.reach / working.curvatures
        row_steps, shrinkage = steps.repeat(working.axis.sizes)[:, None], steps * self._thresholds
        anchor = working.theta
        point = anchor + row_steps * (working.correlation - working.gram_times(y))
        x = working.shrink(point, shrinkage)
        for iteration in range(max_iterations + 1):
            mismatch = x - y
            bent = working.gram_times(mismatch)
            # Then x lowers the objective, by a share of what the exact step would.
            if np.vdot(mismatch, bent) <= 0.3 * np.vdot(x - anchor, (x - anchor) / row_steps):
                working.theta = x
                self.reach = min(self.reach * (10 if iteration <= 3 else 3), 1e10)
                return iteration
            if iteration == max_iterations or cancelled.is_set():
                break
            direction = mismatch.copy()
            try:
                if pattern := pattern_system(working, x, point, self._thresholds, steps):
                    direction[pattern[0]] -= pattern[1].solve(bent[pattern[0]])
            except np.linalg.LinAlgError:
                break
            turned = working.gram_times(direction)
            initial, curvature = -np.vdot(turned, mismatch), np.vdot(turned, direction)
            if not initial < 0:
                break
            # The dual objective's slope along the line rises, and keeps more digits than its value.
            offset, shift = np.vdot(turned, y), row_steps * turned
            low, high, length = (0.0, initial), (1.0, np.inf), 1.0
            for trial in range(12):
                x = working.shrink(point - length * shift, shrinkage)
                slope = offset + length * curvature - np.vdot(turned, x)
                if abs(slope) <= -0.3 * initial or (slope < 0 and length == 1) or trial == 11:
                    break
                low, high = ((length, slope), high) if slope < 0 else (low, (length, slope))
                share = min(max(low[1] / (low[1] - high[1]), 0.2), 0.8)
                length = low[0] + share * (high[0] - low[0])
            y += length * direction
            point = point - length * shift
        self.reach = max(self.reach / 10, 1.0)
        self._dual = anchor.copy()
        return max(iteration, 1)
