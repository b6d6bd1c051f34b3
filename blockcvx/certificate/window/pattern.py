"""The solution on one pattern of the ℓ∞ penalty, as a line in the penalty's strength τ.

The unknowns are those of `system`: a level for each non-zero block, and the free entries, which are
eliminated response by response. A path needs no damping but all the digits there are, and changes
one response at a time, so here the elimination is orthogonal and each response's share is kept.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.lapack import dgeqrf, dtrtrs

from blockcvx._utils.arrays import Floats, Indices
from blockcvx.core.partition import Axis

FAN_IN = 5  # of the tree in which the responses' shares are merged
CALL_WORK = 1e5  # what a few small NumPy calls cost, in operations

# A *line* is an array whose first axis holds the value at τ = 0 and the slope.


def at(line: Floats, tau: float) -> Any:
    return line[0] + tau * line[1]


class Pattern:
    """Minimises ½‖Y − XΘ‖² + τ·Σ w_i·level_i, with some entries of Θ tied at ± their level.

    `signs` is ±1 on the tied entries. It is 0 on the free entries, and on the blocks that are
    not `active`, which are zero. `spend` is told the operations that each step takes.
    """

    def __init__(
        self, X: Floats, Y: Floats, axis: Axis, weights: Floats, spend: Callable[[float], None]
    ) -> None:
        self.X, self.Y, self.axis, self.weights, self._spend = X, Y, axis, weights, spend
        self.active = np.zeros(len(axis), dtype=bool)
        self.signs = np.zeros((axis.length, Y.shape[1]))
        self._shares: dict[int, tuple[Indices, Floats, Floats]] = {}
        self._merged: dict[range, Floats] = {}

    def set_block(self, block: int, signs: Floats | None) -> None:
        """Tie a whole block with these signs, or make it zero."""
        self.active[block] = signs is not None
        self.signs[self.axis.block(block)] = 0 if signs is None else signs
        self._shares.clear()
        self._merged.clear()

    def set_entry(self, row: int, response: int, sign: float) -> None:
        self.signs[row, response] = sign
        del self._shares[response]
        self._merged = {part: kept for part, kept in self._merged.items() if response not in part}

    def solve(self) -> tuple[Floats, Floats]:
        """The lines of Θ and of the levels. Raises LinAlgError if the unknowns are dependent."""
        levels, n = np.zeros((2, len(self.axis))), int(self.active.sum())
        if not n:
            return np.zeros((2, *self.signs.shape)), levels
        factor = self._level_factor(range(self.Y.shape[1]))
        pull = _back_substitute(factor, n, -self.weights[self.active], transposed=True)
        found = _back_substitute(factor, n, np.column_stack([factor[:n, n], pull]))
        levels[:, self.active] = found.T
        theta = levels[:, self.axis.owner, None] * self.signs
        self._spend(CALL_WORK * len(self._shares))
        mixture = np.vstack([-found, [1.0, 0.0]])
        for response, (free, coefficients, _) in self._shares.items():
            if len(free):
                theta[:, free, response] = (coefficients @ mixture).T
        return theta, levels

    def _level_factor(self, responses: range) -> Floats:
        """The triangle of [levels' columns, y] over these responses, free entries eliminated."""
        if len(responses) == 1:
            return self._share(responses[0])[2]
        if responses not in self._merged:
            step = -(-len(responses) // FAN_IN)
            parts = [responses[k : k + step] for k in range(0, len(responses), step)]
            self._merged[responses] = self._triangle(np.vstack([*map(self._level_factor, parts)]))
        return self._merged[responses]

    def _share(self, response: int) -> tuple[Indices, Floats, Floats]:
        """The free rows, their regression on [levels' columns, y], and what that leaves over."""
        if response not in self._shares:
            signs = self.signs[:, response]
            free = np.flatnonzero((signs == 0) & self.axis.expand(self.active))
            tied = self.axis.sums(self.X.T * signs[:, None])[self.active]
            factor = self._triangle(np.vstack([self.X.T[free], tied, self.Y[:, response]]).T)
            n = len(free)
            coefficients = _back_substitute(factor, n, factor[:n, n:])
            self._shares[response] = free, coefficients, factor[n:, n:]
        return self._shares[response]

    def _triangle(self, matrix: Floats) -> Floats:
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
