"""The independent ℓ∞ problems of a block column, and their inactive blocks along a piece."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, is_sparse
from blockcvx.core.partition import Axis

from .homotopy import LIKELY_SHARE, ROUNDING, Homotopy, Piece, l1_norms, tangents
from .intervals import Interval
from .pattern import Pattern, Spend, at
from .restricted import RestrictedColumn

CLEAN_CROSSING = 1e-5  # the most, relatively, over which a ratio that crosses 1 is undecided


class Groups(NamedTuple):
    """The sets of rows that each have one ℓ∞ norm, with the block and the weight of each."""

    axis: Axis
    blocks: Indices
    weights: Floats


class DualFeasibility(NamedTuple):
    """The τ of a piece at which every inactive ratio is below 1. None stands for no τ."""

    sure: Interval | None
    possible: Interval | None
    worst_block: Callable[[float], int]  # the block with the largest ratio at a τ


class Subproblems:
    """A block column as independent problems with an ℓ∞ norm on each group.

    `LInf` is one problem whose groups are the blocks. `L1` is one problem per response, whose
    groups are single entries.

    Attributes:
        responses: those of each subproblem.
        active, inactive: the groups of the penalised blocks in the support, and outside it.
    """

    def __init__(self, restricted: RestrictedColumn, spend: Spend) -> None:
        column = restricted.column
        design = column.design
        r = len(column.responses)
        is_separable = column.penalty.is_separable
        self.restricted = restricted
        self.responses = [slice(c, c + 1) for c in range(r)] if is_separable else [slice(0, r)]
        self.active = self._groups(restricted.blocks)
        self.inactive = self._groups(restricted.inactive)
        self._spend = spend
        self._inactive_rows = column.axis.members(restricted.inactive)
        self._inactive_norms = self.inactive.axis.sums(design.column_norms[self._inactive_rows])
        self._leftover_correlation = restricted.leftover_correlation[self._inactive_rows]
        self._basis_correlation = None  # XᵀQ, which for a sparse X could be far larger than X
        if not is_sparse(design.X):
            spend(0.5 * design.X.size * restricted.basis.shape[1])
            self._basis_correlation = design.correlate(restricted.basis)[self._inactive_rows]

    def _groups(self, blocks: Indices) -> Groups:
        column = self.restricted.column
        axis = column.axis.select(blocks)
        if column.penalty.is_separable:
            blocks = axis.expand(blocks)
            axis = Axis(np.ones(axis.length, dtype=np.intp))
        return Groups(axis, blocks, column.weights[blocks])

    def Y_magnitude(self, responses: slice) -> float:
        """The norm that the rounding error of these responses is relative to."""
        return float(np.linalg.norm(self.restricted.Y_magnitudes[responses]))

    def homotopy(self, responses: slice) -> Homotopy:
        """The homotopy of one subproblem, at its start."""
        restricted = self.restricted
        Y = restricted.Y[:, responses]
        pattern = Pattern(restricted.X, Y, self.active.axis, self.active.weights, self._spend)
        return Homotopy(pattern, restricted.column_norms, self.Y_magnitude(responses))

    def dual_feasibility(self, piece: Piece, responses: slice) -> DualFeasibility:
        """Test the inactive blocks on the whole of a piece."""
        axis, blocks, weights = self.inactive
        correlation = self._inactive_correlation(piece, responses)
        threshold = np.stack([np.zeros(len(weights)), weights])  # the line τ·w
        error = np.outer(piece.error, self._inactive_norms * np.sqrt(correlation.shape[2]))
        error[1] += ROUNDING * weights

        def dual_norms(tau: float) -> Floats:
            return l1_norms(axis, at(correlation, tau))

        def worst_block(tau: float) -> int:
            return int(blocks[np.argmax(dual_norms(tau) / weights)])

        # Each dual norm is convex in τ, so one that is feasible at both ends is so between them.
        ends = [tau for tau in piece.interval if tau < np.inf]
        is_close = [dual_norms(tau) >= at(threshold - error, tau) for tau in ends]
        close = np.flatnonzero(np.any(is_close, axis=0))
        if not len(close):
            return DualFeasibility(piece.interval, piece.interval, worst_block)
        close_axis = axis.select(close)
        line = correlation[:, axis.members(close)]
        sure = _below(close_axis, line, (threshold - error)[:, close], piece.low, piece.high)
        possible = _below(close_axis, line, (threshold + error)[:, close], piece.low, piece.high)
        if sure and possible:
            sure, possible = _narrow_crossings(sure, possible, piece)
        return DualFeasibility(sure, possible, worst_block)

    def _inactive_correlation(self, piece: Piece, responses: slice) -> Floats:
        """The line of XᵀR on the rows of the inactive blocks."""
        design = self.restricted.column.design
        basis = self.restricted.basis
        rows = self._inactive_rows
        residuals = np.hstack(list(piece.residual))  # the value at τ = 0 beside the slope
        if self._basis_correlation is None:
            self._spend(8.0 * (design.X.size + basis.size + len(rows)) * residuals.shape[1])
            products = design.correlate(basis @ residuals)[rows]
        else:
            self._spend((0.5 * self._basis_correlation.size + 8.0 * len(rows)) * residuals.shape[1])
            products = self._basis_correlation @ residuals
        line = np.stack(np.hsplit(products, 2))
        line[0] += self._leftover_correlation[:, responses]
        return line


def _narrow_crossings(
    sure: Interval, possible: Interval, piece: Piece
) -> tuple[Interval, Interval]:
    """The two intervals, with their ends brought closer wherever a ratio crosses 1 cleanly.

    The error estimate must be large to catch ties, but such a crossing lies near its middle.
    """
    inner = list(sure)
    outer = list(possible)
    for side, (near, far) in enumerate(zip(sure, possible, strict=True)):
        if piece.low < far < piece.high and abs(near - far) < CLEAN_CROSSING * far:
            middle = (near + far) / 2
            half_width = LIKELY_SHARE * (near - far) / 2
            inner[side] = middle + half_width
            outer[side] = middle - half_width
    return (inner[0], inner[1]), (outer[0], outer[1])


def _below(axis: Axis, line: Floats, limit: Floats, low: float, high: float) -> Interval | None:
    """The part of [low, high] on which every |block|₁ of `line` is under its line in `limit`."""
    ends = [low, high]
    for side, inwards in enumerate((1.0, -1.0)):
        while ends[side] < np.inf:  # Newton's method: finite, as the norms are piecewise linear
            excess = tangents(axis, line, ends[side])[1] - limit
            start, slope = excess[:, at(excess, ends[side]) > 0]
            if (slope * inwards >= 0).any():
                return None
            step = inwards * np.max(inwards * -start / slope, initial=-np.inf)
            if not inwards * step > inwards * ends[side]:
                break
            ends[side] = float(step)
            if ends[0] >= ends[1]:
                return None
    return ends[0], ends[1]
