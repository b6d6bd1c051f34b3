"""Problems built backwards from their solution, which is thus known without a solver.

Θ solves the problem if S = Xᵀ(Y − XΘ)/(dλ) is a weighted subgradient at Θ. So choose such a pair
(Θ, S), then an X whose row space holds S, then a residual R with XᵀR = dλS, and set Y = XΘ + R.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx._utils.text import printable
from blockcvx._utils.validation import as_count, as_number, require_generable
from blockcvx.core.partition import Axis, Partition
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError
from blockcvx.penalties import LInf, Penalty

from .pairs import draw_pair, require_subgradient


@dataclass(frozen=True, eq=False, repr=False)
class Planted:
    """A problem with a known solution.

    Attributes:
        theta: p×r; a solution at `lam`, up to the rounding of X and Y.
        subgradient: S̃ = Xᵀ(Y − XΘ)/(dλ), the same for every solution.
        support: p̄×r̄, the non-zero blocks of `theta`.
        objective: the least value of P.
        unique: True or False where the construction shows it, and else None.
    """

    problem: Problem
    lam: float
    theta: Floats
    subgradient: Floats
    support: Mask
    objective: float
    unique: bool | None

    @printable
    def __repr__(self) -> str:
        return (
            f"Planted solution at λ = {self.lam:.6g} of {self.problem!r}\n"
            f"Objective: {self.objective:.10g}\n"
            f"Non-zero blocks: {self.problem.list_blocks(self.support)}"
        )


def planted_problem(
    blocks: Partition | None = None,
    penalty: Penalty | None = None,
    *,
    n_samples: int = 40,
    n_active: int = 2,
    margin: float = 0.2,
    n_ties: int = 0,
    condition: float = 3.0,
    rank: int | None = None,
    n_duplicates: int = 0,
    smallest: float = 1.0,
    scale: float = 1.0,
    x_scale: float = 1.0,
    lam: float = 0.2,
    noise: float = 0.3,
    weights: Any = None,
    theta: Any = None,
    subgradient: Any = None,
    seed: int = 0,
) -> Planted:
    """Build a problem from its solution, for any penalty that has a prox.

    Args:
        blocks: the grid; without `cols` there is one response. By default 8×2 blocks of 2×2.
        n_active: non-zero penalised blocks in each block column.
        margin: 1 minus the largest ‖S̃_i‖_*/w_i over zero blocks that are not tied.
        n_ties: zero blocks in each block column whose ‖S̃_i‖_*/w_i is exactly 1.
        condition: the ratio of the largest singular value of X to its least non-zero one.
        rank: the rank of X, by default the largest possible.
        n_duplicates: copies of non-zero block rows, appended to X after all else. They make the
            solution non-unique.
        smallest: a factor on one non-zero block of each block column; the others are of order 1.
        scale: multiplies Y, Θ and λ.
        x_scale: multiplies X and λ, and divides Θ.
        lam: λ before scaling.
        noise: the deviation of the part of Y that X cannot reach.
        theta, subgradient: your own pair before scaling, in place of a random one; then the
            penalty needs no prox.
    """
    rng = np.random.default_rng(as_count("seed", seed, least=0))
    blocks = Partition([2] * 8, [2, 2]) if blocks is None else blocks
    if not isinstance(blocks, Partition):
        raise InputError(f"blocks is {blocks!r}: pass a blockcvx.Partition, then the penalty")
    d, p = as_count("n_samples", n_samples), blocks.row_axis.length
    r = sum(blocks.cols) if blocks.cols else 1 if np.ndim(theta) < 2 else np.shape(theta)[1]
    require_generable(d, p, r)
    frame = Problem(np.ones((1, p)), np.ones((1, r)), blocks, penalty or LInf(), weights)
    frame.penalty.require_norm("planted_problem")
    lam, noise = as_number("lam", lam, positive=True), as_number("noise", noise)
    scale = as_number("scale", scale, positive=True)
    x_scale = as_number("x_scale", x_scale, positive=True)

    if theta is None and subgradient is None:
        theta, S = draw_pair(frame, rng, n_active, n_ties, margin, smallest)
    elif theta is None or subgradient is None:
        raise InputError("theta and subgradient go together: pass both or neither")
    else:
        theta, S = frame.as_theta(theta), frame.as_theta(subgradient, "subgradient")
        require_subgradient(frame, theta, S)

    left, singular, right = _factors(rng, d, S, rank, condition)
    X = np.sqrt(d) * (left * singular) @ right.T
    unreachable = rng.standard_normal((d, r))
    unreachable -= left @ (left.T @ unreachable)
    residual = lam * np.sqrt(d) * (left / singular) @ (right.T @ S) + noise * unreachable
    Y, support = X @ theta + residual, frame.blocks.support_of(theta)
    norms = frame.blocks.per_block(frame.penalty.value, theta)[support]
    objective = np.square(residual).sum() / (2 * d) + lam * norms @ frame.weights[support]

    copied = _rows_to_copy(support, n_duplicates)
    unique = False if len(copied) else _is_unique(frame, X, S)
    axis = frame.blocks.row_axis
    rows, grid = np.append(np.arange(p), axis.members(copied)), frame.blocks
    if len(copied):
        owners = np.append(
            axis.owner, len(axis) + np.arange(len(copied)).repeat(axis.sizes[copied])
        )
        grid = Partition(Axis.of_owners(owners, None), grid.col_axis)
    theta = np.vstack([theta, np.zeros((len(rows) - p, r))]) * (scale / x_scale)
    problem = Problem(
        np.ascontiguousarray(X[:, rows]) * x_scale,
        Y * scale,
        grid,
        frame.penalty,
        np.vstack([frame.weights, frame.weights[copied]]),
    )
    lam, objective = lam * scale * x_scale, float(objective) * scale**2
    return Planted(problem, lam, theta, S[rows], grid.support_of(theta), objective, unique)


def _factors(
    rng: np.random.Generator, d: int, S: Floats, rank: int | None, condition: float
) -> tuple[Floats, Floats, Floats]:
    """The SVD of X/√d. S lies in its strongest directions, which keeps the residual moderate."""
    p, r = S.shape
    rank = min(d, p) if rank is None else as_count("rank", rank)
    if not min(p, r) <= rank <= min(d, p):
        raise InputError(
            f"rank is {rank}, but must lie between {min(p, r)}, to fit the responses, and "
            f"{min(d, p)}: change rank, n_samples or blocks"
        )
    if as_number("condition", condition) < 1:
        raise InputError(f"condition is {condition}: pass a number of at least 1")
    right = np.linalg.qr(np.hstack([S, rng.standard_normal((p, max(rank - r, 0)))]))[0]
    left = np.linalg.qr(rng.standard_normal((d, rank)))[0]
    flat = max(min(r, rank - 1) - 1, 0)
    return left, np.append(np.ones(flat), np.geomspace(1, 1 / condition, rank - flat)), right


def _rows_to_copy(support: Mask, count: int) -> Any:
    active = np.flatnonzero(support.any(axis=1))
    if as_count("n_duplicates", count, least=0) > len(active):
        raise InputError(
            f"n_duplicates is {count}, but only {len(active)} block rows are non-zero: lower it"
        )
    return active[:count]


def _is_unique(frame: Problem, X: Floats, S: Floats) -> bool | None:
    """Every solution lies on the blocks at their bound, and all have the same XΘ."""
    at_bound = frame.blocks.per_block(frame.penalty.dual_norm, S) >= frame.weights * (1 - 1e-12)
    for column in at_bound.T:
        rows = frame.blocks.row_axis.members(np.flatnonzero(column))
        if len(rows) and np.linalg.matrix_rank(X[:, rows]) < len(rows):
            return None
    return True
