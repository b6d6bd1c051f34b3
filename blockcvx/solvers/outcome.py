"""What every solver returns."""

from typing import TYPE_CHECKING, NamedTuple

from blockcvx._utils.arrays import Floats
from blockcvx.core.block_column import Fit
from blockcvx.core.duality_gap import DualityGap

if TYPE_CHECKING:
    from cvxpy import Variable


class ModelValues(NamedTuple):
    """A `Model`'s solution besides Θ: minus a subgradient of its loss, and its variables."""

    multiplier: Floats
    variables: dict["Variable", Floats]


class Outcome(NamedTuple):
    """What a solver found for one block column, and how good it is."""

    fit: Fit
    gap: DualityGap
    iterations: int
    dual_residual: Floats | None = None  # CVXPY's dual variable, where it was the solver
    solver: str | None = None  # if it is not the one of the settings
    of_model: ModelValues | None = None
    intercept: Floats | None = None  # in the user's units, if it takes a solve to find
