"""The optimality conditions of a block: S is a subgradient of w‖·‖ at Θ exactly when

‖S‖_* ≤ w    and    ⟨S, Θ⟩ = w‖Θ‖.
"""

from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats


class KktResiduals(NamedTuple):
    """How far each block is from the two conditions.

    Attributes:
        dual_excess: ‖S‖_* − w, which must not be positive.
        slack: w‖Θ‖ − ⟨S, Θ⟩, which must be zero.
        penalty: w‖Θ‖, the scale of the slack.
    """

    dual_excess: Floats
    slack: Floats
    penalty: Floats


def kkt_residuals(
    *, norms: Floats, dual_norms: Floats, inner_products: Floats, weights: Floats | float
) -> KktResiduals:
    """From each block's ‖Θ‖, ‖S‖_* and ⟨S, Θ⟩. A zero block costs nothing, even at weight inf."""
    penalty = np.where(norms > 0, weights, 0.0) * norms
    return KktResiduals(dual_norms - weights, penalty - inner_products, penalty)
