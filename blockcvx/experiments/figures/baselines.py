"""The estimators that Section IV sets beside the block estimator (3)."""

import numpy as np
import scipy.linalg

from blockcvx._utils.arrays import Floats
from blockcvx.core.partition import Partition
from blockcvx.core.problem import Problem
from blockcvx.datasets import BlockRegression
from blockcvx.experiments.metrics import estimation_error
from blockcvx.penalties import L1
from blockcvx.solvers import solve

LASSO_TOLERANCE = 1e-4


def lasso_problem(data: BlockRegression) -> Problem:
    """The lasso (2). Any blocks give it; single rows keep the solver's working sets small."""
    return Problem(data.X, data.Y, Partition([1] * len(data.theta), data.blocks.cols), L1())


def lasso_path(problem: Problem, lams: Floats, truth: Floats) -> list[Floats]:
    """Zero, then the estimates at decreasing `lams` until their Frobenius error rises."""
    path = [np.zeros(truth.shape)]
    least = np.inf
    for lam in lams:
        path.append(solve(problem, lam, tol=LASSO_TOLERANCE, start=path[-1]).theta)
        error = estimation_error(path[-1], truth, "frobenius")
        if error > least:
            break
        least = error
    return path


def least_squares(X: Floats, Y: Floats) -> Floats:
    """Least squares (33), by the normal equations.

    A Gaussian X has full rank and is well enough conditioned for them. `core.LeastSquares` would
    pay for a pivoted QR and an SVD of all 900 columns in every trial, only to find that rank.
    """
    return scipy.linalg.cho_solve(scipy.linalg.cho_factor(X.T @ X), X.T @ Y)


def refit(problem: Problem, estimate: Floats) -> Floats:
    """Least squares on the blocks that `estimate` selects.

    This is the Θ of `blockcvx.refit` without its refusal of more columns than rows, as the figures
    show the error at every sample size.
    """
    return solve(problem, 0, support=problem.blocks.support_of(estimate)).theta


def least_errors(truth: Floats, **candidates: list[Floats]) -> dict[str, float]:
    """Each method's least error in both readings of "2-norm". Choosing by Θ* favours a path."""
    return {
        f"{method}_{norm}_error": min(estimation_error(theta, truth, norm) for theta in estimates)
        for method, estimates in candidates.items()
        for norm in ("spectral", "frobenius")
    }
