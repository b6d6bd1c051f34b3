"""Screening bounds: upper bounds on the dual norms of all blocks, kept current at little cost."""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from blockcvx._utils.arrays import Floats, Indices
from blockcvx.core.block_column import PenalisedColumn

from .compiling import INDICES, FloatVector, kernel, shared, tuple_type
from .full_gradient import FullGradient

MAX_SINGLE_ERROR = 0.06  # the share of λ that single precision may add to a bound


class Bounds(NamedTuple):
    """Bounds on ‖X_iᵀR‖_*/(n·w_i) for the blocks of one block column, and their history.

    A bound that is too high can only enlarge the gap, so no shortcut here can fake convergence.

    Attributes:
        upper: the bounds at the present R, once the working set's own have been put in.
        at_full_gradient: the bounds at the residual of the last full gradient.
        rates: how far each dual norm can move per unit of change in R.
        earlier: `at_full_gradient` as it was a step back along the path.
        dropped_at: the λ at which each block last left the working set.
    """

    upper: FloatVector
    at_full_gradient: FloatVector
    rates: FloatVector
    earlier: FloatVector
    dropped_at: FloatVector


@shared
@kernel(types.boolean(tuple_type(Bounds), types.float64, INDICES, types.float64))
def screen(bounds: Bounds, distance: float, working_blocks: Indices, lam: float) -> bool:
    """Move to an R at `distance` from the last full gradient's. Returns whether a pass is needed.

    It is not if no block outside the working set can violate.
    """
    upper = bounds.upper
    for i in range(len(upper)):
        upper[i] = bounds.at_full_gradient[i] + bounds.rates[i] * distance
    for i in working_blocks:
        upper[i] = 0.0
    n_below = 0
    for i in range(len(upper)):
        n_below += upper[i] < lam
    return n_below < len(upper)


class Screening:
    """One block column's `bounds`, for the passes over X that it shares with others.

    Attributes:
        residual: the present R.
        residual_at_full_gradient: which each pass overwrites.
    """

    def __init__(
        self,
        column: PenalisedColumn,
        gradient: FullGradient,
        residual: Floats,
        residual_at_full_gradient: Floats,
    ) -> None:
        self.column = column
        self.gradient = gradient
        self.residual = residual
        self.residual_at_full_gradient = residual_at_full_gradient
        self.bounds = Bounds(*np.zeros((len(Bounds._fields), len(column.axis))))
        rates = gradient.gains(column) * column.inverse_weights
        np.divide(rates, column.design.n_samples, out=self.bounds.rates)
        self._largest_rate = 0.0  # the first pass only has to rank the blocks

    def allows_single(self, residual_norm: float, lam: float) -> bool:
        """Whether single precision is accurate enough."""
        error = self._largest_rate * self.gradient.roundoff * residual_norm
        return error < MAX_SINGLE_ERROR * lam

    def reset(self, dual_norms: Floats, error: float) -> None:
        """Take a full gradient's dual norms, which are as good as if R were off by `error`."""
        upper, at_full_gradient, rates, _, _ = self.bounds
        if error:
            dual_norms += rates * error
        upper[:] = at_full_gradient[:] = dual_norms
        self.residual_at_full_gradient[:] = self.residual
        self._largest_rate = self._largest_rate or float(rates.max())


def refresh_bounds(stale: list[Screening], lam: float) -> None:
    """Take one pass over X for several block columns. All must have the same design."""
    gradient = stale[0].gradient
    in_single = gradient.single is not None
    scales = []
    scaled_residuals = []
    for screening in stale:
        norm = math.sqrt(np.vdot(screening.residual, screening.residual))
        unit = math.ldexp(1.0, math.frexp(norm)[1])  # a power of two, so that scaling is exact
        in_single = in_single and screening.allows_single(norm, lam)
        scales.append((norm, unit))
        scaled_residuals.append(screening.column.design.on_whole_rows(screening.residual / unit))

    correlation = gradient.correlate(scaled_residuals, in_single)

    start = 0
    for screening, (norm, unit) in zip(stale, scales, strict=True):
        stop = start + len(screening.column.responses)
        own = screening.column.design.from_whole_columns(correlation[:, start:stop])
        dual_norms = screening.column.dual_norms(own) * unit
        screening.reset(dual_norms, error=gradient.roundoff * norm if in_single else 0.0)
        start = stop
