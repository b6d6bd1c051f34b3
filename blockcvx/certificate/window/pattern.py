"""The solution on one pattern of the ℓ∞ penalty, as a line in the penalty's strength τ.

The unknowns are those of the solvers' Newton system: each non-zero block's maximum, and the free
entries, which are eliminated response by response. A path needs no damping but all the digits there
are, and changes one response at a time. So here the elimination is orthogonal, and is kept for each
response.

A *line* is an array whose first axis holds the value at τ = 0 and the slope.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgeqrf, dtrtrs

from blockcvx._utils.arrays import Floats, Indices
from blockcvx.core.partition import Axis

Spend = Callable[[float], None]  # is told the operations that each step takes

FAN_IN = 5  # of the tree in which the responses' triangles are merged
CALL_WORK = 1e5  # what a few small NumPy calls cost, in operations


def at(line: Floats, tau: float) -> Floats:
    """The value of a line at τ."""
    return line[0] + tau * line[1]


class _Elimination(NamedTuple):
    """One response's free entries, eliminated from [the maxima's columns, y]."""

    free: Indices
    coefficients: Floats  # of the regression of those columns on the free entries' columns
    triangle: Floats  # of what that regression leaves over


class Pattern:
    """Minimises ½‖Y − XΘ‖² + τ·Σ w_i·m_i, with some entries of Θ tied at ± their block maximum m_i.

    `signs` is ±1 on the tied entries. It is 0 on the free entries, and on the blocks that are
    not `active`, which are zero.
    """

    def __init__(self, X: Floats, Y: Floats, axis: Axis, weights: Floats, spend: Spend) -> None:
        self.X = X
        self.Y = Y
        self.axis = axis
        self.weights = weights
        self._spend = spend
        self.active = np.zeros(len(axis), dtype=bool)
        self.signs = np.zeros((axis.length, Y.shape[1]))
        self._eliminations: dict[int, _Elimination] = {}
        self._merged: dict[range, Floats] = {}

    def set_block(self, block: int, signs: Floats | None) -> None:
        """Tie a whole block with these signs, or make it zero."""
        self.active[block] = signs is not None
        self.signs[self.axis.block(block)] = 0 if signs is None else signs
        self._eliminations.clear()
        self._merged.clear()

    def set_entry(self, row: int, response: int, sign: float) -> None:
        """Tie one entry with this sign, or free it if that is 0."""
        self.signs[row, response] = sign
        del self._eliminations[response]
        self._merged = {part: kept for part, kept in self._merged.items() if response not in part}

    def solve(self) -> tuple[Floats, Floats]:
        """The lines of Θ and of the maxima. Raises LinAlgError if the unknowns are dependent."""
        maxima = np.zeros((2, len(self.axis)))
        n = int(self.active.sum())
        if not n:
            return np.zeros((2, *self.signs.shape)), maxima
        factor = self._maxima_factor(range(self.Y.shape[1]))
        slope = _back_substitute(factor, n, -self.weights[self.active], transposed=True)
        right_side = np.column_stack([factor[:n, n], slope])
        active_maxima = _back_substitute(factor, n, right_side)
        maxima[:, self.active] = active_maxima.T
        theta = maxima[:, self.axis.owner, None] * self.signs
        self._spend(CALL_WORK * len(self._eliminations))
        combination = np.vstack([-active_maxima, [1.0, 0.0]])
        for response, (free, coefficients, _) in self._eliminations.items():
            if len(free):
                theta[:, free, response] = (coefficients @ combination).T
        return theta, maxima

    def _maxima_factor(self, responses: range) -> Floats:
        """The triangle of [the maxima's columns, y] on these responses, less the free entries."""
        if len(responses) == 1:
            return self._eliminate(responses[0]).triangle
        if responses not in self._merged:
            step = -(-len(responses) // FAN_IN)
            parts = [responses[k : k + step] for k in range(0, len(responses), step)]
            stacked = np.vstack([self._maxima_factor(part) for part in parts])
            self._merged[responses] = self._triangle(stacked)
        return self._merged[responses]

    def _eliminate(self, response: int) -> _Elimination:
        if response not in self._eliminations:
            signs = self.signs[:, response]
            free = np.flatnonzero((signs == 0) & self.axis.expand(self.active))
            tied = self.axis.sums(self.X.T * signs[:, None])[self.active]
            factor = self._triangle(np.vstack([self.X.T[free], tied, self.Y[:, response]]).T)
            n = len(free)
            coefficients = _back_substitute(factor, n, factor[:n, n:])
            self._eliminations[response] = _Elimination(free, coefficients, factor[n:, n:])
        return self._eliminations[response]

    def _triangle(self, matrix: Floats) -> Floats:
        """R of the QR factorisation, which overwrites `matrix`."""
        rows, cols = matrix.shape
        self._spend(2.0 * rows * cols**2 + CALL_WORK)
        if not rows:
            return matrix
        return np.triu(dgeqrf(matrix, lwork=32 * cols, overwrite_a=True)[0][:cols])


def _back_substitute(factor: Floats, n: int, right: Floats, transposed: bool = False) -> Floats:
    """Solve with the leading n×n triangle of `factor`."""
    if len(factor) < n or not factor.diagonal()[:n].all():
        raise np.linalg.LinAlgError("the pattern's unknowns are dependent")
    return dtrtrs(factor[:n, :n], right, trans=int(transposed))[0] if n else right
