"""Bounds on a candidate's error that are linear in its KKT residual (C4, E7 to E9, E11).

They need a subspace that holds every solution, and on which Z loses no rank.
"""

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


class Subspace(NamedTuple):
    """Any values on the `free` entries, plus in each block a multiple of one matrix.

    That matrix is `direction` to within `error`, entry by entry.
    """

    free: Mask
    direction: Floats
    error: Floats

    @classmethod
    def of_entries(cls, free: Mask) -> "Subspace":
        """The matrices that are zero outside `free`."""
        return cls(free, np.zeros(free.shape), np.zeros(free.shape))


def bound_kkt_residual(
    candidate: Candidate, C: Floats, t_low: Floats, t: Floats, dual_norms: Floats
) -> tuple[Floats | None, float]:
    """(E7) Bound the KKT residual e = ZᵀV − t·S′, for an exact subgradient S′ at Θ.

    Args:
        C: the computed ZᵀV on the candidate's rows.
        t_low, t: a lower and an upper bound on each row's threshold.
        dual_norms: for each row, a bound on the dual norm of C/t on its block.

    Returns:
        A bound on each entry of |e|, or None if the penalty gives no subgradient at this Θ. Also
        the largest computed |e|/t, which is the residual of (40).
    """
    guess = np.where(t > 0, C / t, 0.0)
    face = candidate.face(np.minimum(np.maximum(guess, -MAX_GUESS), MAX_GUESS))
    if face is None or not (face.theta == candidate.theta[face.places]).all():
        return None, 0.0
    # At a zero block, anything in the dual ball is a subgradient.
    subgradient = guess / np.maximum(dual_norms, 1.0)
    subgradient[face.places] = face.subgradient
    computed = np.abs(C - t * subgradient)
    per_unit = above(gamma(candidate.axis.largest * C.shape[1] + 8) * t + 2 * (t - t_low), 3)
    allowance = per_unit * np.abs(subgradient) + 2 * FLOOR * t
    bound = above(computed + allowance + candidate.column_norms[:, None] * candidate.C_error, 6)
    return bound, float((computed / t).max(where=t > 0, initial=0.0))


def prove_error_bound(candidate: Candidate, subspace: Subspace) -> "ErrorBound | None":
    """(C4) None unless Z is proved to be one-to-one on a `subspace` that holds every solution."""
    free, direction, error = subspace
    axis = candidate.axis
    standardised = candidate.standardised
    has_error = error.any()
    if free.sum(axis=0).max() > standardised.n_samples:
        return None
    if has_error and (axis.nonzero(error) & ~axis.nonzero(direction)).any():
        return None
    # Directions are costly to factor, and if they have no error (E8) makes up for a modest bound.
    shifts = TRIAL_SHIFTS[2:] if direction.any() and not has_error else TRIAL_SHIFTS
    conditioning = prove_conditioning(
        gram=candidate.gram,
        column_norms=candidate.column_norms,
        n_samples=standardised.n_samples,
        axis=axis,
        free=free,
        direction=direction,
        shifts=shifts,
        data_roundings=standardised.roundings,
    )
    if conditioning is None:
        return None
    if has_error:
        terms = candidate.column_norms * row_norms_above(error)
        column_errors = above(axis.sums(terms), axis.largest + 1) / conditioning.direction_units
        perturbation = norm_above(column_errors[axis.nonzero(error)])
        conditioning = conditioning._replace(sigma=down(conditioning.sigma - perturbation))
    return ErrorBound(candidate, subspace, conditioning) if conditioning.sigma > 0 else None


class ErrorBound:
    """The candidate's problem has one solution, and it lies in `subspace`.

    As in (E8), the candidate is a point of the subspace plus an offset o. `_offset` bounds each
    entry of |o|, and `_fit_offset` bounds ‖Zo‖. Each `kkt_bound` is that of (E7).

    Attributes:
        holds_candidate: whether o is exactly zero.
    """

    def __init__(
        self, candidate: Candidate, subspace: Subspace, conditioning: Conditioning
    ) -> None:
        self._candidate = candidate
        self._subspace = subspace
        self._conditioning = conditioning
        self._has_directions = bool(subspace.direction.any())
        self._offset = self._bound_offset()
        self.holds_candidate = not self._offset.any()
        self._fit_offset = 0.0
        if not self.holds_candidate:
            self._fit_offset = dot_above(candidate.column_norms, row_norms_above(self._offset))

    def _bound_offset(self) -> Floats:
        """A bound on each entry of Θ minus one point of the subspace; zero if Θ lies in it."""
        free, direction, error = self._subspace
        axis = self._candidate.axis
        rest = np.where(free, 0.0, self._candidate.theta)
        if not self._has_directions:
            return np.abs(rest)
        multiples = axis.expand(axis.per_block(_ratio_at_largest, rest, direction))[:, None]
        along = direction * multiples
        if not error.any() and (direction == np.sign(direction)).all() and (rest == along).all():
            return np.zeros(rest.shape)
        return above(np.abs(rest - along) + gamma(2) * np.abs(along) + error * np.abs(multiples), 4)

    def _eta(self, kkt_bound: Floats) -> float:
        """η of (E8): at least ‖Bᵀe‖/σ, the size of the KKT residual within the subspace."""
        free, direction, error = self._subspace
        sigma, row_units, direction_units = self._conditioning
        axis = self._candidate.axis
        norm = norm_above(np.where(free, kkt_bound, 0.0) / row_units[:, None])
        if self._has_directions:
            along = axis.sums(((np.abs(direction) + error) * kkt_bound).sum(axis=1))
            along = above(along, axis.largest + kkt_bound.shape[1] + 1) / direction_units
            norm = above(norm + norm_above(along[axis.nonzero(direction)]), 1)
        return up(norm / sigma)

    def radius(self, kkt_bound: Floats) -> float:
        """(E8) A bound on ‖V − R*‖ that is linear in the KKT residual, where (E5) takes a root."""
        eta = self._eta(kkt_bound)
        offset_term = 0.0
        if not self.holds_candidate:
            square = above(eta * self._fit_offset + dot_above(self._offset, kkt_bound), 2)
            offset_term = np.sqrt(square)
        return above(2 * self._candidate.V_error + eta + offset_term, 3)

    def theta_error(self, radius: float) -> Floats:
        """(E9) A bound on each entry of the solution minus the candidate, given ‖V − R*‖."""
        free, direction, error = self._subspace
        sigma, row_units, direction_units = self._conditioning
        candidate = self._candidate
        z_norm = up(above(radius + candidate.V_error + self._fit_offset, 2) / sigma)
        coefficients = free / row_units[:, None]  # of z in each entry of Bz
        if self._has_directions:
            along = (np.abs(direction) + error) / candidate.axis.expand(direction_units)[:, None]
            coefficients = above(coefficients + along, 3)
        return above(coefficients * z_norm + self._offset, 2)

    def radius_from_curvature(self, kkt_bound: Floats, t_low: Floats) -> float:
        """(E11) A bound on ‖V − R*‖ for `L2`, whose curvature may also tighten the offset's."""
        free, direction, _ = self._subspace
        candidate = self._candidate
        axis = candidate.axis
        theta = candidate.theta
        if not candidate.standardised.penalty.is_euclidean:
            return np.inf
        curved = axis.nonzero(direction) & axis.nonzero(theta)
        if not curved.any() or theta[~free & ~axis.expand(curved)[:, None]].any():
            return np.inf

        def block_norms(matrix: Floats) -> Floats:
            return axis.per_block(L2().value_above, matrix)[curved]

        g = up(np.sqrt(up(2 * block_norms(theta) / t_low[axis.starts[:-1][curved], 0])))
        g_Z = norm_above(up(g * block_norms(candidate.column_norms[:, None])))
        g_e = norm_above(up(g * block_norms(kkt_bound)))
        eta = self._eta(kkt_bound)
        beta = above(candidate.V_error + eta + eta * g_Z + g_e, 4)
        if (fit_offset := up(g_Z * beta)) < self._fit_offset:
            offsets = np.zeros(len(axis))
            offsets[curved] = up(g * beta)
            self._offset = np.broadcast_to(axis.expand(offsets)[:, None], theta.shape)
            self._fit_offset = fit_offset
        return up(candidate.V_error + beta)


def _ratio_at_largest(values: Floats, direction: Floats) -> Floats:
    """For each block of two stacks, values/direction at the largest entry of |direction|."""
    values = values.reshape(len(values), -1)
    direction = direction.reshape(len(direction), -1)
    place = np.arange(len(values)), np.abs(direction).argmax(axis=1)
    return np.where(direction[place] != 0, values[place] / direction[place], 0.0)
