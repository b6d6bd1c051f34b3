"""`blockcvx certify`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..options import (
    ProblemOptions,
    Solver,
    Strength,
    SupportFile,
    load_support,
    load_theta,
    write_theta,
)
from ..output import AsJson, check_destination, finish
from ..verdicts import Claim, Require, as_record, exit_status


def command(
    data: ProblemOptions,
    strength: Strength,
    solver: Solver = "auto",
    support: SupportFile = None,
    truth: Annotated[str | None, Option(metavar="THETA", help="The true Θ*.")] = None,
    require: Require = Claim.SUCCESS,
    save: Annotated[Path | None, Option(metavar="CERT", help="Write the proof here.")] = None,
    out: Annotated[Path | None, Option(metavar="THETA", help="Write Θ̃ here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Prove whether the primal-dual witness succeeds."""
    from ...witness import certify

    strength.check()
    for file in (save, out):
        check_destination(file, *data.files, support, truth)
    problem = data.load()
    certificate = certify(
        problem,
        strength.value(problem),
        support=None if support is None else load_support(support, problem),
        truth=None if truth is None else load_theta(truth, problem),
        solver=solver,
    )
    if save is not None:
        certificate.save(save)
    if out is not None:
        write_theta(out, problem, certificate.theta)
    status = exit_status(certificate, require)
    if not as_json:
        finish(certificate, status)
    finish(as_record(certificate) | {"lambda_max": problem.lambda_max}, status)
