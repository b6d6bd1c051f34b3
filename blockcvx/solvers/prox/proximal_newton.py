"""Proximal Newton: a generalised problem on its working set, by weighted least squares."""

from typing import NamedTuple

from blockcvx.core.duality_gap import DualityGap
from blockcvx.core.generalised import GeneralisedColumn

from .descent import Budget, Goal, run_epochs
from .gap_terms import GapTerms, gap_terms
from .generalised_working_set import GeneralisedWorkingSet
from .newton import minimise_quadratic
from .polish import polish

# A step's model is solved to this share of the gap, or to the relative gap if that is smaller.
MOST_FORCING = 0.05
LEAST_FORCING = 1e-4
STALE_FORCING = 0.02  # in its place, as a step with an earlier Hessian gains no more
GOAL_SHARE = 0.3  # of the goal; the kernel's estimate is apt to be low
GOOD_CONTRACTION = 0.1  # of the gap in one step; after a poorer one the Hessian is renewed
POOR_CONTRACTION = 0.5  # after a poorer one still, the model is solved further
# The steps end after so many in a row that neither lower the objective nor cut the gap so far.
MAX_FAILED_STEPS = 4
SUFFICIENT_DECREASE = 0.9
FAILURE_TIGHTENING = 10
ROUGH_ABOVE = 3  # times the goal
POLISHING_STEPS = 2


class Progress(NamedTuple):
    """n times the working set's gap, the step ratio of the Newton finish, and the gap's terms."""

    estimate: float
    step_ratio: float
    terms: GapTerms


def proximal_newton(
    working: GeneralisedWorkingSet, lam: float, goal: Goal, budget: Budget, step_ratio: float
) -> Progress:
    """Improve `working.theta` until n times its gap on the working set is at most `goal.loose`."""
    column = working.column
    n = column.design.n_samples
    thresholds = column.thresholds(lam, working.blocks)
    least_gap = least_objective = previous = float("inf")
    failures = 0
    while True:
        terms = gap_terms(working, working.residual(), lam)
        gap = _estimated_gap(column, terms, lam, goal)
        estimate = n * gap.value
        has_fallen = gap.objective < least_objective - gap.rounding
        failures = 0 if has_fallen or estimate < SUFFICIENT_DECREASE * least_gap else failures + 1
        is_over = failures >= MAX_FAILED_STEPS or budget.is_spent or not len(working.blocks)
        if estimate <= goal.loose or is_over:
            budget.iterations += previous == float("inf")  # a round without a step counts too
            return Progress(estimate, step_ratio, terms)
        least_gap = min(least_gap, estimate)
        least_objective = min(least_objective, gap.objective)

        model = working.model(terms.correlation, is_outdated=estimate > GOOD_CONTRACTION * previous)
        is_slow = estimate > POOR_CONTRACTION * previous
        previous = estimate
        least_forcing = LEAST_FORCING if model.point is working.point else STALE_FORCING
        forcing = min(max(gap.value / gap.objective, least_forcing), MOST_FORCING)
        wanted = GOAL_SHARE * goal.loose
        if not column.loss.is_quadratic:
            wanted = max(wanted, forcing * estimate)
        if is_slow:
            # At a small λ the gap is nearly the whole loss, and says little of the model's own.
            own = run_epochs(model, thresholds, Goal(wanted, wanted), budget, cost=0)
            wanted = min(wanted, max(MOST_FORCING * own, LEAST_FORCING * goal.strict))
        wanted = min(wanted, MOST_FORCING * estimate) / FAILURE_TIGHTENING**failures
        _, step_ratio = minimise_quadratic(
            model,
            thresholds,
            Goal(min(wanted, GOAL_SHARE * goal.loose), wanted),
            budget,
            step_ratio,
        )
        working.move_towards(model.theta, lam)


def _estimated_gap(
    column: GeneralisedColumn, terms: GapTerms, lam: float, goal: Goal
) -> DualityGap:
    """The gap on the working set. Far from the goal, the formula of least squares stands in."""
    largest = terms.dual_norms.max(initial=0.0)
    if not column.loss.is_of_difference:  # then its own takes logarithms
        rough = terms._replace(dual_point=None).gap(column, lam, largest)
        if ROUGH_ABOVE * goal.loose < column.design.n_samples * rough.value:
            return rough
    return terms.gap(column, lam, largest)


def polish_generalised(working: GeneralisedWorkingSet, lam: float) -> None:
    """Steps from near a solution, each with its model solved to rounding."""
    thresholds = working.column.thresholds(lam, working.blocks)
    for _ in range(POLISHING_STEPS if len(working.blocks) else 0):
        model = working.model(working.correlate(working.residual()), is_outdated=True)
        polish(model, thresholds)
        working.move_towards(model.theta, lam)
