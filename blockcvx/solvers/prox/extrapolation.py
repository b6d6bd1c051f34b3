"""Warm starts: the next point of a path, by a straight line through the last two."""

import math

from numba import types

from blockcvx._utils.arrays import Floats

from .compiling import VECTOR, inlined, kernel, shared, tuple_type
from .loops import copy
from .screening import Bounds

MAX_STEP = 1.5  # times the last step in λ


@inlined
def step_lengths(before: float, last: float, lam: float, is_linear: bool) -> tuple[float, float]:
    """How many times their last change the dual norms and Θ will change from `last` to `lam`.

    Both are 0 unless `lam` lies a little below. Unless `is_linear`, Θ is taken to grow with log λ,
    as it does under a loss with exponentials.
    """
    if not 0 < last - lam < MAX_STEP * (before - last):
        return 0.0, 0.0
    length = (last - lam) / (before - last)
    return length, length if is_linear else math.log(last / lam) / math.log(before / last)


@shared
@kernel(types.void(VECTOR, VECTOR, types.float64, VECTOR))
def extrapolate(latest: Floats, earlier: Floats, length: float, out: Floats) -> None:
    """`out`, which may be `latest`, gets the guess, and `earlier` gets `latest`. Zeros stay."""
    for e in range(len(latest)):
        value = latest[e]
        out[e] = value + length * (value - earlier[e]) if length and value else value
        earlier[e] = value


@shared
@kernel(types.void(tuple_type(Bounds), types.boolean, types.float64, VECTOR))
def guess_dual_norms(bounds: Bounds, is_new_lam: bool, length: float, out: Floats) -> None:
    """Extrapolated at a new λ if `length` allows it, and otherwise the upper bounds."""
    if is_new_lam:
        extrapolate(bounds.at_full_gradient, bounds.earlier, length, out)
    if not is_new_lam or not length:
        copy(out, bounds.upper, len(out))
