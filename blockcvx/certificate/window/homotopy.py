"""The piecewise-linear path of ½‖Y − XΘ‖² + τ·Σ w_i·|Θ_i|∞, from τ = ∞ down to 0.

On one pattern every optimality condition is a line in τ, or a convex function of lines. The piece
ends where the first of them fails, and that one condition changes the pattern. A condition that
holds at τ = 0 to within rounding never ends a piece. This keeps the unknowns independent whatever
the rank of X, since an unknown that depends on the others has a multiplier proportional to τ.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.core.partition import Axis

from .pattern import Pattern, at

ROUNDING = 16 * np.finfo(float).eps  # of a residual, relative to the terms that make it up
LIKELY = 1 / 16  # the share of that bound by which a clean crossing is likely to be off
SIMULTANEOUS = 1e-12  # breakpoints this close, relatively, are one
ORDERLY_CHANGES = 20  # at one breakpoint, before they are chosen at random
STEP_WORK = 1e6  # what a step costs beside its factorisations, in operations


class Piece(NamedTuple):
    """The solution for low ≤ τ ≤ high, as lines. `error` estimates that of the residual's norm."""

    low: float
    high: float
    theta: Floats
    levels: Floats
    residual: Floats
    correlation: Floats
    error: Floats
    blur: float = 0.0  # the error of `low`, where a block enters there

    @property
    def middle(self) -> float:
        return self.low + (min(self.high, 3 * self.low or 2.0) - self.low) / 2


def block_sums(axis: Axis, matrix: Floats) -> Floats:
    return axis.sums(np.einsum("ij->i", matrix))


def tangents(axis: Axis, correlation: Floats, tau: float) -> tuple[Floats, Floats]:
    """The signs of a line of correlations at τ, and the line that touches each |block|₁ there."""
    signs = np.where(at(correlation, tau) < 0, -1.0, 1.0)
    return signs, axis.sums(np.einsum("lij,ij->il", correlation, signs)).T


class Homotopy:
    """`lengths` (one for each column of X) and `size` (for Y) are the norms that rounding errors
    are relative to: those before any projection."""

    def __init__(self, pattern: Pattern, lengths: Floats, size: float) -> None:
        self.pattern, self.axis, self._lengths, self._size = pattern, pattern.axis, lengths, size
        self._gains = self.axis.sums(lengths) * np.sqrt(pattern.Y.shape[1])

    def pieces(self, spend: Callable[[float], None]) -> Iterator[Piece]:
        """Abutting pieces. The last has low > 0 only if the path could not be followed."""
        high, stalled = np.inf, 0
        chooser = np.random.default_rng(0)
        while high > 0 and stalled < 200 + 20 * self.pattern.signs.size:
            spend(STEP_WORK + 8.0 * self.pattern.X.size * self.pattern.Y.shape[1])
            try:
                piece = self._on_pattern(high)
            except np.linalg.LinAlgError:
                return
            if not np.isfinite(piece.error).all():
                return
            low, blur, changes = self._first_changes(piece)
            stalled += 1
            if low < high * (1 - SIMULTANEOUS):
                yield self._checked(piece._replace(low=low, blur=blur))
                high, stalled = low, 0
            if changes:
                # The last is an entry's, if any: that keeps copies of a block out. A fixed rule
                # can cycle, and a random one cannot for ever.
                changes[-1 if stalled < ORDERLY_CHANGES else chooser.integers(len(changes))]()

    def _on_pattern(self, high: float) -> Piece:
        pattern = self.pattern
        theta, levels = pattern.solve()
        residual = -(pattern.X @ theta)
        residual[0] += pattern.Y
        error = np.linalg.norm(self._lengths @ np.abs(theta), axis=1)
        error[0] += self._size
        return Piece(0.0, high, theta, levels, residual, pattern.X.T @ residual, ROUNDING * error)

    def _slacks(self, piece: Piece) -> tuple[Floats, Floats, Floats]:
        """Lines that must not be negative, in the residual's units: for each block its level, and
        for each entry its multiplier if it is tied, or else its room above and its room below."""
        signs, lengths = self.pattern.signs, self._lengths[:, None]
        levels = piece.levels[:, self.axis.owner, None]
        multipliers = piece.correlation * (signs / np.where(lengths, lengths, 1.0))
        above = np.where(signs, multipliers, (levels - piece.theta) * lengths)
        below = np.where(signs, 0.0, (levels + piece.theta) * lengths)
        return piece.levels * self._gains, above, below

    def _first_changes(self, piece: Piece) -> tuple[float, float, list[Callable[[], None]]]:
        """The τ at which the piece ends, its error, and the changes that are due there."""
        pattern, noise = self.pattern, piece.error[0]
        leaving, above, below = (_roots(s, noise, piece.high) for s in self._slacks(piece))
        low = max(leaving.max(), above.max(), below.max())
        entering, signs, blur = self._entering(piece, low)
        low = float(max(low, entering.max()))
        if not low:
            return low, 0.0, []
        due = low * (1 - SIMULTANEOUS)
        changes: list[Callable[[], None]] = [
            partial(pattern.set_block, b, None if pattern.active[b] else signs[self.axis.block(b)])
            for b in np.flatnonzero(np.maximum(leaving, entering) >= due).tolist()
        ]
        for roots, sign in ((above, 1.0), (below, -1.0)):
            changes += [
                partial(pattern.set_entry, a, c, 0.0 if pattern.signs[a, c] else sign)
                for a, c in np.argwhere(roots >= due).tolist()
            ]
        return low, blur, changes

    def _entering(self, piece: Piece, tau: float) -> tuple[Floats, Floats, float]:
        """Where zero blocks reach their bound above τ, their signs there, and the first's error.

        Newton's method finds the root of a convex piecewise-linear function in a few steps.
        """
        pattern = self.pattern
        best = np.zeros(len(self.axis)), pattern.signs, 0.0
        while not pattern.active.all():
            signs, line = tangents(self.axis, piece.correlation, tau)
            line[1] -= pattern.weights
            line[:, pattern.active] = 0
            roots = _roots(-line, piece.error[0] * self._gains, piece.high)
            if roots.max() <= best[0].max():
                break
            first = roots.argmax()
            noise = at(piece.error, roots[first]) * self._gains[first]
            is_first = roots[first] >= tau and line[1, first] < 0
            best = roots, signs, float(LIKELY * noise / -line[1, first]) if is_first else 0.0
            if not tau < roots.max() < np.inf:
                break
            tau = roots.max()
        return best

    def _checked(self, piece: Piece) -> Piece:
        """Add to `error` whatever the optimality conditions miss by at the ends of the piece."""
        if piece.high == np.inf:
            return piece
        pattern, slacks = self.pattern, np.hstack([s.reshape(2, -1) for s in self._slacks(piece)])
        misses = []
        for tau in (piece.low, piece.high):
            excess = block_sums(self.axis, np.abs(at(piece.correlation, tau)))
            excess -= tau * pattern.weights
            excess = np.where(pattern.active, np.abs(excess), excess)
            excess /= np.where(self._gains, self._gains, 1.0)
            misses.append(max(excess.max(), -at(slacks, tau).min(), 0.0))
        return piece._replace(error=piece.error + np.array([misses[0], misses[1] / piece.high]))


def _roots(slack: Floats, noise: float | Floats, high: float) -> Floats:
    """The τ ≤ high below which each line is negative; 0 if it never is by more than `noise`."""
    fails, roots = slack[0] < -noise, np.zeros(slack.shape[1:])
    start, slope = slack[0][fails], slack[1][fails]
    crossing = np.divide(-start, slope, out=np.full(len(start), high), where=slope > 0)
    roots[fails] = np.minimum(crossing, high)
    return roots
