"""Screening bounds: upper bounds on the dual norms of all blocks, kept current at little cost."""

import math

import numpy as np

from blockcvx._utils.arrays import Floats, Indices
from blockcvx.core.block_column import PenalisedColumn

from .full_gradient import FullGradient

MAX_SINGLE_ERROR = 0.06  # the share of λ that single precision may add to a bound


class DualNormBounds:
    """Bounds on ‖X_iᵀR‖_*/(n·w_i) for the blocks of one block column.

    A bound that is too high can only enlarge the gap, so no shortcut here can fake convergence.

    Attributes:
        residual: the present R.
        upper: the bounds at R, once `refresh_bounds` has run and the solver has put in the
            working set's own.
        at_full_gradient: the bounds at the residual of the last full gradient.
        needs_full_gradient: whether `refresh_bounds` must pass over X for this block column.
    """

    def __init__(self, column: PenalisedColumn, gradient: FullGradient, residual: Floats) -> None:
        self.column = column
        self.gradient = gradient
        self.residual = residual
        self.upper = np.empty(0)
        self.at_full_gradient = self.upper
        self.needs_full_gradient = True
        self._residual_at_full_gradient = residual
        # How far each dual norm can move per unit of change in R.
        self._rates = gradient.gains(column) * column.inverse_weights / column.design.n_samples
        self._largest_rate = float(self._rates.max())

    def screen(self, residual: Floats, working_blocks: Indices, lam: float) -> None:
        """Move to a new R. If that is so near that no other block can violate, spare a pass."""
        shift = residual - self._residual_at_full_gradient
        self.residual = residual
        self.upper = self.at_full_gradient + self._rates * math.sqrt(np.vdot(shift, shift))
        self.upper[working_blocks] = 0
        self.needs_full_gradient = not self.upper.max() < lam

    def allows_single(self, residual_norm: float, lam: float) -> bool:
        """Whether single precision is accurate enough. The first pass only has to rank blocks."""
        is_first = not len(self.at_full_gradient)
        error = self._largest_rate * self.gradient.roundoff * residual_norm
        return is_first or error < MAX_SINGLE_ERROR * lam

    def reset(self, dual_norms: Floats, error: float) -> None:
        """Take a full gradient's dual norms, which are as good as if R were off by `error`."""
        if error:
            dual_norms += self._rates * error
        self.at_full_gradient = dual_norms
        self.upper = dual_norms.copy()
        self.needs_full_gradient = False
        self._residual_at_full_gradient = self.residual


def refresh_bounds(batch: list[DualNormBounds], lam: float) -> None:
    """Take one pass over X for those of `batch` that need it. All must have the same design."""
    stale = [bounds for bounds in batch if bounds.needs_full_gradient]
    if not stale:
        return
    gradient = stale[0].gradient
    in_single = gradient.single is not None
    scales = []
    scaled_residuals = []
    for bounds in stale:
        norm = math.sqrt(np.vdot(bounds.residual, bounds.residual))
        unit = math.ldexp(1.0, math.frexp(norm)[1])  # a power of two, so that scaling is exact
        in_single = in_single and bounds.allows_single(norm, lam)
        scales.append((norm, unit))
        scaled_residuals.append(bounds.residual * (1 / unit))

    correlation = gradient.correlate(scaled_residuals, in_single)

    start = 0
    for bounds, (norm, unit) in zip(stale, scales, strict=True):
        stop = start + len(bounds.column.responses)
        dual_norms = bounds.column.dual_norms(correlation[:, start:stop]) * unit
        bounds.reset(dual_norms, error=gradient.roundoff * norm if in_single else 0.0)
        start = stop
