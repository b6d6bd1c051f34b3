"""Where the solutions of a block column lie, from the verifier's enclosure of its dual point.

Every solution Θ* has the subgradient S*, which confines it to a subspace. Where the loss has a
proved least curvature, the distance to R* also bounds that to the linear predictor z*. If X is
one-to-one on the subspace, the two bound Θ* − Θ. docs/verifier.md has the steps.
"""

from typing import NamedTuple

import numpy as np
from flint import arb, fmpq
from scipy.linalg import qr

from blockcvx._utils.arrays import Array, Floats, Indices, Mask, Objects
from blockcvx._utils.rounding import FLOOR, above, below, gamma, norm_above, row_norms_above
from blockcvx.core.partition import Axis
from blockcvx.core.problem import Problem
from blockcvx.core.rational import independent_among

from . import verifier
from .checker.conditioning import prove_conditioning

MAX_GRAM_ENTRIES = 50_000_000
CLEARLY_INDEPENDENT = 1e-6  # a least pivot or eigenvalue; it only chooses which proof is tried
# These choose a basis too. An entry is cramped within this share of a bound on its ℓ∞ block.
LITTLE_ROOM = 1e-6
CRAMPED_PRIORITY = 1e-3  # the factor on its column in a pivoted QR factorisation
DATA_ROUNDINGS = 6  # in an entry of the weighted design, or of a candidate in its units

_lower_ends = np.frompyfunc(lambda number: arb(number).lower(), 1, 1)
_balls = np.frompyfunc(lambda centre, radius: arb(centre) + arb(0, arb(radius).upper()), 2, 1)


class Location(NamedTuple):
    """Arrays are on the rows `verifier.BlockColumn.used_rows`, in standardised units.

    Attributes:
        error: balls whose upper ends bound each entry of Θ* − Θ, where `is_bounded`.
        has_many_solutions: whether exactly dependent columns are proved to allow them.
    """

    error: Objects
    is_bounded: Mask
    has_many_solutions: bool


def nearest(numbers: Array) -> Floats:
    """Rationals or narrow balls as doubles."""
    return np.frompyfunc(lambda number: float(arb(number)), 1, 1)(numbers).astype(float)


def distance_above(numbers: Array, doubles: Floats | float) -> Floats:
    """A bound on the distance from each rational or ball to a double."""
    sizes = np.frompyfunc(lambda number, double: abs(arb(number) - double).upper(), 2, 1)
    return above(sizes(numbers, doubles).astype(float), 1)


class Subspace(NamedTuple):
    """Θ* − Θ is any values on `free`, a multiple of each block's direction, and a remainder.

    The true directions are within `direction_error` of `direction`, and the remainder is at most
    `remainder`, entry by entry.
    """

    axis: Axis
    free: Mask
    direction: Floats
    direction_error: Floats
    remainder: Objects

    def flattened(self) -> "Subspace":
        """The same for Θ as one column, row after row."""
        return Subspace(
            Axis(self.axis.sizes * self.free.shape[1]),
            self.free.reshape(-1, 1),
            self.direction.reshape(-1, 1),
            self.direction_error.reshape(-1, 1),
            self.remainder.reshape(-1, 1),
        )


def locate(problem: Problem, enclosure: verifier.Enclosure, theta: Objects, zero: Mask) -> Location:
    """Bound the distance from `theta` to every solution that is zero on the blocks `zero`.

    Args:
        theta: the enclosure's, as standardised balls on the used rows, with duplicates added up.
        zero: for each block row, whether it is zero in those solutions.
    """
    column = enclosure.column
    subspace = _subspace(problem, enclosure, theta, zero)
    is_unpenalised = np.isin(column.used_rows, column.unpenalised_rows)
    is_coupled = problem.loss.couples_responses
    has_dependent_columns = any(c.Q.shape[1] < is_unpenalised.sum() for c in column.cohorts)
    if is_coupled:  # a common shift changes nothing, so the last class may stand still
        subspace.free[is_unpenalised, -1] = False
        has_dependent_columns |= bool(is_unpenalised.sum() > problem.fit_intercept)
    k, r = theta.shape
    unknown = Location(subspace.remainder, np.zeros((k, r), bool), has_dependent_columns)
    if not 0 < r * k * k * (r if is_coupled else 1) <= MAX_GRAM_ENTRIES:
        return unknown

    design = _WeightedDesign(problem, enclosure)
    norm = column.statement.norm
    is_flat = norm.kind == "linf" and not norm.alpha
    is_dependent, is_left_out = np.zeros((2, r), bool)
    kept = subspace
    error = design.solve(kept)
    if error is None:
        # Free columns that follow from others can go, at the price of all bounds on the others.
        is_cramped = _is_near_a_bound(subspace.axis, nearest(theta), norm.nonnegative)
        is_cramped &= is_flat & ~is_unpenalised[:, None]
        kept = subspace._replace(free=_independent(column, subspace.free, is_cramped))
        is_dependent = (kept.free != subspace.free).any(axis=0)
        error = design.solve(kept) if is_dependent.any() else None
        # At the same price, so can a whole response whose free columns are nearly dependent.
        if error is None and not is_coupled:
            is_left_out = design.leave_out_ill_conditioned(kept.free)
            if is_left_out.any() and not is_left_out.all():
                kept = kept._replace(free=kept.free & ~is_left_out)
                error = design.solve(kept)
    if error is None:
        return unknown
    is_bounded = ~(subspace.free & (is_dependent | is_left_out))
    if is_flat and not has_dependent_columns and is_dependent.any():
        least = np.abs(theta) - error
        least = _lower_ends(np.where(is_bounded & (least > 0), least, 0))
        limits = _block_maxima(subspace.axis, least)
        limits[is_unpenalised] = arb("inf")
        surplus = subspace.free & ~kept.free & ~is_left_out
        box = _Box(theta, limits, norm.nonnegative & ~is_unpenalised[:, None])
        return Location(error, is_bounded, _has_second_solution(design, kept, surplus, error, box))
    if is_coupled and has_dependent_columns:
        is_bounded[is_unpenalised] = False
    return Location(error, is_bounded, has_dependent_columns)


class _Box(NamedTuple):
    """Where the entries of a solution can move without raising its ℓ∞ norms.

    Attributes:
        theta: the candidate.
        limits: for each row, a lower bound on its block's maximum; infinite if it is unpenalised.
        is_nonnegative: for each row.
    """

    theta: Objects
    limits: Objects
    is_nonnegative: Mask

    def holds(self, entries: Mask, error: Objects) -> Mask:
        """For each response, whether these entries are strictly inside if they move by `error`."""
        is_inside = np.abs(self.theta) + error < self.limits
        is_inside &= ~self.is_nonnegative | (self.theta > error)
        return np.asarray((is_inside | ~entries).all(axis=0))


def _has_second_solution(
    design: "_WeightedDesign", kept: Subspace, surplus: Mask, error: Objects, box: _Box
) -> bool:
    """Whether the `surplus` entries of some response, whose columns the kept ones span, can move.

    Set them to the candidate's in any solution, but clipped to the box, and keep the fit. If the
    kept entries are then strictly inside, that is a solution too. So is a short step of one
    surplus entry within the box, which the kept ones make up for.
    """
    can_move = (surplus & (box.limits > 0)).any(axis=0) & box.holds(kept.free, error)
    if not can_move.any():
        return False
    is_clipped = surplus & can_move & ~(np.abs(box.theta) <= box.limits)
    clipped = np.where(is_clipped, np.abs(box.theta) - box.limits, 0)
    c = np.where(can_move, np.abs(nearest(clipped)).sum(axis=0), np.inf).argmin()
    remainder = kept.remainder.copy()
    remainder[:, c] += np.abs(clipped[:, c])
    wider = design.solve(kept._replace(remainder=remainder))
    return wider is not None and bool((can_move & box.holds(kept.free, wider))[c])


def _block_maxima(axis: Axis, numbers: Array) -> Array:
    """A column with the largest number in each row's block."""
    return axis.expand(np.array([numbers[axis.block(b)].max() for b in range(len(axis))]))[:, None]


def _is_near_a_bound(axis: Axis, theta: Floats, is_nonnegative: bool) -> Mask:
    """The entries that are near their block's maximum, or near zero under the constraint."""
    maxima = _block_maxima(axis, np.abs(theta))
    room = maxima - np.abs(theta)
    return (np.minimum(room, theta) if is_nonnegative else room) <= LITTLE_ROOM * maxima


def _subspace(
    problem: Problem, enclosure: verifier.Enclosure, theta: Objects, zero: Mask
) -> Subspace:
    column = enclosure.column
    penalty = problem.penalty
    norm = column.statement.norm
    weights = problem.weights[:, column.j]
    blocks = np.flatnonzero(column.statement.support[:, column.j] & (weights < np.inf))
    sizes = np.append(
        problem.blocks.row_axis.sizes[blocks], np.ones(int(problem.fit_intercept), int)
    )
    axis = Axis(sizes)
    free = np.ones(theta.shape, dtype=bool)
    direction, direction_error = np.zeros((2, *theta.shape))
    remainder = np.full(theta.shape, arb(0))
    for b, i in enumerate(blocks.tolist()):
        rows = axis.block(b)
        if not weights[i]:
            continue
        free[rows] = False
        if zero[i]:
            remainder[rows] = np.abs(theta[rows])
        elif penalty.ridge:  # the ridge term alone puts t·ridge·‖Θ* − Θ‖²/2 below the gap
            assert enclosure.gap is not None
            remainder[rows] = arb(2 * enclosure.gap / (enclosure.t[i] * (1 - norm.share))).sqrt()
        else:
            entries, errors = (part / enclosure.t[i] for part in enclosure.entries(i))
            subgradient = nearest(entries)
            radius = above(distance_above(entries, subgradient) + distance_above(errors, 0.0), 1)
            parts = penalty.span(subgradient[None], radius[None])
            free[rows], direction[rows], direction_error[rows] = (part[0] for part in parts)
            exact = direction[rows].astype(object)
            if direction_error[rows].any():  # the ℓ2 norm's is soft(S*, α), which we have in balls
                soft = _soft(_balls(entries, errors), norm.alpha, norm.nonnegative)
                exact = np.where(direction_error[rows] > 0, soft, 0.0)
            remainder[rows] = _off_direction(theta[rows], free[rows], exact)
    return Subspace(axis, free, direction, direction_error, remainder)


def _soft(balls: Objects, alpha: fmpq, is_nonnegative: bool) -> Objects:
    def soft(ball: arb) -> arb:
        positive = (ball - alpha).max(0)
        return positive if is_nonnegative else positive + (ball + alpha).min(0)

    return np.vectorize(soft, [object])(balls)


def _off_direction(block: Objects, free: Mask, direction: Objects) -> Objects:
    """A bound on what is left of `block`, off its free entries, by a multiple of its direction."""
    fixed = np.where(free, 0.0, direction) * arb(1)
    largest = np.unravel_index(np.abs(nearest(fixed)).argmax(), fixed.shape)
    multiple = (block[largest] / pivot).mid() if (pivot := fixed[largest].mid()) != 0 else 0
    return np.abs(block - multiple * fixed) * (~free).astype(int)


def _independent(column: verifier.BlockColumn, free: Mask, is_cramped: Mask) -> Mask:
    """In each response, a basis of its free entries' columns, with few that are cramped."""
    independent = np.zeros_like(free)
    used_rows = np.array(column.used_rows)
    for cohort in column.cohorts:
        for c in cohort.places:
            places = np.flatnonzero(free[:, c])
            X = column.data.X[np.ix_(cohort.samples, used_rows[places])]
            has_ones = bool(len(places)) and used_rows[places[-1]] == column.statement.p
            priorities = np.where(is_cramped[places, c], CRAMPED_PRIORITY, 1.0)
            independent[places[_well_conditioned_basis(X, has_ones, priorities)], c] = True
    return independent


def _well_conditioned_basis(X: Floats, has_ones: bool, priorities: Floats) -> Indices:
    """Columns that span exactly what all do, provided that they are independent.

    A last column of ones stays, as X is to be shifted.
    """
    others = X[:, :-1] - X[:, :-1].mean(axis=0) if has_ones else X
    norms = np.linalg.norm(others, axis=0)
    factors = priorities[: len(norms)] / np.where(norms > 0, norms, 1.0)
    R, order = qr(others * factors, mode="r", pivoting=True)
    is_clear = np.abs(R.diagonal()) > CLEARLY_INDEPENDENT * priorities[order[: len(X)]]
    order = np.append(np.arange(len(order), X.shape[1]), order)
    # Independent columns span all if they are all, or are as many as the samples.
    if is_clear[: len(X) - has_ones].all():
        return order[: len(X)]
    return order[independent_among(X[:, order])]


class _WeightedDesign:
    """Z = ω·X/σ on the used rows, for weights ω under which ‖Z(Θ* − Θ)‖ is at most `distance`.

    With an intercept the columns are shifted, which it absorbs. For coupled responses a row of Z
    gives the difference between two classes.
    """

    def __init__(self, problem: Problem, enclosure: verifier.Enclosure) -> None:
        column, candidate = enclosure.column, enclosure.theta
        self._is_coupled = problem.loss.couples_responses
        k, r = len(column.used_rows), candidate.shape[1]
        sigma = nearest(column.data.sigma[column.used_rows])
        radius = float(distance_above(np.array([enclosure.radius]), 0.0)[0])
        gram = np.zeros((k, r, k, r) if self._is_coupled else (r, k, k))
        refitted = arb(0)
        for cohort, U, z, given in zip(
            column.cohorts, enclosure.U, enclosure.z, column.predict(candidate), strict=True
        ):
            X = column.data.X[np.ix_(cohort.samples, column.used_rows)]
            if problem.fit_intercept:
                X[:, :-1] -= X[:, :-1].mean(axis=0)
            X /= sigma
            roots = np.sqrt(nearest(cohort.s))[:, None]
            y, u = nearest(cohort.Y), nearest(U)
            error = above(radius / roots + distance_above(U, u) + gamma(4) * np.abs(u), 3)
            omega = below(roots * problem.loss.least_curvature(y, u, error), 4)
            if self._is_coupled:
                _add_differences(gram, X, omega)
            else:
                for c, weights in zip(cohort.places, omega.T, strict=True):
                    gram[c] = _gram(X, weights)
            if problem.loss.is_quadratic:  # the verifier has refitted the unpenalised rows
                refitted += (cohort.s @ (z - given) ** 2).sum()
        # The terms of one entry of the Gram matrix
        self._n_terms = max(c.Y.size if self._is_coupled else len(c.Y) for c in column.cohorts)
        self._gram = gram.reshape(k * r, k * r) if self._is_coupled else gram
        squares = self._gram.diagonal(axis1=-2, axis2=-1).reshape(-1, self._gram.shape[-1])
        self._column_norms = above(np.sqrt(squares.max(axis=0)), self._n_terms + DATA_ROUNDINGS)
        # The residual at Θ is within the radius of U, and so is R*. A difference has two classes.
        factor = 2 * (1 + arb(r).sqrt() if self._is_coupled else 1)
        self._distance = factor * arb(enclosure.radius) + refitted.upper().sqrt()

    def leave_out_ill_conditioned(self, free: Mask) -> Mask:
        """Drop the rows of Z of each response whose free columns are nearly dependent."""
        is_left_out = np.zeros(len(self._gram), bool)
        scaled = self._gram / self._column_norms / self._column_norms[:, None]
        for c, places in enumerate(free.T):
            eigenvalues = np.linalg.eigvalsh(np.nan_to_num(scaled[c][np.ix_(places, places)]))
            is_left_out[c] = (eigenvalues < CLEARLY_INDEPENDENT).any()
        self._gram[is_left_out] = 0
        return is_left_out

    def solve(self, subspace: Subspace) -> Objects | None:
        """A bound on each entry of Θ* − Θ, or None if Z is not shown to be one-to-one."""
        shape = subspace.free.shape
        axis, free, direction, direction_error, remainder = (
            subspace.flattened() if self._is_coupled else subspace
        )
        if (axis.nonzero(direction_error) & ~axis.nonzero(direction)).any():
            return None
        norms = self._column_norms
        found = prove_conditioning(
            self._gram, norms, self._n_terms, axis, free, direction, data_roundings=DATA_ROUNDINGS
        )
        if found is None:
            return None
        roundings = axis.length + 4
        tilts = axis.sums(norms * row_norms_above(direction_error)) / found.direction_units
        sigma = found.sigma - above(norm_above(tilts[axis.nonzero(direction)]), roundings)
        if not sigma > FLOOR:
            return None
        row_norms = [total.upper().sqrt() for total in (remainder * remainder).sum(axis=1)]
        size = (self._distance + np.dot(row_norms, norms.astype(object))) / float(sigma)
        along = (np.abs(direction) + direction_error) / axis.expand(found.direction_units)[:, None]
        coefficients = above(free / found.row_units[:, None] + along, 4)
        return (coefficients.astype(object) * size + remainder).reshape(shape)


def _gram(X: Floats, weights: Floats) -> Floats:
    Z = X * weights[:, None]
    return Z.T @ Z


def _add_differences(gram: Floats, X: Floats, omega: Floats) -> None:
    """Add the rows ω_c·(z_c − z_b), where b is the class of a sample that has the largest ω."""
    likeliest: Indices = omega.argmax(axis=1)
    for b in np.unique(likeliest):
        samples = likeliest == b
        for c in np.flatnonzero(np.arange(omega.shape[1]) != b):
            part = _gram(X[samples], omega[samples, c])
            gram[:, b, :, b] += part
            gram[:, c, :, c] += part
            gram[:, b, :, c] -= part
            gram[:, c, :, b] -= part
