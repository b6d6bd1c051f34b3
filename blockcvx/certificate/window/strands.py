"""The independent ℓ∞ problems of a block column, and their inactive blocks along a piece."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, is_sparse
from blockcvx.core.partition import Axis

from .homotopy import LIKELY, ROUNDING, Homotopy, Piece, block_sums, tangents
from .intervals import Interval
from .pattern import Pattern, at
from .restriction import Restriction

CLEAN_CROSSING = 1e-5  # the most, relatively, over which such a crossing is in doubt


class Units(NamedTuple):
    """Groups of rows that share one level, each with its block and its weight."""

    axis: Axis
    blocks: Indices
    weights: Floats


class Strands:
    """`LInf` is one problem whose units are the blocks. `L1` is one problem per response, whose
    units are single entries."""

    def __init__(self, restriction: Restriction, spend: Callable[[float], None]) -> None:
        self.restriction, self._spend, column = restriction, spend, restriction.column
        self._entrywise, r = column.penalty.is_separable, len(column.responses)
        self.responses = [slice(c, c + 1) for c in range(r)] if self._entrywise else [slice(0, r)]
        self.inside = self._units(restriction.blocks)
        self.outside = self._units(restriction.outside)
        self._rows = column.axis.members(restriction.outside)
        self._gains = self.outside.axis.sums(restriction.all_lengths[self._rows])
        self._leftover = restriction.leftover_correlation[self._rows]
        self._coupling = None  # XᵀQ, which for a sparse X could be far larger than X
        if not is_sparse(column.design.X):
            spend(0.5 * column.design.X.size * restriction.basis.shape[1])
            self._coupling = column.design.correlate(restriction.basis)[self._rows]

    def _units(self, blocks: Indices) -> Units:
        column = self.restriction.column
        axis = column.axis.select(blocks)
        if self._entrywise:
            axis, blocks = Axis(np.ones(axis.length, dtype=np.intp)), axis.expand(blocks)
        return Units(axis, blocks, column.weights[blocks])

    def size(self, responses: slice) -> float:
        return float(np.linalg.norm(self.restriction.sizes[responses]))

    def homotopy(self, responses: slice) -> Homotopy:
        small, units = self.restriction, self.inside
        pattern = Pattern(small.X, small.Y[:, responses], units.axis, units.weights, self._spend)
        return Homotopy(pattern, small.lengths, self.size(responses))

    def _correlation(self, piece: Piece, responses: slice) -> Floats:
        small, X = self.restriction, self.restriction.column.design.X
        both = np.hstack(list(piece.residual))
        if self._coupling is None:
            self._spend(8.0 * (X.size + small.basis.size + len(self._rows)) * both.shape[1])
            both = small.column.design.correlate(small.basis @ both)[self._rows]
        else:
            self._spend((0.5 * self._coupling.size + 8.0 * len(self._rows)) * both.shape[1])
            both = self._coupling @ both
        line = np.stack(np.hsplit(both, 2))
        line[0] += self._leftover[:, responses]
        return line

    def clear_parts(
        self, piece: Piece, responses: slice
    ) -> tuple[Interval | None, Interval | None, Callable[[float], int]]:
        """Where on the piece every inactive norm is surely below 1, and where it possibly is.

        The third result names the block with the largest norm at a τ.
        """
        axis, blocks, weights = self.outside
        line = self._correlation(piece, responses)
        doubt = np.outer(piece.error, self._gains * np.sqrt(line.shape[2]))
        doubt[1] += ROUNDING * weights
        bound = np.stack([np.zeros(len(weights)), weights])

        def norms(tau: float) -> Floats:
            return block_sums(axis, np.abs(at(line, tau)))

        def worst(tau: float) -> int:
            return int(blocks[np.argmax(norms(tau) / weights)])

        # Each norm is convex in τ, so a block that is clear at both ends is clear between them.
        ends = [tau for tau in (piece.low, piece.high) if tau < np.inf]
        close = np.flatnonzero(np.any([norms(t) >= at(bound - doubt, t) for t in ends], axis=0))
        if not len(close):
            return piece[:2], piece[:2], worst
        few, lines = axis.select(close), line[:, axis.members(close)]
        sure, possible = (
            _below(few, lines, limit[:, close], piece.low, piece.high)
            for limit in (bound - doubt, bound + doubt)
        )
        if sure and possible:
            sure, possible = _sharpened(sure, possible, piece)
        return sure, possible, worst


def _sharpened(sure: Interval, possible: Interval, piece: Piece) -> tuple[Interval, Interval]:
    """The doubt must be generous to catch ties, but a clean crossing lies near its middle."""
    inner, outer = list(sure), list(possible)
    for side, (near, far) in enumerate(zip(sure, possible, strict=True)):
        if piece.low < far < piece.high and abs(near - far) < CLEAN_CROSSING * far:
            middle, half = (near + far) / 2, LIKELY * (near - far) / 2
            inner[side], outer[side] = middle + half, middle - half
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
