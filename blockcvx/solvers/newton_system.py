"""The Newton system on the pattern of a solution.

A prox Jacobian is diag(a) + uuᵀ in each block. Write it as BBᵀ, with one unknown for each entry
where a > 0 (a *free* entry) and one for each block where u ≠ 0 (its *rank-one* unknown).
Free entries of different responses do not interact, so they are eliminated response by response.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dsyrk, dtrsm
from scipy.linalg.lapack import dpotrf, dpotrs

from blockcvx._utils.arrays import Floats, Indices
from blockcvx.core.partition import Axis
from blockcvx.penalties import Penalty

from .prox.costs import MAX_BATCHED_ROWS


def _cholesky_of_identity_plus(matrix: Floats) -> Floats:
    """The lower Cholesky factor of I + `matrix`, which it overwrites."""
    matrix.flat[:: len(matrix) + 1] += 1
    factor, failed = dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the Newton system is not positive definite")
    return factor


class _FreeEntries(NamedTuple):
    """The free entries of some responses: their rows, their entries of B, and a Cholesky factor."""

    responses: slice
    rows: Indices
    roots: Floats
    factor: Floats


class _Elimination:
    """The free entries, eliminated response by response. B is `roots` on them.

    Attributes:
        remaining: G, less what is eliminated from all responses alike.
        couplings: matrices C, whose products CCᵀ the other responses take off the Schur complement.
    """

    def __init__(self, gram: Floats, axis: Axis, roots: Floats, direction: Floats) -> None:
        has_rank_one = direction.any()
        # Responses with the same free entries share one factorisation.
        shared = gram.ndim == 2 and (roots == roots[:, :1]).all()
        groups = [slice(None)] if shared else [slice(c, c + 1) for c in range(roots.shape[1])]
        self._eliminated: list[_FreeEntries] = []
        self.remaining = gram
        self.couplings = []
        for responses in groups:
            group_roots = roots[:, responses][:, 0]
            free = group_roots.nonzero()[0]
            if not len(free):
                continue
            root = group_roots[free, None]
            cross = (gram if gram.ndim == 2 else gram[responses.start]).take(free, axis=0)
            cross *= root
            factor = _cholesky_of_identity_plus(cross.take(free, axis=1) * root.T)
            self._eliminated.append(_FreeEntries(responses, free, root, factor))
            if not has_rank_one:
                continue
            if shared and roots.shape[1] > 1:
                half = dtrsm(1.0, factor, cross.T, side=1, lower=True, trans_a=True)
                self.remaining = gram - half @ half.T
            else:
                cross *= direction[:, responses].T
                coupling = axis.sums(cross.T)
                self.couplings.append(
                    dtrsm(1.0, factor, coupling, side=1, lower=True, trans_a=True)
                )

    def solve(self, right: Floats) -> Floats:
        result = np.zeros(right.shape)
        for responses, free, root, factor in self._eliminated:
            solved = dpotrs(factor, root * right[free, responses], lower=True)[0]
            result[free, responses] = root * solved
        return result


class _BatchedElimination:
    """`_Elimination` for a small Gram matrix in each response, all in one call."""

    def __init__(self, grams: Floats, axis: Axis, roots: Floats, direction: Floats) -> None:
        B = roots.T[:, None, :]
        factors = np.linalg.cholesky(np.eye(len(roots)) + B.mT * grams * B)
        self._half = np.linalg.inv(factors) * B
        self.remaining = grams
        coupling = (self._half @ grams) * direction.T[:, None, :]
        self.couplings = [axis.sums(coupling.reshape(-1, len(roots)).T)]

    def solve(self, right: Floats) -> Floats:
        return gram_times(self._half.mT, gram_times(self._half, right))


class PatternSystem:
    """Applies B(I + BᵀGB)⁻¹Bᵀ, where BBᵀ is each block's step times its prox Jacobian.

    As the steps grow, this tends to the inverse of the Hessian on the pattern, and it stays
    defined where that is singular. All blocks of `theta` must be non-zero.

    Args:
        gram: G, for the rows of `theta`: one matrix for all responses, or batched as in `Point`.
        axis: the blocks of `theta`.
        subgradient: of each block's norm, at `theta`.
        thresholds, steps: one for each block.

    Raises:
        LinAlgError: if rounding leaves the system indefinite.
    """

    def __init__(
        self,
        gram: Floats,
        axis: Axis,
        penalty: Penalty,
        theta: Floats,
        subgradient: Floats,
        thresholds: Floats,
        steps: Floats,
    ) -> None:
        def jacobian(theta: Floats, subgradient: Floats, t: Floats) -> tuple[Floats, Floats]:
            parts = penalty.jacobian(theta, subgradient, t[:, :1])
            assert parts is not None
            return parts

        t = (steps * thresholds).repeat(axis.sizes)[:, None]
        diagonal, direction = axis.per_entry(jacobian, theta, subgradient, t)
        row_steps = steps.repeat(axis.sizes)[:, None]
        direction = direction * np.sqrt(row_steps)
        roots = np.sqrt(diagonal * row_steps)
        if gram.shape[-1] > len(theta):  # the responses are coupled, and so act as one
            axis = Axis(axis.sizes * theta.shape[1])
            direction, roots = direction.reshape(-1, 1), roots.reshape(-1, 1)
        self._gram = gram = gram[0] if gram.shape[:-2] == (1,) else gram
        self._axis = axis
        self._direction = direction
        is_batched = gram.ndim == 3 and len(roots) <= MAX_BATCHED_ROWS
        eliminate = _BatchedElimination if is_batched else _Elimination
        self._free = free = eliminate(gram, axis, roots, direction)

        # The Schur complement on the rank-one unknowns.
        self._schur_factor = None
        if direction.any():
            if gram.ndim == 2:
                products = free.remaining * (direction @ direction.T)
            else:
                products = np.einsum("cab,ac,bc->ab", gram, direction, direction)
            schur = axis.sums(axis.sums(products).T)
            if free.couplings:
                schur = np.ascontiguousarray(schur) - dsyrk(1.0, np.hstack(free.couplings))
            self._schur_factor = _cholesky_of_identity_plus(np.ascontiguousarray(schur))

    def solve(self, right: Floats) -> Floats:
        """The product with `right`, which is shaped like Θ."""
        shape, right = right.shape, right.reshape(self._direction.shape)
        free_part = self._free.solve(right)
        if self._schur_factor is None:
            return free_part.reshape(shape)
        along = (self._direction * (right - gram_times(self._gram, free_part))).sum(axis=1)
        unknowns = dpotrs(self._schur_factor, self._axis.sums(along), lower=True)[0]
        rank_one_part = self._direction * unknowns.repeat(self._axis.sizes)[:, None]
        free_part = self._free.solve(right - gram_times(self._gram, rank_one_part))
        return (rank_one_part + free_part).reshape(shape)


def gram_times(gram: Floats, matrix: Floats) -> Floats:
    """G times a matrix that is shaped like Θ, for any G that `PatternSystem` takes."""
    if gram.ndim == 2:
        return gram @ matrix
    if len(gram) == 1:
        return (gram[0] @ matrix.ravel()).reshape(matrix.shape)
    return (gram @ matrix.T[:, :, None])[:, :, 0].T


def gram_on_rows(gram: Floats, places: Indices, n_rows: int) -> Floats:
    """Such a G on some of the `n_rows` rows of Θ."""
    width = gram.shape[-1] // n_rows
    if width > 1:
        places = (width * places[:, None] + np.arange(width)).ravel()
    return gram.take(places, axis=-2).take(places, axis=-1)


def has_jacobian(penalty: Penalty) -> bool:
    """Whether the penalty gives its prox's Jacobian, which every Newton step needs."""
    one = np.ones((1, 1, 1))
    return penalty.jacobian(one, one, one) is not None
