"""Outcomes from `modeling.numerical`: for a `Model`, and for a penalty that cannot be polished."""

from collections.abc import Iterator, Sequence

import numpy as np

from blockcvx._utils.arrays import Array, Floats, Mask
from blockcvx.core.block_column import BlockColumn, Fit
from blockcvx.core.block_problem import BlockProblem
from blockcvx.core.duality_gap import DualityGap, duality_gap
from blockcvx.core.problem import Problem
from blockcvx.modeling import Model
from blockcvx.modeling.numerical import (
    ColumnSubproblem,
    Minimum,
    Subproblem,
    minimise,
    require_solution,
)

from .conic import cross_checked, finish_by_descent
from .outcome import ModelValues, Outcome


def subproblems_of(problem: BlockProblem, solver: str) -> list[tuple[Subproblem, slice]]:
    """The independent parts, each with its block columns: all of a `Model`, one of a `Problem`."""
    if isinstance(problem, Model):
        return [(problem.subproblem(solver), slice(None))]
    assert isinstance(problem, Problem)
    columns = problem.preprocessed.block_columns()
    return [(ColumnSubproblem(c, solver), slice(j, j + 1)) for j, c in enumerate(columns)]


def parts_of(problem: BlockProblem, matrix: Array) -> list[Array]:
    """A p×r matrix as one for each of `subproblems_of`."""
    if isinstance(problem, Model):
        return [matrix]
    axis = problem.blocks.col_axis
    return [matrix[:, axis.block(j)] for j in range(len(axis))]


def side_by_side(problem: BlockProblem, parts: Sequence[Floats]) -> Floats:
    """The inverse of `parts_of`."""
    responses = parts_of(problem, np.arange(problem.theta_shape[1])[None])
    return np.hstack(parts)[:, np.hstack(responses)[0].argsort()]


def solve_model(
    model: Model, lams: Sequence[float], solver: str, support: Mask | None
) -> Iterator[list[Outcome]]:
    """At each λ. The block columns are solved as one, so each gets an equal share of the gap."""
    subproblem = model.subproblem(solver)
    grid = model.blocks
    n_columns = grid.shape[1]
    for lam, minimum in _minima(subproblem, lams, support):
        answer = minimum.answer
        if answer.is_solved:
            answer = minimum.sparse
        theta = model.penalty.nearest_feasible(answer.theta)
        values = ModelValues(minimum.answer.of_loss.multiplier, model.variables_at(answer))
        share = _gap(minimum, lam).shared_by(n_columns)
        fits = (
            Fit.of_values(theta[:, grid.col_axis.block(j)], grid.row_axis) for j in range(n_columns)
        )
        found = minimum.answer.found
        yield [Outcome(fit, share, found.iterations, None, found.solver, values) for fit in fits]


def solve_column(column: BlockColumn, lams: Sequence[float], solver: str) -> Iterator[Outcome]:
    """One block column of a `Problem`, at each λ."""
    for lam, minimum in _minima(ColumnSubproblem(column, solver), lams, None):
        found = minimum.answer.found
        if not minimum.answer.is_solved:
            gap = DualityGap(column.objective(lam, column.zero), np.inf, column.null_objective)
            yield Outcome(column.zero, gap, found.iterations, None, found.solver)
            continue
        fit = Fit.of_values(column.penalty.nearest_feasible(minimum.sparse.theta), column.axis)
        fit = column.complete(column.penalised_part(fit))
        gap = _gap(minimum, lam)
        if column.penalty.is_norm:
            # This gap trusts no solver, but a block that is all but tied can make it loose.
            own = duality_gap(column, lam, fit)
            gap = own._replace(value=min(own.value, gap.value + abs(own.objective - gap.objective)))
        residual = minimum.answer.of_loss.z
        dual = None if found.solver == "admm" else cross_checked(column, fit, residual)
        outcome = Outcome(fit, gap, found.iterations, dual, found.solver)
        has_prox = column.penalty.scalar_prox is not None
        yield finish_by_descent(column, lam, outcome) if has_prox else outcome


def _minima(
    subproblem: Subproblem, lams: Sequence[float], support: Mask | None
) -> Iterator[tuple[float, Minimum]]:
    """Each starts from the blocks of the one before."""
    first = None
    for lam in lams:
        minimum = minimise(subproblem, subproblem.thresholds(lam, support), first)
        require_solution(minimum.answer, lam, "" if support is None else " on this support")
        if minimum.answer.is_solved:
            first = subproblem.blocks.support_of(minimum.sparse.theta)
        yield lam, minimum


def _gap(minimum: Minimum, lam: float) -> DualityGap:
    answer = minimum.answer
    constant = answer.subproblem.constant(lam)
    if not answer.is_solved:
        return DualityGap(answer.objective + constant, np.inf, 0.0)
    size = answer.found.size
    return DualityGap(minimum.sparse.objective + constant, minimum.gap, size, size=size)
