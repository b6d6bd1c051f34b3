"""`solve`."""

from typing import Any

from blockcvx._utils.validation import as_number
from blockcvx.core.problem import Problem

from .backends import MAX_ITER, Settings, solve_sequence, warn_not_converged
from .solution import Solution


def solve(
    problem: Problem,
    lam: float,
    solver: str = "auto",
    tol: float = 1e-8,
    support: Any = None,
    *,
    start: Any = None,
    max_iter: int = MAX_ITER,
    n_jobs: int | None = None,
) -> Solution:
    """Minimise the problem's objective at one λ. λ = 0 is least squares, of least norm.

    Args:
        solver: "prox", "clarabel" or "scs". "auto" is "prox" if the penalty has a prox.
        tol: converged means gap ≤ tol·objective in each block column, up to rounding. A constant
            in the objective counts only up to ten times the part that Θ changes.
        support: p̄×r̄; blocks outside it are held at zero, unless they are unpenalised.
        start: a Θ for the prox solver to start from.
        max_iter: the most sweeps and Newton steps per block column of the prox solver.
        n_jobs: threads over block columns, -1 for all cores. Every count gives the same result.
            None runs one thread and leaves the BLAS library its own.

    Warns:
        ConvergenceWarning: if the gap misses `tol`; `status` says so too.
    """
    settings = Settings.checked(problem, solver, tol, max_iter, n_jobs)
    lam = as_number("lam", lam)
    support = None if support is None else problem.as_support(support)
    start = None if start is None else problem.as_theta(start, "start")
    (outcomes,) = solve_sequence(problem, [lam], settings, support, start)
    solution = Solution.from_outcomes(problem, lam, outcomes, settings.solver, settings.tol)
    if not solution.converged:
        what = f"the solve at λ = {lam:.6g} (gap {solution.gap:.2g})"
        warn_not_converged(what, settings, settings.reached_max_iter(outcomes))
    return solution
