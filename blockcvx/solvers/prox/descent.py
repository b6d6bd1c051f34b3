"""Block coordinate descent on the working set: how long to run the kernel, and when to give up.

The kernel returns an *estimate* of n times the working set's gap. That only schedules work.
"""

import math
from dataclasses import dataclass
from threading import Event
from typing import NamedTuple

from blockcvx._utils.arrays import Floats

from . import costs
from .kernel_arguments import Stopping
from .quadratic import PenalisedQuadratic

SMALLEST_GOAL = 1e-300  # stands for 0 in a logarithm


class Goal(NamedTuple):
    """The estimate to reach: `strict` while epochs cost less than a round, and then `loose`."""

    strict: float
    loose: float


@dataclass
class Budget:
    """The count of epochs and Newton iterations at one λ, and what ends them."""

    max_iter: int
    cancelled: Event
    iterations: int = 0

    @property
    def is_spent(self) -> bool:
        return self.iterations >= self.max_iter or self.cancelled.is_set()


def coordinate_descent(
    working: PenalisedQuadratic, thresholds: Floats, goal: Goal, budget: Budget, uses_newton: bool
) -> tuple[float, bool]:
    """Improve `working.theta` in ever longer calls of the kernel, and measure the rate of descent.

    Returns:
        The estimate, and whether descent stopped because Newton promises to be cheaper.
    """
    if not len(working.axis):
        budget.iterations += 1
        return 0.0, False
    epochs = costs.FIRST_CALL_EPOCHS_AFTER_NEWTON if uses_newton else costs.FIRST_CALL_EPOCHS
    spent = epochs * working.epoch_cost + costs.FIRST_CALL_COST
    estimate = run_epochs(working, thresholds, goal, budget, cost=spent)
    while estimate > goal.loose and not budget.is_spent:
        finish_cost = costs.NEWTON_FINISH_ITERATIONS * costs.newton_cost(working)
        cost = min(finish_cost / costs.CALLS_PER_NEWTON_FINISH, spent * costs.MAX_CALL_GROWTH)
        cost = min(max(spent / costs.MAX_CALL_GROWTH, cost), costs.MAX_CALL_COST)
        previous = estimate
        estimate = run_epochs(working, thresholds, goal, budget, cost)
        spent += cost
        if not estimate > goal.loose:
            break
        rate = math.log(max(previous / estimate, 1.0)) / cost
        is_slower = math.log(estimate / max(goal.loose, SMALLEST_GOAL)) > rate * finish_cost
        if spent > finish_cost or (is_slower and spent > costs.NEWTON_TRIAL_SHARE * finish_cost):
            return estimate, True
        if spent > costs.MAX_FLAT_EPOCHS * working.epoch_cost and rate == 0:
            break  # perhaps at the limit of rounding: let the gap say
    return estimate, False


def run_epochs(
    working: PenalisedQuadratic, thresholds: Floats, goal: Goal, budget: Budget, cost: float
) -> float:
    """Call the kernel for at least one epoch and at most `cost`, and return its estimate."""
    affordable = int(min(cost, costs.MAX_CALL_COST) / working.epoch_cost)
    stopping = Stopping(
        strict_goal=goal.strict,
        loose_goal=goal.loose,
        strict_epochs=int(working.round_cost / working.epoch_cost),
        max_epochs=max(min(affordable, budget.max_iter - budget.iterations), 1),
    )
    epochs, estimate = working.descend(thresholds, stopping)
    budget.iterations += epochs
    return estimate
