"""Where the solution lies, given a span that holds it and on which Z loses no rank (E7 to E11)."""

from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx._utils.rounding import (
    FLOOR,
    above,
    dot_above,
    down,
    gamma,
    norm_above,
    row_norms_above,
    up,
)
from blockcvx.penalties import L2

from .candidate import Candidate
from .conditioning import TRIAL_SHIFTS, Conditioning, prove_conditioning

MAX_GUESS = 2.0**400  # so that `Penalty.face` can add guesses up


class Span(NamedTuple):
    """Any values on the `free` entries, plus in each block a multiple of one matrix that is
    `direction` to within `error`."""

    free: Mask
    direction: Floats
    error: Floats

    @classmethod
    def of_entries(cls, free: Mask) -> "Span":
        return cls(free, np.zeros(free.shape), np.zeros(free.shape))


def bound_imbalance(
    candidate: Candidate, C: Floats, t_low: Floats, t: Floats, lengths: Floats
) -> tuple[Floats | None, float]:
    """(E7) Bounds on the entries of ZᵀV − t·S′, for an exact subgradient S′ at Θ.

    Also the computed residual of (40). `lengths` bounds the dual norm of C/t on each row's block.
    """
    guess = np.where(t > 0, C / t, 0.0)
    face = candidate.face(np.minimum(np.maximum(guess, -MAX_GUESS), MAX_GUESS))
    if face is None or not (face[1] == candidate.theta[face[0]]).all():
        return None, 0.0
    # At a zero block, anything in the dual ball is a subgradient.
    subgradient = guess / np.maximum(lengths, 1.0)
    subgradient[face[0]] = face[2]
    computed = np.abs(C - t * subgradient)
    per_unit = above(gamma(candidate.axis.largest * C.shape[1] + 8) * t + 2 * (t - t_low), 3)
    rest = per_unit * np.abs(subgradient) + 2 * FLOOR * t
    bound = above(computed + rest + candidate.norms[:, None] * candidate.slack, 6)
    return bound, float((computed / t).max(where=t > 0, initial=0.0))


def locate(candidate: Candidate, span: Span) -> "Location | None":
    """None unless Z is proved to be one-to-one on a `span` that holds every solution (C4)."""
    (free, direction, error), axis = span, candidate.axis
    is_inexact = error.any()
    if free.sum(axis=0).max() > candidate.frame.n_samples or (
        is_inexact and (axis.nonzero(error) & ~axis.nonzero(direction)).any()
    ):
        return None
    # Patterns are costly to factor, and on an exact one (E8) makes up for a modest bound.
    shifts = TRIAL_SHIFTS[2 if direction.any() and not is_inexact else 0 :]
    proved = prove_conditioning(
        gram=candidate.gram,
        norms=candidate.norms,
        n_samples=candidate.frame.n_samples,
        axis=axis,
        free=free,
        direction=direction,
        shifts=shifts,
        data_roundings=candidate.frame.roundings,
    )
    if proved is not None and is_inexact:
        tilt = above(axis.sums(candidate.norms * row_norms_above(error)), axis.largest + 1)
        loss = norm_above((tilt / proved.level_units)[axis.nonzero(error)])
        proved = proved._replace(sigma=down(proved.sigma - loss))
    return Location(candidate, span, proved) if proved is not None and proved.sigma > 0 else None


class Location:
    """The candidate's problem has one solution, and it lies in `span`."""

    def __init__(self, candidate: Candidate, span: Span, proved: Conditioning) -> None:
        self._candidate, self._span, self._proved = candidate, span, proved
        self._has_levels = bool(span.direction.any())
        self._outside = self._distance_from_span()
        self.holds_candidate = not self._outside.any()
        self._stray = 0.0
        if not self.holds_candidate:
            self._stray = dot_above(candidate.norms, row_norms_above(self._outside))

    def _distance_from_span(self) -> Floats:
        """A bound on each entry of Θ minus one point of the span; zero if Θ lies in it exactly."""
        (free, direction, error), axis = self._span, self._candidate.axis
        rest = np.where(free, 0.0, self._candidate.theta)
        if not self._has_levels:
            return np.abs(rest)
        levels = axis.expand(axis.per_block(_ratio_at_largest, rest, direction))[:, None]
        along = direction * levels
        if not error.any() and (direction == np.sign(direction)).all() and (rest == along).all():
            return np.zeros(rest.shape)
        return above(np.abs(rest - along) + gamma(2) * np.abs(along) + error * np.abs(levels), 4)

    def _pull(self, imbalance: Floats) -> float:
        """η of (E8)."""
        (free, direction, error), axis = self._span, self._candidate.axis
        sigma, row_units, level_units = self._proved
        pull = norm_above(np.where(free, imbalance, 0.0) / row_units[:, None])
        if self._has_levels:
            along = axis.sums(((np.abs(direction) + error) * imbalance).sum(axis=1))
            along = above(along, axis.largest + imbalance.shape[1] + 1) / level_units
            pull = above(pull + norm_above(along[axis.nonzero(direction)]), 1)
        return up(pull / sigma)

    def radius(self, imbalance: Floats) -> float:
        """(E8) A bound on ‖V − R*‖ that is linear in the imbalance, where (E5) takes a root."""
        V_error, pull, off_span = self._candidate.V_error, self._pull(imbalance), 0.0
        if not self.holds_candidate:
            off_span = np.sqrt(above(pull * self._stray + dot_above(self._outside, imbalance), 2))
        return above(2 * V_error + pull + off_span, 3)

    def curved_radius(self, imbalance: Floats, t_low: Floats) -> float:
        """(E11) For `L2`, whose curvature also bounds how far Θ lies from the span."""
        candidate, axis = self._candidate, self._candidate.axis
        (free, direction, _), theta = self._span, candidate.theta
        if not candidate.frame.penalty.is_euclidean:
            return np.inf
        curved = axis.nonzero(direction) & axis.nonzero(theta)
        if not curved.any() or theta[~free & ~axis.expand(curved)[:, None]].any():
            return np.inf

        def lengths(matrix: Floats) -> Floats:
            return axis.per_block(L2().value_above, matrix)[curved]

        give = up(np.sqrt(up(2 * lengths(theta) / t_low[axis.starts[:-1][curved], 0])))
        sway = norm_above(up(give * lengths(candidate.norms[:, None])))
        push, pull = norm_above(up(give * lengths(imbalance))), self._pull(imbalance)
        total = above(candidate.V_error + pull + pull * sway + push, 4)
        if (stray := up(sway * total)) < self._stray:
            per_block = np.zeros(len(axis))
            per_block[curved] = up(give * total)
            self._outside = np.broadcast_to(axis.expand(per_block)[:, None], theta.shape)
            self._stray = stray
        return up(candidate.V_error + total)

    def reach(self, radius: float) -> Floats:
        """(E9) A bound on each entry of the solution minus the candidate."""
        (free, direction, error), candidate = self._span, self._candidate
        sigma, row_units, level_units = self._proved
        spread = up(above(radius + candidate.V_error + self._stray, 2) / sigma)
        per_unit = free / row_units[:, None]
        if self._has_levels:
            on_levels = (np.abs(direction) + error) / candidate.axis.expand(level_units)[:, None]
            per_unit = above(per_unit + on_levels, 3)
        return above(per_unit * spread + self._outside, 2)


def _ratio_at_largest(values: Floats, direction: Floats) -> Floats:
    values, direction = (stack.reshape(len(stack), -1) for stack in (values, direction))
    place = np.arange(len(values)), np.abs(direction).argmax(axis=1)
    return np.where(direction[place] != 0, values[place] / direction[place], 0.0)
