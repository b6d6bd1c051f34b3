"""`blockcvx battery`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from blockcvx._utils.text import plain
from blockcvx.cli.output import AsJson, Exit, finish
from blockcvx.errors import InputError


def command(
    folder: Annotated[Path, Argument(help="Where the cases are written, or were.")],
    answers: Annotated[
        Path | None, Option("--score", metavar="ANSWERS", help="Score this folder of answers.")
    ] = None,
    format: Annotated[str | None, Option(help="csv (the default), mat or npz.")] = None,
    penalty: Annotated[
        str | None,
        Option(help="The penalties to export, such as l1,elastic-net. By default all norms."),
    ] = None,
    loss: Annotated[
        str | None,
        Option(help="The losses to export, such as logistic,poisson. By default squared."),
    ] = None,
    supports: Annotated[
        str | None,
        Option(
            help="What the solver can do, such as groups,weights, or none. By default all but "
            "tasks and missing."
        ),
    ] = None,
    seed: Annotated[
        int | None, Option(help="The seed of the cases' random data. By default 0.")
    ] = None,
    digits: Annotated[
        int | None, Option(help="Also write solutions to this many digits, with proved errors.")
    ] = None,
    tol: Annotated[float, Option(help="Largest relative suboptimality that passes.")] = 1e-6,
    require_support: Annotated[bool, Option(help="Whether a wrong support fails.")] = True,
    as_json: AsJson = False,
) -> None:
    """Export test cases for another solver, or score its answers."""
    from blockcvx.testing import export_battery, score_answers

    if answers is None:
        features = _words(supports and supports.replace("-", "_"))
        names = export_battery(
            folder,
            (format or "csv").lower(),
            _words(penalty),
            features,
            losses=_words(loss),
            seed=seed or 0,
            digits=digits,
        )
        finish({"cases": names} if as_json else plain(f"Wrote {len(names)} cases to {folder}"))
    if {format, penalty, loss, supports, seed, digits} != {None}:
        raise InputError(
            "--format, --penalty, --loss, --supports, --seed and --digits are for the export: "
            "drop them"
        )
    report = score_answers(folder, answers, tol, support=require_support)
    status = Exit.SUCCESS if report.passed else Exit.FAILURE if report.failures else Exit.UNDECIDED
    finish(report.to_dict() if as_json else report, status)


def _words(typed: str | None) -> list[str] | None:
    if typed is None:
        return None
    return [word for word in typed.lower().replace(",", " ").split() if word != "none"]
