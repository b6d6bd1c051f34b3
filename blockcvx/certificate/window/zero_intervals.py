"""Where on a piece of the path some solution, not only the one followed, has a zero block."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from blockcvx._utils.arrays import Floats, Mask, remove_span

from .homotopy import Piece, l1_norms
from .intervals import Interval
from .pattern import Spend, at
from .restricted import numerical_basis
from .subproblems import Subproblems

MAX_FACE_ENTRIES = 4_000_000
NEGLIGIBLE = 1e-9  # relatively
SAFETY = 4.0  # the factor on a piece's estimate of its error
LINEAR_PROGRAM_WORK = 2e7  # in operations
INFEASIBLE = 2  # a status of `linprog`


class UndecidedError(Exception):
    """Rounding error or size leaves open which blocks can be zero."""


class _Face(NamedTuple):
    """What all solutions on a piece share, since they share its correlations."""

    tight: Mask  # the groups whose dual norm is at its threshold, and so may be non-zero
    signs: Floats  # of their entries that must be at the group's maximum
    free: Mask  # their other entries


class ZeroIntervals:
    """Finds the τ at which a block of the support can be zero.

    The support's blocks are numbered with the penalised ones first, and there are `n_blocks`.
    """

    def __init__(self, subproblems: Subproblems, spend: Spend) -> None:
        restricted = subproblems.restricted
        self._subproblems = subproblems
        self._restricted = restricted
        self._groups = subproblems.active
        self._spend = spend
        self._block_of_group = np.searchsorted(restricted.blocks, self._groups.blocks)
        self._group_norms = self._groups.axis.sums(restricted.column_norms)
        self._zero_conditions = list(self._unpenalised_zero_conditions())
        self._n_penalised = len(restricted.blocks)
        self.n_blocks = self._n_penalised + len(self._zero_conditions)

    def _unpenalised_zero_conditions(self) -> Iterator[tuple[Floats, Floats]]:
        """For each unpenalised block, (A, B) such that it can be zero exactly if AΘ = B."""
        column = self._restricted.column
        if not len(column.unpenalised):
            return
        rows = column.axis.members(column.unpenalised)
        owner = column.axis.select(column.unpenalised).owner
        X = column.design.dense_columns(rows)
        column_norms = column.design.column_norms[rows]
        self._spend(6.0 * X.size * len(rows))
        basis = numerical_basis(X, column_norms)
        coordinates = basis.T @ X / np.where(column_norms, column_norms, 1)
        A = basis.T @ column.design.dense_columns(self._restricted.rows)
        B = basis.T @ column.Y
        inverse = np.linalg.inv(coordinates) if len(coordinates) == len(rows) else None
        for block in range(len(column.unpenalised)):
            # The directions that the other unpenalised blocks cannot fit.
            if inverse is not None:
                own = np.linalg.qr(inverse[owner == block].T)[0]
            else:
                self._spend(10.0 * coordinates.size * len(coordinates))
                others = owner != block
                rest = numerical_basis(coordinates[:, others], np.ones(others.sum()))
                own = np.linalg.qr(rest, mode="complete")[0][:, rest.shape[1] :]
            yield own.T @ A, own.T @ B

    def on(self, piece: Piece, responses: slice) -> Iterator[tuple[int, Interval]]:
        """Blocks, each with a closed range of τ in which it is zero on these responses.

        Raises:
            UndecidedError: if the blocks that were given so far may not be all.
        """
        restricted = self._restricted
        error = _error_at(piece, piece.middle)
        nonzero_groups = self._nonzero_groups(piece, piece.middle)
        is_inaccurate = error > NEGLIGIBLE * self._subproblems.Y_magnitude(responses)
        if is_inaccurate and piece.maxima[:, ~nonzero_groups].any():
            raise UndecidedError
        zero = np.ones(self.n_blocks, dtype=bool)  # on the whole piece
        zero[self._block_of_group[nonzero_groups]] = False

        # An unpenalised block is zero on the whole piece, at one τ, or nowhere.
        for block, (A, B) in enumerate(self._zero_conditions, self._n_penalised):
            line = A @ piece.theta
            line[0] -= B[:, responses]
            zero[block] = all(
                np.linalg.norm(at(line, tau)) <= error for tau in (piece.low, piece.middle)
            )
            if not zero[block] and (squared_slope := np.vdot(line[1], line[1])):
                tau = -np.vdot(line[0], line[1]) / squared_slope
                if piece.low <= tau <= piece.high and np.linalg.norm(at(line, tau)) <= error:
                    yield block, (tau, tau)

        # A maximum that is positive inside the piece can still touch zero at an end.
        ends = [tau for tau in piece.interval if tau] if nonzero_groups.any() else []
        for tau in ends:
            touching = ~zero[: self._n_penalised]
            touching[self._block_of_group[self._nonzero_groups(piece, tau)]] = False
            for block in np.flatnonzero(touching).tolist():
                yield block, (tau, tau)

        for block in np.flatnonzero(zero).tolist():
            yield block, piece.interval
        is_decided = zero.all() or (zero.any() and len(self._subproblems.responses) == 1)
        has_dependent_columns = len(restricted.X) < len(restricted.rows)
        if not is_decided and has_dependent_columns and piece.high < np.inf:
            yield from self._in_other_solutions(piece, responses, ~zero)

    def _nonzero_groups(self, piece: Piece, tau: float) -> Mask:
        """The groups whose part in the fit at τ is more than its error."""
        return at(piece.maxima, tau) * self._group_norms > _error_at(piece, tau)

    def _face(self, piece: Piece) -> _Face:
        axis, _, weights = self._groups
        correlation = at(piece.correlation, piece.middle)
        error = _error_at(piece, piece.middle)
        dual_errors = error * self._group_norms * np.sqrt(correlation.shape[1])
        may_be_tight = l1_norms(axis, correlation) + dual_errors >= piece.middle * weights
        tight = may_be_tight | piece.maxima.any(axis=0)
        tied = np.abs(correlation) > error * self._restricted.column_norms[:, None]
        in_tight = axis.expand(tight)[:, None]
        return _Face(tight, signs=np.sign(correlation) * (tied & in_tight), free=~tied & in_tight)

    def _has_fixed_maxima(self, piece: Piece, face: _Face) -> bool:
        """Whether all solutions share their maxima: free entries cannot stand in for them."""
        axis = self._groups.axis
        X = self._restricted.X
        maxima = at(piece.maxima, piece.middle)
        at_maximum = np.abs(at(piece.theta, piece.middle)) == axis.expand(maxima)[:, None]
        if maxima[face.tight].all() and not (face.free & at_maximum).any():
            return True  # the face is the piece's own pattern, whose unknowns are independent
        projected = []
        for signs, free in zip(face.signs.T, face.free.T, strict=True):
            self._spend(10.0 * X.size * len(X))
            columns = axis.sums((X * signs).T)[face.tight].T / self._group_norms[face.tight]
            free_basis = numerical_basis(X[:, free], self._restricted.column_norms[free])
            projected.append(remove_span(free_basis, columns))
        return bool(np.linalg.matrix_rank(np.vstack(projected), NEGLIGIBLE) == face.tight.sum())

    def _unknowns(self, piece: Piece, face: _Face) -> tuple[Floats, Floats, Floats]:
        """Every solution is Θ = Bz with Cz ≥ 0. Returns B (an entry a row), C and the line of z."""
        tight = np.flatnonzero(face.tight)
        free = np.flatnonzero(face.free)
        n_entries = face.free.size
        n = len(tight) + len(free)
        if n_entries * n > MAX_FACE_ENTRIES:
            raise UndecidedError
        self._spend(10.0 * n_entries * n**2)
        in_group = self._groups.axis.owner.repeat(face.free.shape[1])[:, None] == tight
        B = np.zeros((n_entries, n))
        B[:, : len(tight)] = in_group * face.signs.reshape(-1, 1)
        B[free, np.arange(len(tight), n)] = 1
        maxima = np.eye(len(tight), n)
        own_maxima = in_group[free] @ maxima  # of each free entry's group
        C = np.vstack([maxima, own_maxima - B[free], own_maxima + B[free]])
        z = np.hstack([piece.maxima[:, tight], piece.theta.reshape(2, -1)[:, free]])
        return B, C, z

    def _in_other_solutions(
        self, piece: Piece, responses: slice, asked: Mask
    ) -> Iterator[tuple[int, Interval]]:
        """`on` for the `asked` blocks, by linear programs over all solutions with this fit."""
        restricted = self._restricted
        face = self._face(piece)
        if not face.tight.any():
            return
        if not self._zero_conditions and self._has_fixed_maxima(piece, face):
            return
        B, C, z = self._unknowns(piece, face)
        n = B.shape[1]
        r = piece.theta.shape[2]
        # In units in which each unknown moves the fit by about as much as it changes.
        units = np.linalg.norm(B * restricted.column_norms.repeat(r)[:, None], axis=0)
        units[units == 0] = restricted.column_norms.max()
        by_row = (B / units).reshape(len(restricted.rows), r * n)
        null_basis = null_space((restricted.X @ by_row).reshape(-1, n), rcond=1e-13)
        if not null_basis.size:
            return
        z = z * units
        for block in np.flatnonzero(asked).tolist():
            A, target = self._zero_equations(block, by_row, responses)
            residual = z @ A.T
            residual[0] -= target
            is_fixed = np.abs(A @ null_basis).max(axis=1) < NEGLIGIBLE
            if (
                np.abs(at(residual, piece.middle))[is_fixed] > _error_at(piece, piece.middle)
            ).any():
                continue
            self._spend(LINEAR_PROGRAM_WORK)
            constraints = _unit_rows(C / units)
            interval = _feasible_interval(
                piece,
                slack=z @ constraints.T,
                C=constraints @ null_basis,
                residual=residual,
                A=A @ null_basis,
            )
            if interval is not None:
                yield block, interval

    def _zero_equations(
        self, block: int, by_row: Floats, responses: slice
    ) -> tuple[Floats, Floats]:
        """(A, b) such that `block` can be zero exactly if Az = b. `by_row` is B, by row of Θ."""
        n = by_row.shape[1] // (responses.stop - responses.start)
        if block < self._n_penalised:
            A = by_row[self._block_of_group[self._groups.axis.owner] == block].reshape(-1, n)
            A = _unit_rows(A[A.any(axis=1)])
            return A, np.zeros(len(A))
        A, B = self._zero_conditions[block - self._n_penalised]
        return (A @ by_row).reshape(-1, n), B[:, responses].ravel()


def _error_at(piece: Piece, tau: float) -> float:
    return SAFETY * float(at(piece.error, tau))


def _unit_rows(matrix: Floats) -> Floats:
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def _feasible_interval(
    piece: Piece, slack: Floats, C: Floats, residual: Floats, A: Floats
) -> Interval | None:
    """The τ on the piece for which some u has slack(τ) + Cu ≥ 0 and residual(τ) + Au = 0."""
    from scipy.optimize import linprog

    width = piece.high - piece.low
    scale = np.abs(at(slack, piece.middle)).max()
    shares = []  # of the width: the least and the greatest
    for direction in (1.0, -1.0):
        result = linprog(
            direction * np.eye(1, 1 + C.shape[1])[0],
            A_ub=-np.column_stack([slack[1] * width / scale, C]),
            b_ub=at(slack, piece.low) / scale,
            A_eq=-np.column_stack([residual[1] * width / scale, A]),
            b_eq=at(residual, piece.low) / scale,
            bounds=[(0, 1)] + [(None, None)] * C.shape[1],
        )
        if result.status == INFEASIBLE:
            return None
        if result.status:
            raise UndecidedError
        shares.append(float(result.x[0]))
    return piece.low + shares[0] * width, piece.high - (1 - shares[1]) * width
