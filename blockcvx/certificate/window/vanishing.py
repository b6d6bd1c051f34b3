"""Where on a piece of the path some solution, not only the one followed, has a zero block."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from blockcvx._utils.arrays import Floats, Mask, remove_span

from .homotopy import Piece, block_sums
from .intervals import Interval
from .pattern import at
from .restriction import span_of
from .strands import Strands

MAX_FACE_ENTRIES = 4_000_000
NEGLIGIBLE = 1e-9  # relatively
SAFETY = 4.0


class UnsettledError(Exception):
    """Rounding error or size leaves open which blocks can be zero."""


class _Face(NamedTuple):
    """What all solutions on a piece share, since they share its correlations."""

    tight: Mask  # the units that may be non-zero
    signs: Floats  # of their entries that must be at the level
    free: Mask  # their other entries


class Vanishing:
    """The support's blocks are numbered with the penalised ones first."""

    def __init__(self, strands: Strands, spend: Callable[[float], None]) -> None:
        self._strands, self._spend, small = strands, spend, strands.restriction
        self._owner = np.searchsorted(small.blocks, strands.inside.blocks)
        self._gains = strands.inside.axis.sums(small.lengths)
        self._probes = list(self._unpenalised_probes())
        self.n_blocks = len(small.blocks) + len(self._probes)

    def _unpenalised_probes(self) -> Iterator[tuple[Floats, Floats]]:
        """For each unpenalised block, (A, B) such that it can be zero exactly if AΘ = B."""
        small = self._strands.restriction
        column, blocks = small.column, small.column.unpenalised
        if not len(blocks):
            return
        rows, owner = column.axis.members(blocks), column.axis.select(blocks).owner
        columns, lengths = column.design.dense_columns(rows), small.all_lengths[rows]
        self._spend(6.0 * columns.size * len(rows))
        basis = span_of(columns, lengths)
        unit = basis.T @ columns / np.where(lengths, lengths, 1)
        A, B = basis.T @ column.design.dense_columns(small.rows), basis.T @ column.Y
        inverse = np.linalg.inv(unit) if len(unit) == len(rows) else None
        for block in range(len(blocks)):
            # The directions that the other unpenalised blocks cannot reach.
            if inverse is not None:
                own = np.linalg.qr(inverse[owner == block].T)[0]
            else:
                self._spend(10.0 * unit.size * len(unit))
                rest = span_of(unit[:, owner != block], np.ones((owner != block).sum()))
                own = np.linalg.qr(rest, mode="complete")[0][:, rest.shape[1] :]
            yield own.T @ A, own.T @ B

    def on(self, piece: Piece, responses: slice) -> Iterator[tuple[int, Interval]]:
        """Blocks, each with a closed range of τ in which it is zero on these responses."""
        small, noise = self._strands.restriction, SAFETY * at(piece.error, piece.middle)
        n_penalised, whole = len(small.blocks), (piece.low, piece.high)
        alive = at(piece.levels, piece.middle) * self._gains > noise
        is_blurred = noise > NEGLIGIBLE * self._strands.size(responses)
        if is_blurred and piece.levels[:, ~alive].any():
            raise UnsettledError
        zero = np.ones(self.n_blocks, dtype=bool)
        zero[self._owner[alive]] = False
        for block, (A, B) in enumerate(self._probes, n_penalised):
            value = A @ piece.theta
            value[0] -= B[:, responses]
            zero[block] = all(
                np.linalg.norm(at(value, tau)) <= noise for tau in (piece.low, piece.middle)
            )
            if not zero[block] and (speed := np.vdot(value[1], value[1])):
                tau = -np.vdot(value[0], value[1]) / speed
                if piece.low <= tau <= piece.high and np.linalg.norm(at(value, tau)) <= noise:
                    yield block, (tau, tau)
        # A level that is positive inside the piece can still touch zero at an end.
        for tau in (piece.low, piece.high) if alive.any() else ():
            touching = ~zero[:n_penalised]
            lively = at(piece.levels, tau) * self._gains > SAFETY * at(piece.error, tau)
            touching[self._owner[lively]] = False
            yield from ((block, (tau, tau)) for block in np.flatnonzero(touching).tolist() if tau)
        yield from ((block, whole) for block in np.flatnonzero(zero).tolist())
        settled = zero.all() or (zero.any() and len(self._strands.responses) == 1)
        if not settled and len(small.X) < len(small.rows) and piece.high < np.inf:
            yield from self._in_other_solutions(piece, responses, ~zero)

    def _face(self, piece: Piece) -> _Face:
        (axis, _, weights), small = self._strands.inside, self._strands.restriction
        pull, noise = at(piece.correlation, piece.middle), SAFETY * at(piece.error, piece.middle)
        reach = block_sums(axis, np.abs(pull)) + noise * self._gains * np.sqrt(pull.shape[1])
        tight = (reach >= piece.middle * weights) | piece.levels.any(axis=0)
        tied, inside = np.abs(pull) > noise * small.lengths[:, None], axis.expand(tight)[:, None]
        return _Face(tight, np.sign(pull) * (tied & inside), ~tied & inside)

    def _has_fixed_levels(self, piece: Piece, face: _Face) -> bool:
        """Whether all solutions share their levels: free entries cannot stand in for them."""
        axis, small = self._strands.inside.axis, self._strands.restriction
        theta, levels = at(piece.theta, piece.middle), at(piece.levels, piece.middle)
        at_level = np.abs(theta) == axis.expand(levels)[:, None]
        if levels[face.tight].all() and not (face.free & at_level).any():
            return True  # the face is the piece's own pattern, whose unknowns are independent
        remains = []
        for signs, free in zip(face.signs.T, face.free.T, strict=True):
            self._spend(10.0 * small.X.size * len(small.X))
            columns = axis.sums((small.X * signs).T)[face.tight].T / self._gains[face.tight]
            remains.append(remove_span(span_of(small.X[:, free], small.lengths[free]), columns))
        return bool(np.linalg.matrix_rank(np.vstack(remains), NEGLIGIBLE) == face.tight.sum())

    def _unknowns(self, piece: Piece, face: _Face) -> tuple[Floats, Floats, Floats]:
        """Every solution is Θ = Bz with Cz ≥ 0. Returns B (an entry a row), C and the line of z."""
        tight, free, size = np.flatnonzero(face.tight), np.flatnonzero(face.free), face.free.size
        n = len(tight) + len(free)
        if size * n > MAX_FACE_ENTRIES:
            raise UnsettledError
        self._spend(10.0 * size * n**2)
        level_of = self._strands.inside.axis.owner.repeat(face.free.shape[1])[:, None] == tight
        B = np.zeros((size, n))
        B[:, : len(tight)] = level_of * face.signs.reshape(-1, 1)
        B[free, np.arange(len(tight), n)] = 1
        levels = np.eye(len(tight), n)
        ceilings = level_of[free] @ levels
        z = np.hstack([piece.levels[:, tight], piece.theta.reshape(2, -1)[:, free]])
        return B, np.vstack([levels, ceilings - B[free], ceilings + B[free]]), z

    def _in_other_solutions(
        self, piece: Piece, responses: slice, asked: Mask
    ) -> Iterator[tuple[int, Interval]]:
        small, r, face = self._strands.restriction, piece.theta.shape[2], self._face(piece)
        if not face.tight.any() or (not self._probes and self._has_fixed_levels(piece, face)):
            return
        B, C, z = self._unknowns(piece, face)
        n = B.shape[1]
        # In units in which each unknown moves the fit by about as much as it changes.
        units = np.linalg.norm(B * small.lengths.repeat(r)[:, None], axis=0)
        units[units == 0] = small.lengths.max()
        by_row = (B / units).reshape(len(small.rows), r * n)
        moves = null_space((small.X @ by_row).reshape(-1, n), rcond=1e-13)
        if not moves.size:
            return
        owner = self._owner[self._strands.inside.axis.owner]
        for block in np.flatnonzero(asked).tolist():
            if block < len(small.blocks):
                A = by_row[owner == block].reshape(-1, n)
                A = _unit_rows(A[A.any(axis=1)])
                target = np.zeros(len(A))
            else:
                probe, wanted = self._probes[block - len(small.blocks)]
                A, target = (probe @ by_row).reshape(-1, n), wanted[:, responses].ravel()
            value = (z * units) @ A.T
            value[0] -= target
            fixed = np.abs(A @ moves).max(axis=1) < NEGLIGIBLE
            if (
                np.abs(at(value, piece.middle))[fixed] > SAFETY * at(piece.error, piece.middle)
            ).any():
                continue
            self._spend(2e7)
            limits = _unit_rows(C / units)
            if found := _feasible(piece, (z * units) @ limits.T, limits @ moves, value, A @ moves):
                yield block, found


def _unit_rows(matrix: Floats) -> Floats:
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def _feasible(piece: Piece, slack: Floats, C: Floats, value: Floats, A: Floats) -> Interval | None:
    """The τ on the piece for which some u has slack(τ) + Cu ≥ 0 and value(τ) + Au = 0."""
    from scipy.optimize import linprog

    width, size = piece.high - piece.low, np.abs(at(slack, piece.middle)).max()
    shares = []
    for direction in (1.0, -1.0):
        result = linprog(
            direction * np.eye(1, 1 + C.shape[1])[0],
            A_ub=-np.column_stack([slack[1] * width / size, C]),
            b_ub=at(slack, piece.low) / size,
            A_eq=-np.column_stack([value[1] * width / size, A]),
            b_eq=at(value, piece.low) / size,
            bounds=[(0, 1)] + [(None, None)] * C.shape[1],
        )
        if result.status == 2:
            return None
        if result.status:
            raise UnsettledError
        shares.append(float(result.x[0]))
    return piece.low + shares[0] * width, piece.high - (1 - shares[1]) * width
