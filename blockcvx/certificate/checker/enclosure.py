"""Enclosures of ‖S̃_i‖_*/w_i for one block column, from bounds on ‖V − R*‖ (E3 to E6, E10)."""

import math

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx._utils.rounding import above, dot_above, down, gamma, norm_above, up

from .candidate import MAX_GRAM_ROWS, Candidate
from .location import Location, Span, bound_imbalance, locate

GAP_LIMIT = 1e-8  # of ‖V‖: rounding keeps the radius from the gap about this large
MAX_SPAN_ROUNDS = 6


class Enclosure:
    """Call under `numpy.errstate(all="ignore")`: an overflow gives bounds that prove nothing.

    Attributes:
        radius: a bound on ‖V − R*‖. Every step below can only lower it.
        lower, upper: for every block of the block column.
        reach: if the candidate's problem is proved to have one solution, a bound on each entry
            of its difference from the candidate. Otherwise None.
    """

    def __init__(self, candidate: Candidate, lam: float, correlation: Floats) -> None:
        frame, grid = candidate.frame, candidate.frame.problem.blocks.row_axis
        self._candidate, self._penalty = candidate, frame.penalty
        self._C = correlation[candidate.rows]
        self._low, self._high = frame.thresholds(lam, candidate.weights)
        self._gains = frame.gains(correlation.shape[1])
        self._c_low, self._c_high = grid.per_block(
            lambda stack: np.array(self._penalty.dual_norm_bounds(stack)).T,
            correlation[: grid.length],
        ).T
        # t_i on each of the candidate's rows, zero on the unpenalised ones.
        self._t_low, self._t_high = self._on_rows(self._low), self._on_rows(self._high)
        lengths = up(self._on_rows(self._c_high) / self._t_high)
        self._imbalance, self.kkt_residual = bound_imbalance(
            candidate, self._C, self._t_low, self._t_high, np.where(self._t_high, lengths, 0.0)
        )
        self.radius = math.inf
        self._location: Location | None = None
        self._shrink_radius()
        self.lower, self.upper = self._bounds()
        self.reach = None if len(candidate.rows) else candidate.theta
        if self._location is not None:
            self.reach = self._location.reach(self.radius)

    def _shrink_radius(self) -> None:
        """Try ever smaller spans for the solution, the cheapest first."""
        candidate = self._candidate
        can_locate = 0 < len(candidate.rows) <= MAX_GRAM_ROWS
        if all_first := can_locate and candidate.nonzero.all():
            self._locate_in(Span.of_entries(np.ones(self._C.shape, bool)))
        if self.radius < GAP_LIMIT * candidate.V_norm:
            return
        self._accept(above(candidate.V_error + np.sqrt(2 * self.gap()), 2))  # (E5)
        if not can_locate or self._location is not None:
            return
        live = self._live_entries()
        if not (all_first and live.all()) and self._locate_in(Span.of_entries(live)):
            return
        for _ in range(MAX_SPAN_ROUNDS):
            before, span = self.radius, self._subgradient_span(live)
            location = span and self._locate_in(span)
            if not location or location.holds_candidate or not self.radius < 0.7 * before:
                return
            if self._is_settled(location):
                return
            live = self._live_entries()

    def _is_settled(self, location: Location) -> bool:
        """Whether a smaller radius could prove nothing more about the blocks."""
        candidate, (lower, upper) = self._candidate, self._bounds()
        proved = candidate.axis.nonzero(np.abs(candidate.theta) > location.reach(self.radius))
        is_open = ~candidate.support & (lower < 1) & (upper >= 1)
        return not is_open.any() and (proved[: len(candidate.blocks)] == candidate.nonzero).all()

    def _accept(self, radius: float) -> None:
        if radius < self.radius:  # which NaN is not
            self.radius = radius

    def _locate_in(self, span: Span) -> Location | None:
        if location := locate(self._candidate, span):
            self._location = location
            if self._imbalance is not None:
                self._accept(location.radius(self._imbalance))
                self._accept(location.curved_radius(self._imbalance, self._t_low))
        return location

    def _on_rows(self, values: Floats) -> Floats:
        candidate = self._candidate
        column = np.zeros((len(candidate.rows), 1), values.dtype)
        column[: candidate.block_axis.length, 0] = candidate.block_axis.expand(
            values[candidate.blocks]
        )
        return column

    def _bounds(self) -> tuple[Floats, Floats]:
        """(E6)"""
        candidate = self._candidate
        error = above(self._gains * above(candidate.slack + self.radius, 1), 1)
        lower = down(down(self._c_low - error) / self._high)
        upper = up(above(self._c_high + error, 1) / self._low)
        ordinary = (candidate.weights > 0) & (candidate.weights < np.inf)
        # On the support, optimality itself bounds the norm by 1.
        upper = np.fmin(upper, np.where(candidate.support, 1, np.inf))
        return np.where(ordinary & (lower > 0), lower, 0.0), np.where(ordinary, upper, 0.0)

    def unpenalised_share(self) -> float:
        """(E3) A bound on the norm of V's projection on the unpenalised columns."""
        candidate = self._candidate
        if not len(candidate.free_rows):
            return 0.0
        if candidate.free_conditioning is None:
            return math.inf
        sigma, units, _ = candidate.free_conditioning
        computed = norm_above(self._C[candidate.block_axis.length :] / units[:, None])
        return up(above(computed + candidate.slack * np.sqrt(len(units)), 3) / sigma)

    def gap(self) -> float:
        """(E4) A bound on the duality gap at U = (V − its projection)/α, which is feasible."""
        candidate, blocks = self._candidate, self._candidate.blocks
        share = self.unpenalised_share()
        drift = above(candidate.slack + share, 1)
        levels = up(
            above(self._c_high[blocks] + self._gains[blocks] * drift, 2) / self._low[blocks]
        )
        alpha = np.max(levels, initial=1.0)
        distance = above(candidate.V_error + share + up(alpha - 1) * candidate.V_norm, 3)
        excess = 0.0
        if candidate.nonzero.any():
            theta, C = (m[: candidate.block_axis.length] for m in (candidate.theta, self._C))
            norms = candidate.block_axis.per_block(self._penalty.value_above, theta)
            penalty = dot_above(self._high[blocks][candidate.nonzero], norms[candidate.nonzero])
            by_row, size = np.einsum("ij,ij->i", theta, C), dot_above(np.abs(theta), np.abs(C))
            if not size < np.inf:
                return math.inf
            doubt = above(gamma(theta.shape[1] + 1) * size + drift * candidate.fit_size, 2)
            excess = up(penalty - down(down(math.fsum(by_row) - doubt) / alpha))
        return up(above(0.5 * distance * distance, 2) + excess)

    def _live_entries(self) -> Mask:
        """Those of the blocks that a solution may use."""
        live = (self._on_rows(self._bounds()[1]) >= 1) | (self._t_high == 0)
        return live.repeat(self._C.shape[1], axis=1)

    def _subgradient_span(self, live: Mask) -> Span | None:
        """(E10) None if the enclosure of S̃ says no more than `live` does."""
        candidate, k = self._candidate, self._candidate.block_axis.length
        t_low, t_high = self._t_low[:k], self._t_high[:k]
        centre = self._C[:k] / t_high
        doubt = above(candidate.norms[:k, None] * above(candidate.slack + self.radius, 1), 1)
        relative = up(up(2 * (t_high - t_low) / t_low) + gamma(2))
        radius = above(up(doubt / t_low) + np.abs(centre) * relative, 4)
        if not k or not np.isfinite(radius).all():
            return None
        span = Span.of_entries(live.copy())
        parts = candidate.block_axis.per_entry(self._penalty.span, centre, radius)
        for whole, part in zip(span, parts, strict=True):
            whole[:k] = np.where(live[:k], part, 0)
        return None if (span.free == live).all() else span
