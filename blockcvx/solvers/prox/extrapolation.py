"""Warm-start extrapolation: the next point of a path, by a straight line through the last two."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, Indices

MAX_STEP = 1.5  # times the last step in λ


class PathPoint(NamedTuple):
    """The solution at one λ: `theta` on the working set's `rows`, and every block's dual norm."""

    lam: float
    rows: Indices
    theta: Floats
    dual_norms: Floats


def can_extrapolate(path: Sequence[PathPoint], lam: float) -> bool:
    """Whether there are two points, and `lam` lies a little below them."""
    if len(path) < 2:
        return False
    before, last = path
    return 0 < last.lam - lam < MAX_STEP * (before.lam - last.lam)


def extrapolate(
    path: Sequence[PathPoint], lam: float, n_rows: int, is_linear: bool
) -> tuple[Floats, Floats]:
    """Guess Θ on the last point's rows, and the dual norms, at `lam`. Zeros of Θ stay zero.

    Unless `is_linear`, Θ is taken to grow with log λ, as it does under a loss with exponentials.
    """
    before, last = path
    step = (last.lam - lam) / (before.lam - last.lam)
    # A row that was not in the earlier working set reads the row of zeros at the end.
    padded = np.vstack([before.theta, np.zeros(before.theta.shape[1])])
    places = np.full(n_rows, len(before.rows))
    places[before.rows] = np.arange(len(before.rows))
    earlier = padded[places[last.rows]]
    growth = step if is_linear else np.log(last.lam / lam) / np.log(before.lam / last.lam)
    theta = last.theta + growth * (last.theta - earlier) * (last.theta != 0)
    dual_norms = last.dual_norms + step * (last.dual_norms - before.dual_norms)
    return theta, np.maximum(dual_norms, 0)
