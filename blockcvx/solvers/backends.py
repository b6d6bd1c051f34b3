"""The solvers behind one interface: for each λ, an outcome per block column."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from blockcvx._utils.arrays import Floats, Mask, is_sparse
from blockcvx._utils.progress import track
from blockcvx._utils.validation import as_count, as_n_jobs, as_number, require_choice
from blockcvx.core.block_column import BlockColumn
from blockcvx.core.duality_gap import duality_gap
from blockcvx.core.preprocessed import Preprocessed
from blockcvx.core.problem import Problem, require_problem
from blockcvx.errors import ConvergenceWarning, InputError, Option

from .outcome import Outcome

SOLVERS = ("auto", "prox", "clarabel", "scs")
MAX_ITER = 100_000


@dataclass(frozen=True)
class Settings:
    solver: str
    tol: float
    max_iter: int
    n_jobs: int | None

    @classmethod
    def checked(
        cls, problem: Problem, solver: str, tol: float, max_iter: int = MAX_ITER, n_jobs: Any = None
    ) -> "Settings":
        require_problem(problem)
        solver = solver.lower() if isinstance(solver, str) else solver  # as in cp.CLARABEL
        require_choice("solver", solver, SOLVERS)
        has_prox = problem.penalty.scalar_prox is not None
        if solver == "prox" and not has_prox:
            problem.penalty.require_norm('solver="prox"')
            raise InputError(
                f'solver is "prox", but {problem.penalty!r} has no prox: use ',
                Option("solver", "clarabel"),
            )
        if solver == "auto":
            solver = "prox" if has_prox else "clarabel"
        n_jobs = as_n_jobs(n_jobs)
        return cls(solver, as_number("tol", tol), as_count("max_iter", max_iter), n_jobs)

    def reached_max_iter(self, outcomes: Iterable[Outcome]) -> bool:
        """Whether some block column missed `tol` because its iterations ran out."""
        return any(
            outcome.iterations >= self.max_iter and not outcome.gap.meets(self.tol)
            for outcome in outcomes
        )


def solve_sequence(
    problem: Problem,
    lams: Sequence[float],
    settings: Settings,
    support: Mask | None = None,
    start: Floats | None = None,
    polished: bool = False,
) -> Iterator[list[Outcome]]:
    """Solve at each of `lams`, which must not increase. `start` is a Θ in the user's units.

    CVXPY's answers are always polished, the prox solver's on request.
    """
    positive = [lam for lam in lams if lam > 0]
    if len(positive) < len(lams):
        problem.penalty.require_unconstrained("lam is 0")
    if positive and settings.solver == "prox":
        from .prox.solver import solve_columns

        preprocessed = _cheapest_form(problem.preprocessed, len(positive))
        columns, starts = preprocessed.block_columns(support), None
        if start is not None:
            starts = preprocessed.split(problem.penalty.nearest_feasible(start), columns)
        yield from solve_columns(
            columns,
            positive,
            tol=settings.tol,
            max_iter=settings.max_iter,
            starts=starts,
            n_jobs=settings.n_jobs,
            polished=polished,
        )
    elif positive:
        from .conic import solve_with_cvxpy

        columns = problem.preprocessed.block_columns(support)
        for lam in positive:
            shown = track(columns, "Solving", len(columns))
            yield [
                solve_with_cvxpy(column, lam, settings.solver, support is None) for column in shown
            ]
    if len(positive) < len(lams):
        outcomes = list(
            map(_least_squares, problem.preprocessed.block_columns(support, least_squares=True))
        )
        yield from [outcomes] * (len(lams) - len(positive))


def _cheapest_form(problem: Preprocessed, n_lams: int) -> Preprocessed:
    """A tall X pays for its rows once, if passes and Gram matrices would cost more."""
    design = problem.design
    (d, p), r = design.X.shape, design.Y.shape[1]
    n_columns = problem.blocks.shape[1]
    passes = 4 * n_lams * (r + 4) + n_columns * p / 16
    if d >= 3 * p and passes >= p / 2 and d * p * n_lams > 200_000 and not is_sparse(design.X):
        return problem.compressed()
    return problem


def _least_squares(column: BlockColumn) -> Outcome:
    fit = column.complete(column.zero)
    return Outcome(fit, duality_gap(column, 0.0, fit), 0)


def warn_not_converged(what: str, settings: Settings, reached_max_iter: bool) -> None:
    """`reached_max_iter` says whether the limit stopped any of the solves that missed `tol`."""
    if settings.solver != "prox":
        remedy: list[str | Option] = ["try another solver"]
    elif reached_max_iter:
        remedy = ["raise ", Option("max_iter"), " or ", Option("tol")]
    else:
        remedy = ["the gap stopped falling, so raise ", Option("tol")]
        remedy += [" or try ", Option("solver", "clarabel")]
    failure = f"{what} did not converge to tol={settings.tol:g} with {settings.solver}: "
    warnings.warn(ConvergenceWarning(failure, *remedy), stacklevel=3)
