"""A Θ with a subgradient S there. For any v, Θ = prox(v) and S = v − Θ are such a pair."""

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx._utils.validation import as_count, as_number
from blockcvx.core.kkt import kkt_residuals
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError
from blockcvx.penalties import Penalty

PAIR_TOLERANCE = 1e-10


def draw_pair(
    frame: Problem,
    rng: np.random.Generator,
    n_active: int,
    n_ties: int,
    margin: float,
    smallest: float,
) -> tuple[Floats, Floats]:
    """Θ and S for the grid, penalty and weights of `frame`."""
    n_active, n_ties = as_count("n_active", n_active, least=0), as_count("n_ties", n_ties, least=0)
    smallest = as_number("smallest", smallest, positive=True)
    if as_number("margin", margin) > 1:
        raise InputError(f"margin is {margin}: pass a number from 0 to 1")
    rows, cols, penalty = frame.blocks.row_axis, frame.blocks.col_axis, frame.penalty
    if n_active and penalty.scalar_prox is None:
        raise InputError(
            f"{penalty!r} has no prox, so no solution can be drawn for it: give it one, or pass "
            "theta and subgradient to planted_problem"
        )
    theta, S = np.zeros((2, rows.length, cols.length))
    for j, weights in enumerate(frame.weights.T):
        penalised = rng.permutation(np.flatnonzero((weights > 0) & np.isfinite(weights)))
        if n_active + n_ties > len(penalised):
            raise InputError(
                f"n_active and n_ties add up to {n_active + n_ties}, but block column {j} has "
                f"{len(penalised)} penalised blocks: lower them"
            )
        active, tied, rest = np.split(penalised, [n_active, n_active + n_ties])
        levels = rng.uniform(0, 1 - margin, len(rows))
        levels[rest[:1]], levels[tied] = 1 - margin, 1.0
        for i, weight in enumerate(weights):
            place = np.ix_(rows.block(i), cols.block(j))
            unit = _of_unit_dual_norm(penalty, rng.standard_normal(theta[place].shape))
            if weight == 0:
                theta[place] = unit
            elif i in active:
                point = unit * rng.uniform(1.5, 4)
                shrunk = penalty.prox(point, 1.0)
                # A subgradient at Θ is one at every positive multiple of Θ.
                size = rng.uniform(0.5, 1.5) * (smallest if i == active[0] else 1.0)
                theta[place] = shrunk / np.abs(shrunk).max() * size
                S[place] = weight * (point - shrunk)
            else:
                # A forbidden block pulls hard, so that ignoring its weight shows.
                S[place] = unit * (3.0 if np.isinf(weight) else weight * levels[i])
    return theta, S


def _of_unit_dual_norm(penalty: Penalty, block: Floats) -> Floats:
    # Under a sign constraint, the dual norm of one of ±block can be zero.
    norms = penalty.dual_norm(np.stack([block, -block]))
    return block / norms[0] if norms[0] >= norms[1] else -block / norms[1]


def require_subgradient(frame: Problem, theta: Floats, S: Floats) -> None:
    """Check that ‖S_i‖_* ≤ w_i and ⟨S_i, Θ_i⟩ = w_i‖Θ_i‖ in every block."""
    blocks, penalty, weights = frame.blocks, frame.penalty, frame.weights
    residuals = kkt_residuals(
        norms=blocks.per_block(penalty.value, theta),
        dual_norms=blocks.per_block(penalty.dual_norm, S),
        inner_products=blocks.per_block(lambda stack: stack.sum(axis=(1, 2)), theta * S),
        weights=weights,
    )
    right = residuals.dual_excess <= PAIR_TOLERANCE * weights
    right &= np.isfinite(residuals.penalty) & (
        residuals.slack <= PAIR_TOLERANCE * residuals.penalty
    )
    if not right.all():
        raise InputError(
            f"subgradient is none at theta in block {frame.list_blocks(~right)}: each block needs "
            "‖S‖_* ≤ w and ⟨S, Θ⟩ = w‖Θ‖"
        )
