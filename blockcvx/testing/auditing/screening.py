"""The evidence that a solver left out blocks that must enter, and solved for the rest."""

import numpy as np

from blockcvx._utils.arrays import Mask

from .causes import MOST_LEFT, Cause, Diagnosis, is_beyond_chance
from .misfit import Misfit
from .optimality import OptimalityTest, passes

FEW_VIOLATORS = 2  # so few may well share a sign by chance


def as_screened(test: OptimalityTest, misfit: Misfit) -> Diagnosis | None:
    """The diagnosis if only zero blocks are violated, and Θ passes with those held at zero."""
    problem = test.problem
    support = test.answer.support
    worst = misfit.as_given.max()
    left = misfit.as_given[support].max()
    if test.answer.is_infinite or not is_beyond_chance(left, worst, misfit.n_blocks):
        return None
    weights = np.where(support, problem.weights, np.inf)
    if not passes(
        problem.restated(weights=weights, copy_X=False), test.lam, test.answer.theta, test.tol
    ):
        return None
    violators = misfit.as_given > MOST_LEFT * worst
    found = (
        "Θ passes on its non-zero blocks alone, and is zero on blocks that violate their "
        f"conditions: {problem.list_blocks(violators)}."
    )
    if violators.sum() > FEW_VIOLATORS and _is_one_sided(test, misfit, violators):
        doubt = "All of them would enter with a sign that Θ never has, so the cause is not known:"
        return Diagnosis((f"{found} {doubt} a sign constraint, or wrong screening.",))
    remedy = (
        "The solver screened them out or skipped them, and did not check every block at the end."
    )
    return Diagnosis((f"{found} {remedy}",), Cause.SCREENED_WRONGLY)


def _is_one_sided(test: OptimalityTest, misfit: Misfit, violators: Mask) -> bool:
    """Whether Θ has one sign, and no violator would enter with that sign."""
    problem = test.problem
    signs = np.unique(np.sign(misfit.theta[misfit.theta != 0]))
    pulls = np.where(signs[0] * misfit.gradient > 0, misfit.gradient, 0.0)
    would_enter = (
        problem.blocks.per_block(problem.penalty.dual_norm, pulls) > test.lam * problem.weights
    )
    return len(signs) == 1 and not would_enter[violators].any()
