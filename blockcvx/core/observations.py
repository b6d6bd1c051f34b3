"""Checks that the observations of a problem, and its grid, suit its loss."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from blockcvx._utils import validation
from blockcvx._utils.arrays import Floats, Indices, Mask
from blockcvx._utils.text import plain
from blockcvx.errors import InputError, Option, SeparationError

if TYPE_CHECKING:
    from .problem import Problem


def check_responses(Y: Floats, missing: str) -> None:
    """Each block column has a tolerance in its own units, so each response must be in range."""
    if (is_missing := np.isnan(Y)).any():
        if missing == "error":
            try:
                validation.require_finite("Y", Y)
            except InputError as error:
                remedy = ", or leave missing responses out with ", Option("missing", "skip")
                raise InputError(*error.text, *remedy, argument="Y") from None
        Y = np.where(is_missing, 0.0, Y)
    faint = validation.checked_column_squares("Y", Y) < validation.SMALLEST_MAGNITUDE**2 * len(Y)
    for c in faint.nonzero()[0]:
        validation.require_moderate(f"the largest magnitude in Y[:, {c}]", np.abs(Y[:, c]).max())


def check_observations(problem: "Problem") -> None:
    """Refuse a response out of range, one with no rows, and a class that is absent."""
    loss = problem.loss
    if loss.couples_responses:
        if problem.task is not None:
            raise InputError(
                f"{loss!r} couples the responses, so they cannot be tasks: use Logistic() for "
                "tasks of two classes, or state a Problem for each task"
            )
        if problem.blocks.shape[1] > 1:
            raise InputError(
                f"{loss!r} couples the responses, so they must form one block column, but there "
                f"are {problem.blocks.shape[1]}: leave out ",
                Option("cols"),
            )
    loss.require_in_range(problem.Y)
    counts = _counts(problem, ~np.isnan(problem.Y))
    for name in _names(problem, counts == 0):
        weighted = "" if problem.sample_weight is None else " of positive weight"
        raise InputError(f"{name} has no rows{weighted} with a value: leave it out")
    if loss.couples_responses:
        for name in _names(problem, _counts(problem, problem.Y == 1) == 0):
            raise SeparationError(
                f"{name} is absent from the rows that count, so it cannot be fitted: leave it out"
            )
    elif problem.fit_intercept:
        signs = np.where(np.isnan(problem.Y), 0.0, loss.recession(problem.Y))
        for sign, absent in ((-1, 1), (1, 0)):
            for name in _names(problem, _counts(problem, signs == sign) == counts):
                cause = f"class {absent} is absent from {name}"
                raise SeparationError(
                    f"{cause if loss.has_classes else f'all counts in {name} are 0'}, so its "
                    "intercept would be infinite and there is no solution: leave it out"
                )


def _names(problem: "Problem", responses: Mask) -> Iterator[str]:
    return (response_name(problem, int(c)) for c in np.flatnonzero(responses))


def _counts(problem: "Problem", is_counted: Mask) -> Indices:
    """For each response, how many of its observations of positive weight are marked."""
    if problem.sample_weight is not None:
        is_counted = is_counted & (problem.sample_weight[:, None] > 0)
    if problem.task is None:
        return np.count_nonzero(is_counted, axis=0)
    return np.bincount(problem.task[is_counted[:, 0]], minlength=problem.theta_shape[1])


def response_name(problem: "Problem", c: int) -> str:
    """Column c of Θ as a message calls it: a task, a class or a response."""
    kind = "task" if problem.task is not None else "response"
    kind = "class" if problem.loss.couples_responses else kind
    if problem.theta_shape[1] == 1 and problem.task is None:
        return "Y"
    return f"{kind} {plain(repr(problem.response_names[c])) if problem.response_names else c}"
