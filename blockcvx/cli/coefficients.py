"""Θ and its intercept, as `solve` and `certify` save and print them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from blockcvx._utils.text import listing, plain

from .destinations import Output

if TYPE_CHECKING:
    from blockcvx._utils.arrays import Array, Floats
    from blockcvx.core.problem import Problem

ThetaFile = Annotated[
    Path | None,
    Option(metavar="THETA", help="Write Θ here, with any intercept as its last row."),
    Output.TABLE,
]


def save_theta(file: Path, problem: "Problem", theta: "Array", intercept: "Array") -> None:
    from blockcvx.io import write_theta

    fitted = intercept if problem.fit_intercept else None
    write_theta(file, theta, fitted, problem.feature_names, problem.response_names)


def intercept_lines(problem: "Problem", intercept: "Floats") -> list[str]:
    """One line, or none if no intercept was fitted."""
    import numpy as np

    if not problem.fit_intercept:
        return []
    values = [f"{value:.10g}" for value in np.atleast_1d(intercept)]
    if problem.response_names is not None:
        pairs = zip(problem.response_names, values, strict=True)
        values = [f"{plain(name)} {value}" for name, value in pairs]
    return [f"Intercept: {listing(values, len(values))}"]
