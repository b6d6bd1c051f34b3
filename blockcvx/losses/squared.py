"""½‖R‖², for the residual R = Y − XΘ. Its negative gradient in XΘ is R itself."""

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from blockcvx._utils.arrays import Floats

if TYPE_CHECKING:
    from cvxpy import Expression


@dataclass(frozen=True)
class Squared:
    """The loss of least squares, summed over the samples."""

    def value(self, residual: Floats) -> float:
        return 0.5 * float(np.vdot(residual, residual))

    def cvxpy_form(self, cp: ModuleType, residual: "Expression") -> "Expression":
        return cp.sum_squares(residual) / 2

    def fenchel_gap(self, value: float, dual_scale: float) -> float:
        """The loss's part of the duality gap at the dual point `dual_scale`·R, given its `value`.

        That is ½‖R − U‖². Unlike primal minus dual, it subtracts no large numbers.
        """
        return (1 - dual_scale) ** 2 * value
