"""A solver's answer as the audit takes it: one Θ, which may be defective, or one for each λ."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx._utils.validation import as_real_array
from blockcvx.arguments.labelled import Labelled, unpack
from blockcvx.core.block_problem import BlockProblem, Theta
from blockcvx.errors import InputError

# For each layout of an array, the axes of λ, of the predictors and of any responses. The last is
# scikit-learn's for several responses.
_LAYOUTS: dict[int, list[tuple[int, ...]]] = {
    2: [(0, 1), (1, 0)],
    3: [(0, 1, 2), (2, 0, 1), (2, 1, 0)],
}


class Answer(NamedTuple):
    """A copy of a user's Θ, p×r and finite.

    Attributes:
        defect: why the Θ given has no objective at all. `theta` is then its transpose, or zero.
    """

    theta: Floats
    defect: str | None
    is_finite: bool


def as_answer(problem: BlockProblem, theta: Theta | Labelled) -> Answer:
    table = problem.table_of(theta)
    values = as_real_array("theta", table.values)
    shape = problem.theta_shape
    is_transposed = values.shape == shape[::-1] != shape
    if is_transposed:
        table = table.transposed()
        values = values.T

    defect = None
    non_finite = ~np.isfinite(values)
    if non_finite.any():
        first = ", ".join(map(str, np.argwhere(non_finite)[0]))
        defect = f"Θ holds NaN or infinity in {non_finite.sum()} entries, first at [{first}]."
        values = problem.as_theta(np.zeros(values.shape))
    elif values.shape != shape or table.rows or table.columns:
        values = problem.as_theta(table)
    if is_transposed and min(shape) > 1 and defect is None:
        defect = f"Θ is transposed: its shape is {shape[::-1]}, not {shape}."
    return Answer(values.copy(), defect, is_finite=not non_finite.any())


def as_points(problem: BlockProblem, name: str, thetas: Any, n_lams: int) -> Sequence[Any]:
    """A Θ for each λ, not yet checked, from a sequence or from an array with an axis for λ."""
    if hasattr(thetas, "shape"):
        return _slices(problem, name, thetas, n_lams)
    if not isinstance(thetas, Iterable) or isinstance(thetas, str | dict):
        raise InputError(f"{name} is a {type(thetas).__name__}: pass a list with a Θ for each λ")
    points = thetas if isinstance(thetas, Sequence) else list(thetas)
    if len(points) != n_lams:
        raise InputError(
            f"{name} has {len(points)} entries, but there are {n_lams} values of λ: pass a Θ for "
            "each, and leave out any λ that the solver did not reach"
        )
    return points


def _slices(problem: BlockProblem, name: str, array: Any, n_lams: int) -> Sequence[Any]:
    table = unpack(array)
    values = as_real_array(name, table.values)
    p, r = problem.theta_shape
    own_p = len(problem.in_own_columns(np.zeros((p, r))))
    wanted: list[tuple[int, ...]] = [(n_lams, n_rows, r) for n_rows in (p, own_p)]
    wanted += [shape[:2] for shape in wanted if r == 1]
    layouts = [
        axes for axes in _LAYOUTS.get(values.ndim, []) if values.transpose(axes).shape in wanted
    ]
    if not layouts:
        raise InputError(
            f"{name} has shape {values.shape}, but there are {n_lams} values of λ and Θ is "
            f"{(own_p, r)}: pass a list with a Θ for each λ, or an array with λ first or last"
        )
    axes, *others = layouts
    by_lam = values.transpose(axes)
    if not all(np.array_equal(by_lam, values.transpose(o), equal_nan=True) for o in others):
        raise InputError(
            f"{name} has shape {values.shape}, which does not show the order of its axes: pass a "
            f"list with a Θ for each λ, such as list({name}) if λ is first, or list({name}.T) for "
            "a vector Θ with λ last"
        )
    if hasattr(array, "dims"):  # xarray has labels on a third axis too
        return list(array.transpose(*(array.dims[axis] for axis in axes)))
    predictors = table.columns if axes[1] else table.rows
    return [Labelled(theta, rows=predictors) for theta in by_lam]
