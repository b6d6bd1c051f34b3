"""Least squares on the selected blocks, which removes the penalty's shrinkage."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError
from ..penalties import Nonnegative
from ..problem import Problem
from ..reductions import BlockColumn, Fit
from ..validation import Floats, Indices


@dataclass(frozen=True, eq=False)
class Refit:
    """`theta` and `intercept`, shaped as in a `Solution`."""

    theta: Floats
    intercept: Any


def refit(problem: Problem, support: Any) -> Refit:
    """Least squares on the blocks of `support`: the Θ of `solve(problem, 0, support=support)`.

    With a `Nonnegative` penalty it is non-negative least squares.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"problem is a {type(problem).__name__}: pass a blockcvx.Problem")
    columns = enumerate(problem.as_support(support).T)
    theta = problem.assemble([refit_column(problem, j, np.flatnonzero(on)) for j, on in columns])
    return Refit(problem.shaped(theta), problem.shaped(problem.design.intercept(theta)))


def refit_column(problem: Problem, j: int, blocks: Indices) -> Fit:
    """The refit of block column j on `blocks` and its unpenalised blocks."""
    weights = np.where(problem.weights[:, j] == 0, 0.0, np.inf)
    weights[blocks[np.isfinite(problem.weights[blocks, j])]] = 0
    axis, responses = problem.blocks.row_axis, problem.blocks.col_axis.block(j)
    if isinstance(problem.penalty, Nonnegative) and len(free := np.flatnonzero(weights == 0)):
        columns = problem.design.dense_columns(axis.members(free))
        return Fit(free, _nonnegative_least_squares(columns, problem.design.Y[:, responses]))
    column = BlockColumn(problem.design, axis, responses, problem.penalty, weights)
    return column.complete(column.zero)


def _nonnegative_least_squares(X: Floats, Y: Floats) -> Floats:
    from scipy.optimize import nnls

    # Unit lengths make the solver's tolerance independent of units.
    x_units, y_units = (np.where(M.any(axis=0), np.linalg.norm(M, axis=0), 1.0) for M in (X, Y))
    X, limit = X / x_units, 30 * X.shape[1]
    theta = np.column_stack([nnls(X, y, maxiter=limit)[0] for y in (Y / y_units).T])
    return theta * y_units / x_units[:, None]
