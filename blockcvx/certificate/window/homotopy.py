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

from .intervals import Interval
from .pattern import Pattern, Spend, at

ROUNDING = 16 * np.finfo(float).eps  # of a residual, relative to the terms that make it up
LIKELY_SHARE = 1 / 16  # the share of that bound by which a clean crossing is likely to be off
SIMULTANEOUS = 1e-12  # breakpoints this close, relatively, are one
ORDERLY_CHANGES = 20  # at one breakpoint, before they are chosen at random
STEP_WORK = 1e6  # what a step costs beside its factorisations, in operations


class Piece(NamedTuple):
    """The solution for low ≤ τ ≤ high. Its arrays are lines in τ.

    Attributes:
        maxima: the ℓ∞ norm of each block.
        error: an estimate of the norm of the residual's error.
        low_error: the error of `low`, where a block enters there.
    """

    low: float
    high: float
    theta: Floats
    maxima: Floats
    residual: Floats
    correlation: Floats
    error: Floats
    low_error: float = 0.0

    @property
    def interval(self) -> Interval:
        return self.low, self.high

    @property
    def middle(self) -> float:
        """A τ well inside the piece, which may be unbounded."""
        return self.low + (min(self.high, 3 * self.low or 2.0) - self.low) / 2


def l1_norms(axis: Axis, matrix: Floats) -> Floats:
    """|block|₁ for each block: the dual norm of ℓ∞."""
    return axis.sums(np.einsum("ij->i", np.abs(matrix)))


def tangents(axis: Axis, correlation: Floats, tau: float) -> tuple[Floats, Floats]:
    """The signs of a line of correlations at τ, and the line that touches each |block|₁ there."""
    signs = np.where(at(correlation, tau) < 0, -1.0, 1.0)
    return signs, axis.sums(np.einsum("lij,ij->il", correlation, signs)).T


class Homotopy:
    """Follows the path from the zero `pattern`, which it changes at each breakpoint.

    `column_norms` (for X) and `Y_magnitude` are the norms that rounding errors are relative to:
    those before any projection.
    """

    def __init__(self, pattern: Pattern, column_norms: Floats, Y_magnitude: float) -> None:
        self.pattern = pattern
        self.axis = pattern.axis
        self._column_norms = column_norms
        self._Y_magnitude = Y_magnitude
        # As `BlockColumn.gains`, but for this pattern's blocks and responses.
        self._gains = self.axis.sums(column_norms) * np.sqrt(pattern.Y.shape[1])

    def pieces(self, spend: Spend) -> Iterator[Piece]:
        """Abutting pieces. The last has low > 0 only if the path could not be followed."""
        high = np.inf
        stalled = 0  # changes of the pattern since the last piece
        max_stalled = 200 + 20 * self.pattern.signs.size
        rng = np.random.default_rng(0)
        while high > 0 and stalled < max_stalled:
            spend(STEP_WORK + 8.0 * self.pattern.X.size * self.pattern.Y.shape[1])
            try:
                piece = self._on_pattern(high)
            except np.linalg.LinAlgError:
                return
            if not np.isfinite(piece.error).all():
                return
            low, low_error, changes = self._first_changes(piece)
            stalled += 1
            if low < high * (1 - SIMULTANEOUS):
                yield self._with_kkt_error(piece._replace(low=low, low_error=low_error))
                high = low
                stalled = 0
            if changes:
                # The last is an entry's, if any: that keeps duplicate blocks out. A fixed rule
                # can cycle, and a random one cannot for ever.
                changes[-1 if stalled < ORDERLY_CHANGES else rng.integers(len(changes))]()

    def _on_pattern(self, high: float) -> Piece:
        """The solution on the present pattern, as a piece that runs down to 0."""
        pattern = self.pattern
        theta, maxima = pattern.solve()
        residual = -(pattern.X @ theta)
        residual[0] += pattern.Y
        error = np.linalg.norm(self._column_norms @ np.abs(theta), axis=1)
        error[0] += self._Y_magnitude
        return Piece(
            low=0.0,
            high=high,
            theta=theta,
            maxima=maxima,
            residual=residual,
            correlation=pattern.X.T @ residual,
            error=ROUNDING * error,
        )

    def _slacks(self, piece: Piece) -> tuple[Floats, Floats, Floats]:
        """Lines that must not be negative, in the residual's units.

        For each block that is its maximum. For each entry it is its multiplier if it is tied, or
        else its room above and its room below.
        """
        signs = self.pattern.signs
        column_norms = self._column_norms[:, None]
        maxima = piece.maxima[:, self.axis.owner, None]
        multipliers = piece.correlation * (signs / np.where(column_norms, column_norms, 1.0))
        above = np.where(signs, multipliers, (maxima - piece.theta) * column_norms)
        below = np.where(signs, 0.0, (maxima + piece.theta) * column_norms)
        return piece.maxima * self._gains, above, below

    def _first_changes(self, piece: Piece) -> tuple[float, float, list[Callable[[], None]]]:
        """The τ at which the piece ends, its error, and the changes that are due there."""
        pattern = self.pattern
        error = piece.error[0]
        leaving, above, below = (_roots(s, error, piece.high) for s in self._slacks(piece))
        low = max(leaving.max(), above.max(), below.max())
        entering, signs, low_error = self._entering(piece, low)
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
        return low, low_error, changes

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
            error = at(piece.error, roots[first]) * self._gains[first]
            is_first = roots[first] >= tau and line[1, first] < 0
            best = roots, signs, float(LIKELY_SHARE * error / -line[1, first]) if is_first else 0.0
            if not tau < roots.max() < np.inf:
                break
            tau = roots.max()
        return best

    def _with_kkt_error(self, piece: Piece) -> Piece:
        """The piece, with the KKT residual at each of its ends added to `error`."""
        if piece.high == np.inf:
            return piece
        pattern = self.pattern
        slacks = np.hstack([s.reshape(2, -1) for s in self._slacks(piece)])
        violations = []
        for tau in (piece.low, piece.high):
            excess = l1_norms(self.axis, at(piece.correlation, tau))
            excess -= tau * pattern.weights
            excess = np.where(pattern.active, np.abs(excess), excess)
            excess /= np.where(self._gains, self._gains, 1.0)
            violations.append(max(excess.max(), -at(slacks, tau).min(), 0.0))
        at_low, at_high = violations
        return piece._replace(error=piece.error + np.array([at_low, at_high / piece.high]))


def _roots(slack: Floats, error: float | Floats, high: float) -> Floats:
    """The τ ≤ high below which each line is negative; 0 if it never is beyond its `error`."""
    fails = slack[0] < -error
    roots = np.zeros(slack.shape[1:])
    start = slack[0][fails]
    slope = slack[1][fails]
    crossing = np.divide(-start, slope, out=np.full(len(start), high), where=slope > 0)
    roots[fails] = np.minimum(crossing, high)
    return roots
