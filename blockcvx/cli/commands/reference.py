"""`blockcvx reference`."""

from typing import Annotated

from typer import Option

from blockcvx.cli.coefficients import ThetaFile, save_theta
from blockcvx.cli.options import LambdaChoice, ProblemOptions
from blockcvx.cli.output import AsJson, Exit, finish


def command(
    data: ProblemOptions,
    lam_choice: LambdaChoice,
    digits: Annotated[int, Option(min=1, help="How many digits are to be proved.")] = 50,
    out: ThetaFile = None,
    as_json: AsJson = False,
) -> None:
    """Solve to any precision, with proved error bounds."""
    from blockcvx.io.writing import table_format
    from blockcvx.testing.reference import reference_solution

    lam_choice.check()
    if out is not None:
        table_format(out, for_decimals=True)  # refuse it before the long solve
    problem = data.load()
    reference = reference_solution(problem, lam_choice.value(problem), digits)
    if out is not None:
        theta, intercept = map(reference.as_decimals, (reference.theta, reference.intercept))
        save_theta(out, problem, theta, intercept)
    status = Exit.SUCCESS if reference.converged else Exit.UNDECIDED
    finish(reference.to_dict() if as_json else reference, status)
