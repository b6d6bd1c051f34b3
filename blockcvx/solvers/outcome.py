"""What every solver returns."""

from typing import NamedTuple

from blockcvx._utils.arrays import Floats
from blockcvx.core.block_column import Fit
from blockcvx.core.duality_gap import DualityGap


class Outcome(NamedTuple):
    """What a solver found for one block column, and how good it is."""

    fit: Fit
    gap: DualityGap
    iterations: int
    dual_residual: Floats | None = None  # CVXPY's dual variable, where it was the solver
