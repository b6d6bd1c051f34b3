"""`blockcvx audit`."""

from dataclasses import replace
from typing import Annotated

from typer import Argument, Option

from blockcvx.cli.options import LambdaChoice, ProblemOptions, load_theta
from blockcvx.cli.output import AsJson, Exit, finish
from blockcvx.errors import InputError


def command(
    data: ProblemOptions,
    lam_choice: LambdaChoice,
    theta: Annotated[str | None, Argument(metavar="THETA", help="The answer, p×r.")] = None,
    tol: Annotated[float, Option(help="Largest relative suboptimality that passes.")] = 1e-6,
    require_support: Annotated[
        bool, Option("--require-support", help="A wrong support fails too.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check another solver's Θ, and say why it is wrong."""
    from blockcvx.testing.auditing import audit

    lam_choice.check()
    if theta is None and data.target:
        theta = data.y
        data = replace(data, y=None)
    if theta is None:
        raise InputError("THETA is missing: give X, Y and THETA, or X and THETA with --target")
    problem = data.load()
    lam = lam_choice.value(problem)
    report = audit(problem, lam, load_theta(theta, problem, for_audit=True), tol)
    claims = [report.optimal, report.support_matches if require_support else True]
    status = Exit.FAILURE if False in claims else Exit.UNDECIDED if None in claims else Exit.SUCCESS
    finish(report.to_dict() if as_json else report, status)
