"""How far rounded scale factors can be from the true standard deviations of X's columns (F6)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Matrix, as_dense, is_sparse
from blockcvx._utils.rounding import above, below, down, gamma, power_of_two_above, up
from blockcvx.errors import InputError

MAX_RELATIVE_ERROR = 1e-6
CHUNK_ENTRIES = 1 << 20


class Scale(NamedTuple):
    """Each true scale factor over its rounded one, and the inverse, is within `error` of 1."""

    factors: Floats
    error: float


def enclose_scale(X: Matrix, sample_weight: Floats | None, factors: Floats) -> Scale:
    """(F6) Bound the error of `factors`, which are not trusted. A constant column's becomes 1."""
    d, p = X.shape
    s = np.ones(d) if sample_weight is None else sample_weight
    counted = s > 0
    shares = s / power_of_two_above(s.max())
    sums = np.zeros(p)
    squares = np.zeros(p)
    varies = np.zeros(p, dtype=bool)
    for columns, shifted in _shifted_columns(X, shares):
        sums[columns] = shares @ shifted
        squares[columns] = shares @ (shifted * shifted)
        varies[columns] = counted @ (shifted != 0)

    total_low = below(shares.sum(), d)
    total_high = above(shares.sum(), d)
    squares_low = below(squares, d + 4)
    squares_high = above(squares, d + 4)
    # By Cauchy-Schwarz, the root bounds the sum of the terms' magnitudes.
    sums_error = above(gamma(d + 2) * np.sqrt(squares_high * total_high), 3)
    sums_low = np.maximum(down(abs(sums) - sums_error), 0)
    sums_high = up(abs(sums) + sums_error)
    variance_low = down(down(squares_low - above(sums_high**2 / total_low, 2)) / total_high)
    variance_high = up(up(squares_high - below(sums_low**2 / total_high, 2)) / total_low)
    with np.errstate(all="ignore"):
        too_small = up(up(np.sqrt(variance_high)) / factors)
        too_large = up(factors / np.maximum(down(np.sqrt(variance_low)), 0))
        errors = np.where(varies, np.maximum(too_small, too_large) - 1, 0.0)
    for column in np.flatnonzero(~(errors <= MAX_RELATIVE_ERROR)):
        raise InputError(
            f"column {column} of X varies too little, under the sample weights, for its standard "
            "deviation to be bounded: change its units or drop it"
        )
    return Scale(np.where(varies, factors, 1.0), float(errors.max()))


def _shifted_columns(X: Matrix, shares: Floats) -> Iterator[tuple[Indices, Matrix]]:
    """The columns, each less a number near its mean, so that its variance does not cancel."""
    dense = np.arange(X.shape[1])
    if is_sparse(X):
        # Zero will do for a column that is zero on half of the weight.
        is_mostly_zero = shares @ (X != 0) <= shares.sum() / 2
        yield dense[is_mostly_zero], X[:, is_mostly_zero]
        dense = dense[~is_mostly_zero]
    step = max(CHUNK_ENTRIES // X.shape[0], 1)
    for start in range(0, len(dense), step):
        columns = dense[start : start + step]
        values = as_dense(X[:, columns])
        anchor = values[shares.argmax()]  # a constant column then becomes exactly zero
        yield columns, values - (anchor + shares @ (values - anchor) / shares.sum())
