"""Outcomes from `modeling.numerical`: for a `Model`, and for a penalty that cannot be polished."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from blockcvx._utils.arrays import Array, Indices, Mask
from blockcvx.core.block_column import BlockColumn, Fit
from blockcvx.core.duality_gap import DualityGap, duality_gap
from blockcvx.core.generalised import Generalised
from blockcvx.core.problem import Problem
from blockcvx.modeling import Model
from blockcvx.modeling.numerical import (
    ColumnSubproblem,
    Minimum,
    minimise_along,
)

from .conic import cross_checked, finish_by_descent
from .outcome import ModelValues, Outcome

FINISHED_GAP = 1e-13
FINISHING_ITERATIONS = 5000


def side_by_side(parts: Iterable[Array], places: Iterable[Indices]) -> Array:
    """One array from the subproblems' own, whose columns belong at `places`."""
    return np.hstack(list(parts))[:, np.concatenate(list(places)).argsort()]


def solve_model(
    model: Model, lams: Sequence[float], solver: str, support: Mask | None
) -> Iterator[list[Outcome]]:
    """At each λ. Block columns that are solved as one get equal shares of their gap."""
    subproblems = model.subproblems(solver)
    paths = [
        minimise_along(part, lams, None if support is None else support[:, part.block_columns])
        for part in subproblems
    ]
    for lam, minima in zip(lams, zip(*paths, strict=True), strict=True):
        answers = [m.sparse if m.answer.is_solved else m.answer for m in minima]
        multipliers = (minimum.answer.of_loss.multiplier for minimum in minima)
        multiplier = side_by_side(multipliers, (part.responses for part in subproblems))
        values = ModelValues(multiplier, model.variables_at(answers))
        outcomes = {}
        for part, minimum, answer in zip(subproblems, minima, answers, strict=True):
            theta = model.penalty.nearest_feasible(answer.theta)
            share = _gap(minimum, lam).shared_by(len(part.block_columns))
            found = minimum.answer.found
            for k, j in enumerate(part.block_columns):
                fit = Fit.of_values(theta[:, part.blocks.col_axis.block(k)], part.blocks.row_axis)
                outcomes[j] = Outcome(fit, share, found.iterations, None, found.solver, values)
        yield [outcomes[j] for j in range(len(outcomes))]


def finish_by_prox(
    problem: Problem, lam: float, support: Mask | None, outcomes: list[Outcome]
) -> list[Outcome]:
    """The outcomes of a generalised problem from those of its model.

    A conic solver leaves few digits under an exponential. If the penalty has a prox, the prox
    solver adds the others, and the gap is then one that trusts no solver.
    """
    from .prox.scheduler import solve_columns

    form = problem.solver_form
    assert isinstance(form, Generalised)
    if problem.penalty.scalar_prox is None:
        return [outcome._replace(of_model=None) for outcome in outcomes]
    (finished,) = solve_columns(
        form.block_columns(support),
        [lam],
        tol=FINISHED_GAP,
        max_iter=FINISHING_ITERATIONS,
        starts=[outcome.fit for outcome in outcomes],
    )
    return [
        ours._replace(iterations=theirs.iterations, solver=theirs.solver)
        for ours, theirs in zip(finished, outcomes, strict=True)
    ]


def solve_column(column: BlockColumn, lams: Sequence[float], solver: str) -> Iterator[Outcome]:
    """One block column of a `Problem`, at each λ."""
    minima = minimise_along(ColumnSubproblem(column, solver), lams, None)
    for lam, minimum in zip(lams, minima, strict=True):
        outcome = _column_outcome(column, lam, minimum)
        has_prox = column.penalty.scalar_prox is not None
        yield finish_by_descent(column, lam, outcome) if has_prox else outcome


def _column_outcome(column: BlockColumn, lam: float, minimum: Minimum) -> Outcome:
    answer = minimum.answer
    found = answer.found
    if not answer.is_solved:
        gap = DualityGap(column.objective(lam, column.zero), np.inf, column.null_objective)
        return Outcome(column.zero, gap, found.iterations, None, found.solver)
    fit = Fit.of_values(column.penalty.nearest_feasible(minimum.sparse.theta), column.axis)
    fit = column.complete(column.penalised_part(fit))
    objective = column.objective(lam, column.on_independent_columns(fit))
    difference = abs(objective - answer.objective - answer.subproblem.constant(lam))
    gap = DualityGap(objective, difference + found.error, column.null_objective)
    if column.penalty.is_norm:
        # This gap trusts no solver, but a block that is all but tied can make it loose.
        own = duality_gap(column, lam, fit)
        gap = own._replace(value=min(own.value, gap.value))
    dual = None if found.solver == "admm" else cross_checked(column, fit, answer.of_loss.z)
    return Outcome(fit, gap, found.iterations, dual, found.solver)


def _gap(minimum: Minimum, lam: float) -> DualityGap:
    answer = minimum.answer
    constant = answer.subproblem.constant(lam)
    if not answer.is_solved:
        return DualityGap(answer.objective + constant, np.inf, 0.0)
    size = answer.size
    return DualityGap(minimum.sparse.objective + constant, minimum.gap, size, size=size)
