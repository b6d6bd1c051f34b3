"""Bounds that hold in spite of rounding. docs/proof.md derives each of them.

`up` and `down` wrap one correctly rounded operation: `up(a * b)` is at least the real product.
"""

from typing import TypeVar

import numpy as np

from .arrays import Array, Floats

Real = TypeVar("Real", float, Floats)

UNIT_ROUNDOFF = 2.0**-53
# No norm bound is smaller, so that relative allowances also cover underflow (R3).
FLOOR = 2.0**-460


def up(rounded: Real) -> Real:
    return np.nextafter(rounded, np.inf)


def down(rounded: Real) -> Real:
    return np.nextafter(rounded, -np.inf)


def gamma(roundings: int) -> float:
    """At least γ_n = nu/(1 − nu), the relative error of n successive roundings (R1)."""
    return 1.01 * UNIT_ROUNDOFF * roundings


def above(computed: Real, roundings: int) -> Real:
    """An upper bound on a sum of non-negative products, or a norm, from its computed value (R2).

    The four spare roundings pay for this very line, and FLOOR for underflow.
    """
    return computed * (1 + gamma(roundings + 4)) + 2 * FLOOR


def below(computed: float | Floats, roundings: int) -> Floats:
    """The matching lower bound. It is zero if the computation overflowed."""
    bound = computed * (1 - gamma(roundings + 4)) - 2 * FLOOR
    return np.where(bound < np.inf, np.maximum(bound, 0.0), 0.0)


def norm_above(array: Floats) -> float:
    """An upper bound on the Frobenius norm."""
    return above(np.sqrt(np.vdot(array, array)), array.size + 1)


def dot_above(left: Array, right: Array) -> float:
    """An upper bound on the inner product of two non-negative arrays."""
    return above(np.float64(np.vdot(left, right)), left.size)


def row_norms_above(matrix: Floats) -> Floats:
    return above(np.sqrt(np.einsum("ij,ij->i", matrix, matrix)), matrix.shape[1] + 1)


def power_of_two_above(positive: Real) -> Real:
    return np.ldexp(1.0, np.frexp(positive)[1])
