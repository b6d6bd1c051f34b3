"""Enclosures of ‖S̃_i‖_*/w_i for one block column, from bounds on ‖V − R*‖ (E3 to E9)."""

import math

import numpy as np

from ..rounding import FLOOR, above, dot_above, down, gamma, norm_above, row_norms_above, up
from ..validation import Floats, Mask
from .candidate import MAX_GRAM_ROWS, Candidate
from .conditioning import TRIAL_SHIFTS, Conditioning, prove_conditioning


class Enclosure:
    """Call under `numpy.errstate(all="ignore")`: an overflow gives bounds that prove nothing.

    Attributes:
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
        self._t_low, self._t_high = (self._on_rows(t) for t in (self._low, self._high))
        self._imbalance = self._bound_imbalance()
        self.reach: Floats | None = None

        self.radius = self._radius_from_gap()
        self._set_bounds()
        if 0 < len(candidate.rows) <= MAX_GRAM_ROWS:
            self._locate_solution()
            self._set_bounds()
        elif not len(candidate.rows):
            self.reach = candidate.theta

    def _on_rows(self, values: Floats) -> Floats:
        candidate = self._candidate
        column = np.zeros((len(candidate.rows), 1), values.dtype)
        column[: candidate.block_axis.length, 0] = candidate.block_axis.expand(
            values[candidate.blocks]
        )
        return column

    def _set_bounds(self) -> None:
        """(E6)"""
        candidate = self._candidate
        error = above(self._gains * above(candidate.slack + self.radius, 1), 1)
        lower = down(down(self._c_low - error) / self._high)
        upper = up(above(self._c_high + error, 1) / self._low)
        ordinary = (candidate.weights > 0) & (candidate.weights < np.inf)
        self.lower = np.where(ordinary & (lower > 0), lower, 0.0)
        # On the support, optimality itself bounds the norm by 1.
        self.upper = np.where(ordinary, np.fmin(upper, np.where(candidate.support, 1, np.inf)), 0.0)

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

    def _radius_from_gap(self) -> float:
        """(E5)"""
        radius = above(self._candidate.V_error + np.sqrt(2 * self.gap()), 2)
        return radius if radius >= 0 else math.inf

    def _bound_imbalance(self) -> Floats | None:
        """(E7) Bounds on the entries of ZᵀV − t·S′, for an exact subgradient S′ at Θ."""
        candidate, C, t = self._candidate, self._C, self._t_high
        self.kkt_residual = 0.0
        guess = np.where(t > 0, C / t, 0.0)
        face = candidate.face(guess)
        if face is None or not np.array_equal(face[1], candidate.theta[face[0]]):
            return None
        # At a zero block, anything in the dual ball is a subgradient.
        lengths = self._on_rows(up(self._c_high / self._high))
        subgradient = guess / np.maximum(lengths, 1.0)
        subgradient[face[0]] = face[2]
        computed = np.abs(C - t * subgradient)
        self.kkt_residual = float(np.max(computed / t, where=t > 0, initial=0.0))
        roundings = candidate.axis.largest * C.shape[1] + 8
        per_unit = above(gamma(roundings) * t + 2 * (t - self._t_low), 3)
        rest = per_unit * np.abs(subgradient) + 2 * FLOOR * t
        return above(computed + rest + candidate.norms[:, None] * candidate.slack, 6)

    def _locate_solution(self) -> None:
        """Try all entries of the blocks that may be non-zero, then only the subgradient's span."""
        candidate, shape = self._candidate, self._C.shape
        live = np.broadcast_to((self._on_rows(self.upper) >= 1) | (self._t_high == 0), shape)
        zeros = np.zeros(shape)
        if self._locate_in(live, zeros, zeros, TRIAL_SHIFTS) or not len(candidate.blocks):
            return
        k = candidate.block_axis.length
        t_low, t_high = self._t_low[:k], self._t_high[:k]
        centre = self._C[:k] / t_high
        doubt = up(
            above(candidate.norms[:k, None] * above(candidate.slack + self.radius, 1), 1) / t_low
        )
        radius = above(doubt + np.abs(centre) * up(2 * (t_high - t_low) / t_low + gamma(2)), 4)
        free, direction, error = live.copy(), zeros.copy(), zeros.copy()
        spans = candidate.block_axis.per_entry(self._penalty.span, centre, radius)
        for whole, part in zip((free, direction, error), spans, strict=True):
            whole[:k] = np.where(live[:k], part, 0)
        if np.isfinite(radius).all() and not np.array_equal(free, live):
            # With an exact span, (E8) makes up for a modest bound, so few trials are needed.
            self._locate_in(free, direction, error, TRIAL_SHIFTS[0 if error.any() else 2 :])

    def _locate_in(
        self, free: Mask, direction: Floats, error: Floats, shifts: tuple[float, ...]
    ) -> bool:
        """Every solution is free entries plus a multiple of each block's direction, to `error`."""
        candidate, axis = self._candidate, self._candidate.axis
        if free.sum(axis=0).max() > candidate.frame.n_samples:
            return False
        if (axis.nonzero(error) & ~axis.nonzero(direction)).any():
            return False
        proved = prove_conditioning(
            candidate.gram,
            candidate.norms,
            candidate.frame.n_samples,
            axis,
            free,
            direction,
            shifts,
        )
        if proved is None:
            return False
        level_units = axis.expand(proved.level_units)[:, None]
        sigma = proved.sigma
        if error.any():
            tilt = above(axis.sums(candidate.norms * row_norms_above(error)), axis.largest + 1)
            sigma = down(sigma - norm_above((tilt / proved.level_units)[axis.nonzero(error)]))
            if not sigma > 0:
                return False

        outside = self._distance_from_span(free, direction, error)
        if self._imbalance is not None and not outside.any() and not error.any():
            self.radius = min(self.radius, self._radius_from_imbalance(free, direction, proved))
        # (E9)
        stray = dot_above(candidate.norms, row_norms_above(outside))
        spread = up(above(self.radius + candidate.V_error + stray, 2) / sigma)
        per_unit = np.where(free, 1 / proved.row_units[:, None], 0.0)
        per_unit = above(per_unit + (np.abs(direction) + error) / level_units, 3)
        self.reach = above(per_unit * spread + outside, 2)
        return True

    def _distance_from_span(self, free: Mask, direction: Floats, error: Floats) -> Floats:
        """A bound on each entry of Θ minus one point of the span; zero if Θ lies in it exactly."""
        rest = np.where(free, 0.0, self._candidate.theta)
        if not direction.any():
            return np.abs(rest)
        axis = self._candidate.axis
        levels = axis.expand(axis.per_block(_ratio_at_largest, rest, direction))[:, None]
        along = direction * levels
        if not error.any() and np.isin(direction, (-1, 0, 1)).all() and (rest == along).all():
            return np.zeros(rest.shape)
        return above(np.abs(rest - along) + gamma(2) * np.abs(along) + error * np.abs(levels), 4)

    def _radius_from_imbalance(self, free: Mask, direction: Floats, proved: Conditioning) -> float:
        """(E8) Linear in the residual of the optimality conditions, where (E5) takes a root."""
        axis, imbalance = self._candidate.axis, self._imbalance
        assert imbalance is not None
        on_free = norm_above(np.where(free, imbalance, 0.0) / proved.row_units[:, None])
        on_levels = 0.0
        if direction.any():
            along = axis.sums((np.abs(direction) * imbalance).sum(axis=1))
            along = above(along, axis.largest + imbalance.shape[1]) / proved.level_units
            on_levels = norm_above(along[axis.nonzero(direction)])
        return above(
            2 * self._candidate.V_error + up(above(on_free + on_levels, 1) / proved.sigma), 2
        )


def _ratio_at_largest(values: Floats, direction: Floats) -> Floats:
    values, direction = (stack.reshape(len(stack), -1) for stack in (values, direction))
    place = np.arange(len(values)), np.abs(direction).argmax(axis=1)
    return np.where(direction[place] != 0, values[place] / direction[place], 0.0)
