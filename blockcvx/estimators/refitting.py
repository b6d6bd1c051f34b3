"""Least squares on the selected blocks, which removes the penalty's shrinkage."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from blockcvx._utils.arrays import Data, Floats, Indices, remove_span
from blockcvx.core.block_column import Fit
from blockcvx.core.least_squares import LeastSquares, factorise
from blockcvx.core.problem import Problem, require_problem
from blockcvx.errors import InputError

# Fewer directions than this say little about noise, be they residual ones or ill-determined ones.
# So a pair of collinear columns, or a polynomial, is refitted as by any least-squares program.
FEW_DIRECTIONS = 5
NNLS_STEPS_PER_COLUMN = 30
_REMEDY = "select fewer blocks with a larger λ, or use the penalised estimate without a refit"


class UndeterminedRefitError(InputError):
    """The data do not determine the least-squares coefficients of the selected blocks."""


@dataclass(frozen=True, eq=False)
class Refit:
    """The result of `refit`.

    Attributes:
        theta: p×r, in the user's units; a vector if Y was one.
        intercept: one per response, or a number if Y was a vector; zero without `fit_intercept`.
    """

    theta: Floats
    intercept: Floats


def refit(problem: Problem, support: Data) -> Refit:
    """Least squares on the blocks of `support`: the Θ of `solve(problem, 0, support=support)`.

    With a `Nonnegative` penalty it is non-negative least squares.

    Args:
        problem: the data, the blocks and the preprocessing.
        support: p̄×r̄, such as a solution's. Unpenalised blocks are always fitted, and those of
            infinite weight never.

    Returns:
        The `theta` and the `intercept` of the refit.

    Raises:
        InputError: if a block column has more selected columns than rows, or columns so
            correlated that its coefficients would be amplified noise.

    Example:
        >>> import numpy as np
        >>> import blockcvx as bc
        >>> problem = bc.Problem(np.eye(3), [9, 6, 1])
        >>> solution = bc.solve(problem, 1.0)
        >>> solution.theta.round(6).tolist()
        [6.0, 3.0, 0.0]
        >>> bc.refit(problem, solution.support).theta.round(6).tolist()
        [9.0, 6.0, 0.0]
    """
    require_problem(problem)
    selected = problem.as_support(support).T
    fits = [refit_column(problem, j, np.flatnonzero(mask)) for j, mask in enumerate(selected)]
    theta = problem.preprocessed.assemble(fits)
    intercept = problem.preprocessed.design.intercept(theta)
    return Refit(problem.shaped(problem.in_own_columns(theta)), problem.shaped(intercept))


def refit_column(problem: Problem, j: int, selected: Indices) -> Fit:
    """The refit of block column j on the `selected` blocks and its unpenalised blocks."""
    penalty = problem.penalty
    if penalty.constrains and not penalty.is_nonnegative:
        raise InputError(
            f"a refit would drop the constraint of {penalty!r}: solve at a small λ on the support"
        )
    design = problem.preprocessed.design
    weights = problem.weights[:, j]
    blocks = np.union1d(selected[np.isfinite(weights[selected])], np.flatnonzero(weights == 0))
    Y = design.Y[:, problem.blocks.col_axis.block(j)]
    if not len(blocks):
        return Fit(blocks, np.empty((0, Y.shape[1])))
    factors = LeastSquares(design, problem.blocks.row_axis.members(blocks))
    if problem.penalty.is_nonnegative:
        return Fit(blocks, _nonnegative_least_squares(factors.coordinates, factors.basis.T @ Y))
    _require_determined(factors, Y, design.n_observations, problem.fit_intercept)
    return Fit(blocks, factors.solve(Y))


def _require_determined(factors: LeastSquares, Y: Floats, n_rows: int, intercept: bool) -> None:
    """Refuse a refit with more columns than rows, or one whose coefficients would be noise."""
    coordinates = factors.coordinates
    coordinates = coordinates[:, coordinates.any(axis=0)]
    rank, n_columns = coordinates.shape
    if n_columns + intercept > n_rows:
        raise UndeterminedRefitError(
            f"the refit has {n_columns} columns{' and an intercept' if intercept else ''} for "
            f"{n_rows} rows, so least squares would fit the noise exactly: {_REMEDY}"
        )
    if rank < FEW_DIRECTIONS:
        return
    # On unit columns a coefficient is on the scale of Y. Along a singular vector, its variance
    # is that of the noise over the squared singular value.
    unit_columns = coordinates / np.linalg.norm(coordinates, axis=0)
    left, singular_values, _ = factorise(partial(np.linalg.svd, full_matrices=False), unit_columns)
    estimate = left.T @ (factors.basis.T @ Y) / singular_values[:, None]
    total = np.vdot(Y, Y)
    if (spare_rows := n_rows - intercept - rank) >= FEW_DIRECTIONS:
        noise = np.square(remove_span(factors.basis, Y)).sum() / spare_rows
    else:
        noise = total / n_rows  # for all that the residual shows, Y is noise
    variances = noise / singular_values**2
    n_undetermined = np.count_nonzero(variances > total)
    if n_undetermined >= FEW_DIRECTIONS and np.vdot(estimate, estimate) < 4 * variances.sum():
        raise UndeterminedRefitError(
            f"the refit's {n_columns} columns are so correlated, on {n_rows} rows, that its "
            f"coefficients would be noise, about {np.sqrt(variances.sum() / total):.2g} times as "
            f"large as the response calls for: {_REMEDY}"
        )


def _nonnegative_least_squares(X: Floats, Y: Floats) -> Floats:
    from scipy.optimize import nnls

    if not len(X):
        return np.zeros((X.shape[1], Y.shape[1]))
    # Columns of unit norm make the solver's tolerance independent of units.
    x_units, y_units = (np.where(M.any(axis=0), np.linalg.norm(M, axis=0), 1.0) for M in (X, Y))
    X = X / x_units
    max_steps = NNLS_STEPS_PER_COLUMN * X.shape[1]
    theta = np.column_stack([nnls(X, y, maxiter=max_steps)[0] for y in (Y / y_units).T])
    return theta * y_units / x_units[:, None]
