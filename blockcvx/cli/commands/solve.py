"""`blockcvx solve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..options import (
    Jobs,
    ProblemOptions,
    Solver,
    Strength,
    SupportFile,
    Tolerance,
    load_support,
    write_theta,
)
from ..output import AsJson, Exit, attributes, check_destination, finish

FIELDS = (
    "lam",
    "status",
    "solver",
    "objective",
    "gap",
    "iterations",
    "support",
    "theta",
    "intercept",
)


def command(
    data: ProblemOptions,
    strength: Strength,
    solver: Solver = "auto",
    tol: Tolerance = 1e-8,
    max_iter: Annotated[int, Option(help="Most sweeps per block column.")] = 100_000,
    n_jobs: Jobs = None,
    support: SupportFile = None,
    out: Annotated[Path | None, Option(metavar="THETA", help="Write Θ here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate Θ at one λ."""
    from ...solving import solve

    strength.check()
    check_destination(out, *data.files, support)
    problem = data.load()
    allowed = None if support is None else load_support(support, problem)
    solution = solve(
        problem, strength.value(problem), solver, tol, allowed, max_iter=max_iter, n_jobs=n_jobs
    )
    if out is not None:
        write_theta(out, problem, solution.theta)
    status = Exit.SUCCESS if solution.converged else Exit.UNDECIDED
    if not as_json:
        finish(solution, status)
    record = attributes(solution, (*FIELDS, "subgradient")) | {"lambda_max": problem.lambda_max}
    finish(record | {"selected": list(problem.names_of(solution.support))}, status)
