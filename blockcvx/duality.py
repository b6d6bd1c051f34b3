"""The duality gap of one block column: the one judge of every solver's answer."""

import math
from typing import NamedTuple

import numpy as np

from .partition import Axis
from .penalties import Penalty
from .validation import Floats

# Relative to P(0), a gap this small is rounding error.
GAP_FLOOR = 1e-14
# A tolerance is a share of P(Θ), but of no more than this many times its changeable part.
MOST_PER_CHANGEABLE = 10


class Assessment(NamedTuple):
    """`changeable` is the size of the part of the objective that depends on Θ."""

    objective: float
    gap: float
    null_objective: float
    changeable: float = np.inf

    def allowance(self, tol: float) -> float:
        """The largest gap that counts as converged.

        A part of Y that X cannot fit adds a constant to the objective, which must not widen it.
        """
        most = MOST_PER_CHANGEABLE * self.changeable + self.rounding
        floor = min(self.rounding, GAP_FLOOR * math.sqrt(self.null_objective * most))
        return tol * min(abs(self.objective), most) + floor

    @property
    def rounding(self) -> float:
        """The error in a difference of two objectives."""
        return GAP_FLOOR * self.null_objective

    def meets(self, tol: float) -> bool:
        return self.gap <= self.allowance(tol) < np.inf


def penalty_term(penalty: Penalty, axis: Axis, theta: Floats, thresholds: Floats) -> float:
    """Σ t_i‖Θ_i‖, where a block with t_i = 0 or Θ_i = 0 costs nothing."""
    if not len(axis):
        return 0.0
    norms = axis.per_block(penalty.value, theta)
    counted = (norms != 0) & (thresholds != 0)
    return float(norms[counted] @ thresholds[counted])


def duality_gap(
    *, residual_squares: float, penalty: float, alignment: float, infeasibility: float
) -> float:
    """The gap of ½‖R‖² + Σ t_i‖Θ_i‖ at the dual point U = R / max(1, infeasibility).

    `penalty` is Σ t_i‖Θ_i‖, `alignment` is ⟨Θ, XᵀR⟩ and `infeasibility` is the largest
    ‖X_iᵀR‖_* / t_i. Unlike primal minus dual, this form does not subtract the losses.
    """
    shrink = 1 / max(infeasibility, 1.0)
    return 0.5 * (1 - shrink) ** 2 * residual_squares + max(penalty - shrink * alignment, 0.0)
