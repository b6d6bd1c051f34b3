"""Whether the unpenalised columns let the loss fall for ever, so that no solution exists."""

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.losses import Loss

from .design import GeneralisedDesign

ROUNDED_MARGIN = 1e-10  # a negative margin of a smaller share of its terms is rounding error


def is_separated(basis: GeneralisedDesign, loss: Loss) -> bool:
    """Whether a change of z in the span of `basis` lowers some observation's loss, and raises none.

    The linear program maximises the sum of the margins, each kept within [0, 1]. So its optimum is
    either 0 or at least 1.
    """
    from scipy import sparse
    from scipy.optimize import LinearConstraint, milp

    signs = loss.recession(basis.Y)
    is_observed = np.broadcast_to(basis.shares > 0, signs.shape).ravel(order="F")
    if not signs.ravel(order="F")[is_observed].any():
        return False
    directions: Floats = np.where(signs, signs, 1.0)
    sizes = np.abs(basis.X).max(axis=1, keepdims=True)  # only the sign of a margin matters
    rows, columns, values = basis.flattened(directions / np.where(sizes, sizes, 1.0))
    margins = sparse.csr_array((values, (rows, columns)), shape=(signs.size, columns.max() + 1))
    if loss.couples_responses:  # each row may shift by any amount
        shifts = sparse.vstack([sparse.diags_array(line) for line in directions.T])
        margins = sparse.hstack([margins, shifts], format="csr")
    margins = margins[is_observed]
    largest = np.abs(signs).ravel(order="F")[is_observed]
    result = milp(
        -margins.sum(axis=0),
        constraints=LinearConstraint(margins, 0, largest),
        bounds=(-np.inf, np.inf),
    )
    if result.fun is None or -result.fun < 0.5:
        return False
    # The solver's tolerance would let one far point hide the overlap of all the others.
    rounding = ROUNDED_MARGIN * (abs(margins) @ np.abs(result.x)).max()
    return bool((margins @ result.x).min() >= -rounding)
