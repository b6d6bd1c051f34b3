"""Solutions at several λ, for any norm, from those of a small lasso whose signs are known.

Let V be a subgradient of the norm at V itself. If XᵀX/d = G ⊗ I and block i of XᵀY/d is c_i·V, then
Θ_i = θ_i·V meets the optimality conditions whenever θ solves the lasso with G and c. Further blocks
are orthogonal to all others, so each is a prox; they are what makes the data irregular.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from blockcvx._utils.arrays import Floats, remove_span
from blockcvx.core.partition import Partition
from blockcvx.core.problem import Problem
from blockcvx.penalties import Penalty
from blockcvx.penalties.base import Shape

from .subgradients import of_unit_dual_norm, prox_of

MAX_ALIGNMENTS = 500
SPARE_ROWS = 8
NOISE = 0.3  # of the fit's root mean square


class SmallLasso(NamedTuple):
    """θᵀGθ/2 − cᵀθ + λ‖θ‖₁, with the signs of its solution at some λ."""

    gram: Floats
    correlations: Floats
    signs: Mapping[float, Sequence[int]]

    def solution(self, lam: float, penalty: Penalty, curvature: float) -> Floats:
        """θ for G times `curvature`, under the ridge term and the constraint of `penalty`."""
        signs = np.array(self.signs[lam])
        active = signs > 0 if penalty.constrains else signs != 0
        gram = curvature * self.gram + lam * penalty.ridge * np.eye(len(signs))
        theta = np.zeros(len(signs))
        targets = self.correlations - lam * signs
        theta[active] = np.linalg.solve(gram[np.ix_(active, active)], targets[active])
        return theta


def planted_path(
    lasso: SmallLasso,
    lams: Sequence[float],
    blocks: Partition,
    penalty: Penalty,
    rng: np.random.Generator,
    x_scale: float,
) -> tuple[Problem, list[Floats]] | None:
    """A problem, and its solution at each of `lams`. None if no V is found for the penalty.

    The variables of `lasso` become blocks as tall as the tallest of `blocks`, and are shuffled in
    among those.
    """
    assert blocks.cols is not None
    n, height = len(lasso.gram), max(blocks.rows)
    directions = [_own_subgradient(penalty, (height, width)) for width in blocks.cols]
    if any(direction is None for direction in directions):
        return None
    # A large X makes Θ small, and with it the pull of a ridge term, which could change the signs.
    curvature = x_scale**2 * (1 + 100 * penalty.ridge)
    flips = np.ones(n) if penalty.constrains else rng.choice([-1.0, 1.0], n)
    direction = np.hstack(directions)  # type: ignore[arg-type]  # none is None

    def lifted(values: Floats) -> Floats:
        return np.kron((flips * values)[:, None], direction)

    def orthogonal_block(shape: Shape) -> Floats:
        size = rng.uniform(0.05, 0.9) * lasso.correlations.max()
        return size * of_unit_dual_norm(penalty, rng.standard_normal(shape))

    others = [[orthogonal_block((size, width)) for width in blocks.cols] for size in blocks.rows]
    thetas = []
    for lam in lams:
        shrunk = [[prox_of(penalty, b / curvature, lam / curvature) for b in row] for row in others]
        thetas.append(np.block([[lifted(lasso.solution(lam, penalty, curvature))], *shrunk]))
    coupled = np.kron(lasso.gram * np.outer(flips, flips), np.eye(height))
    gram = curvature * block_diag(coupled, np.eye(sum(blocks.rows)))
    X, Y = _data(gram, np.block([[lifted(lasso.correlations)], *others]), rng)

    sizes = np.array([height] * n + list(blocks.rows))
    order = rng.permutation(len(sizes))
    rows = Partition(sizes).row_axis.members(order)
    grid = Partition(sizes[order], blocks.cols)
    return Problem(np.ascontiguousarray(X[:, rows]), Y, grid, penalty), [t[rows] for t in thetas]


def _data(gram: Floats, correlations: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """X and Y with XᵀX/d = `gram` and XᵀY/d = `correlations`."""
    d = len(gram) + SPARE_ROWS
    basis = np.linalg.qr(rng.standard_normal((d, len(gram))))[0]
    factor = np.linalg.cholesky(gram)
    fit = np.sqrt(d) * basis @ np.linalg.solve(factor, correlations)
    noise = remove_span(basis, rng.standard_normal(fit.shape))
    return np.sqrt(d) * basis @ factor.T, fit + NOISE * np.sqrt(np.mean(fit**2)) * noise


def _own_subgradient(penalty: Penalty, shape: Shape) -> Floats | None:
    """A V of dual norm 1 that the prox only shrinks, by power iteration.

    A block of ones is one already, if the norm treats all entries alike.
    """
    accuracy = 1e-8 if penalty.scalar_prox is None else 1e-14
    block = np.ones(shape) / penalty.dual_norm(np.ones((1, *shape)))
    for _ in range(MAX_ALIGNMENTS):
        shrunk = prox_of(penalty, block, 0.8)
        shrunk /= penalty.dual_norm(shrunk[None])
        if np.abs(shrunk - block).max() <= accuracy * np.abs(block).max():
            return block
        block = shrunk
    return None
