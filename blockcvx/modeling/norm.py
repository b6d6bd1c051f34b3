"""Σ w_i‖Θ_i‖ as a CVXPY expression."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..partition import Axis
from ..penalties import Penalty
from ..validation import Floats


def column_norm(theta: Any, axis: Axis, penalty: Penalty, weights: Floats) -> Any:
    """The weighted sum of the norms of the blocks of one block column.

    Blocks of one size share one vectorised atom: an atom per block compiles far too slowly.
    """
    terms, r = [], theta.shape[1]
    for blocks, rows in axis.size_classes:
        blocks, rows = blocks[weights[blocks] > 0], rows[weights[blocks] > 0]
        if len(blocks):
            gathered = sparse.eye_array(axis.length, format="csr")[rows.ravel()] @ theta
            flat = cp.reshape(gathered, (len(blocks), rows.shape[1] * r), order="C")
            terms.append(weights[blocks] @ penalty.cvxpy_form(cp, flat, (rows.shape[1], r)))
    return sum(terms, cp.Constant(np.float64(0)))
