"""The Newton system on the pattern of a solution.

A prox Jacobian is diag(a) + uuᵀ in each block. Write it as BBᵀ, with one unknown for each entry
where a > 0 (a *free* entry) and one for each block where u ≠ 0 (its *rank-one* unknown).
Free entries of different responses do not interact, so they are eliminated response by response.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from blockcvx._utils.arrays import Floats, Indices
from blockcvx.core.partition import Axis
from blockcvx.penalties import Penalty

if TYPE_CHECKING:
    from .prox.elimination import Elimination


class Jacobian(NamedTuple):
    """B, where BBᵀ is each block's step times its prox Jacobian. Both parts are shaped like Θ.

    Attributes:
        roots: B on the free entries, and else zero.
        direction: B on each block's rank-one unknown.
    """

    roots: Floats
    direction: Floats

    @classmethod
    def at(
        cls,
        axis: Axis,
        penalty: Penalty,
        theta: Floats,
        subgradient: Floats,
        thresholds: Floats,
        steps: Floats,
    ) -> "Jacobian":
        """At a `theta` whose blocks are all non-zero, each with a threshold and a step."""

        def jacobian(theta: Floats, subgradient: Floats, t: Floats) -> tuple[Floats, Floats]:
            parts = penalty.jacobian(theta, subgradient, t[:, :1])
            assert parts is not None
            return parts

        t = axis.expand(steps * thresholds)[:, None]
        diagonal, direction = axis.per_entry(jacobian, theta, subgradient, t)
        row_steps = axis.expand(steps)[:, None]
        return cls(np.sqrt(diagonal * row_steps), direction * np.sqrt(row_steps))

    @property
    def is_alike(self) -> bool:
        """Whether all responses have the same `roots`."""
        return bool((self.roots == self.roots[:, :1]).all())


def _cholesky_of_identity_plus(matrix: Floats) -> Floats:
    """The lower Cholesky factor of I + `matrix`. It reads the upper triangle, and overwrites it."""
    matrix.ravel()[:: len(matrix) + 1] += 1
    factor, failed = dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the Newton system is not positive definite")
    return factor


class _SharedElimination:
    """`Elimination` if every entry is free, and all responses have one G and the same `roots`.

    Attributes:
        remaining: G, less what is eliminated.
    """

    def __init__(self, gram: Floats, roots: Floats) -> None:
        scales = roots * roots.T
        scaled = gram * scales
        half = dtrtri(_cholesky_of_identity_plus(scaled.copy()), lower=True, overwrite_c=True)[0]
        self._half = half * roots.T
        # B·remaining·B = I − (I + BGB)⁻¹. Where that difference would cancel, on the diagonal of
        # a row that is nearly zero, it is taken as (I + BGB)⁻¹BGB.
        inverse = half.T @ half
        diagonal = np.where(
            scaled.diagonal() < 1, np.vecdot(inverse, scaled), 1 - inverse.diagonal()
        )
        self.remaining = np.divide(inverse, -scales, out=inverse)
        self.remaining.ravel()[:: len(gram) + 1] = diagonal / scales.diagonal()

    def solve(self, right: Floats) -> Floats:
        return self._half.T @ (self._half @ right)


class PatternSystem:
    """Applies B(I + BᵀGB)⁻¹Bᵀ, for the B of the latest `factor`.

    As the steps grow, this tends to the inverse of the Hessian on the pattern, and it stays
    defined where that is singular.

    Args:
        gram: G, for the rows of some non-zero blocks: one matrix for all responses, or batched as
            in `Point`.
        axis: those blocks.
    """

    _free: "Elimination | _SharedElimination"

    def __init__(self, gram: Floats, axis: Axis) -> None:
        width = gram.shape[-1] // axis.length  # responses that are coupled act as one
        self._axis = axis if width == 1 else Axis(axis.sizes * width)
        self._gram = gram[0] if gram.shape[:-2] == (1,) else gram
        self._by_response: Elimination | None = None

    def factor(self, jacobian: Jacobian) -> None:
        """Raises a `LinAlgError` if rounding leaves the system indefinite."""
        gram, axis = self._gram, self._axis
        jacobian = Jacobian(*(part.reshape(axis.length, -1) for part in jacobian))
        roots, direction = jacobian
        self._direction = direction
        if gram.ndim == 2 and roots.shape[1] > 1 and roots.all() and jacobian.is_alike:
            self._free = _SharedElimination(gram, roots[:, :1])
            gram, eliminated = self._free.remaining, np.zeros(1)
        else:
            from .prox.elimination import Elimination

            grams = gram.reshape(-1, *gram.shape[-2:])
            self._by_response = self._by_response or Elimination(grams, axis, roots.shape[1])
            self._free = self._by_response
            eliminated = self._free.update(roots, direction)

        # The Schur complement on the rank-one unknowns.
        self._schur_factor = None
        if direction.any():
            if gram.ndim == 2:
                products = gram * (direction @ direction.T)
            else:
                products = np.einsum("cab,ac,bc->ab", gram, direction, direction)
            schur = np.subtract(axis.sums(axis.sums(products).T).T, eliminated, order="C")
            self._schur_factor = _cholesky_of_identity_plus(schur)

    def solve(self, right: Floats) -> Floats:
        """The product with `right`, which is shaped like Θ."""
        shape, right = right.shape, right.reshape(self._direction.shape)
        free_part = self._free.solve(right)
        if self._schur_factor is None:
            return free_part.reshape(shape)
        along = np.vecdot(self._direction, right - gram_times(self._gram, free_part))
        unknowns = dpotrs(self._schur_factor, self._axis.sums(along), lower=True)[0]
        rank_one_part = self._direction * self._axis.expand(unknowns)[:, None]
        free_part = self._free.solve(right - gram_times(self._gram, rank_one_part))
        return (rank_one_part + free_part).reshape(shape)


def solve_on_samples(columns: Floats, axis: Axis, jacobian: Jacobian, fitted: Floats) -> Floats:
    """`PatternSystem.solve` of Xᵀ·fitted, as BBᵀXᵀ(I + XBBᵀXᵀ)⁻¹·fitted. `columns` is Xᵀ.

    Its matrices have a row for each sample or each block, and none for a row of Θ.
    """
    roots, direction = jacobian
    r, is_alike, has_rank_one = roots.shape[1], jacobian.is_alike, direction.any()
    factors, couplings, whitened = [], [], np.empty((r, len(fitted)))
    for c in range(r):
        if not c or not is_alike:
            free = roots[:, c].nonzero()[0]
            scaled = columns[free]
            scaled *= roots[free, c, None]
            factor = _cholesky_of_identity_plus(scaled.T @ scaled)
        along = axis.sums(columns * direction[:, c, None]) if has_rank_one else columns[:0]
        solved = dtrsm(1.0, factor, np.vstack([along, fitted[:, c]]).T, lower=True).T
        factors.append(factor)
        couplings.append(solved[:-1])
        whitened[c] = solved[-1]
    if has_rank_one:  # Woodbury's identity
        coupling = np.hstack(couplings)
        schur = _cholesky_of_identity_plus(coupling @ coupling.T)
        unknowns = dpotrs(schur, coupling @ whitened.ravel(), lower=True)[0]
        whitened -= (unknowns @ coupling).reshape(r, -1)
    for c, factor in enumerate(factors):
        whitened[c] = dtrsm(1.0, factor, whitened[c, :, None], lower=True, trans_a=True)[:, 0]
    result = np.square(roots) * (columns @ whitened.T)
    return result + direction * axis.expand(unknowns)[:, None] if has_rank_one else result


def gram_times(gram: Floats, matrix: Floats) -> Floats:
    """G times a matrix that is shaped like Θ, for any G that `PatternSystem` takes.

    G need not be square.
    """
    if gram.ndim == 2:
        return gram @ matrix
    if len(gram) == 1:
        return (gram[0] @ matrix.ravel()).reshape(-1, matrix.shape[1])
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
