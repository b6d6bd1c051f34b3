"""The optimality conditions, block by block."""

from functools import partial
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx.core.block_column import PenalisedColumn
from blockcvx.core.kkt import kkt_residuals
from blockcvx.penalties import L2
from blockcvx.penalties.base import block_dot
from blockcvx.testing.ridge import norm_part

from .evaluation import NEGLIGIBLE, Evaluation

MOST_LISTED = 5
ROUNDING = 1e-9


class Violation(NamedTuple):
    """A block that breaks its optimality condition, with S = XᵀR/(dλ) for the residual R.

    A zero block needs ‖S‖_* ≤ w. A non-zero block needs ‖S‖_* = w and ⟨S, Θ⟩ = w‖Θ‖. `amount`
    is the relative KKT residual; for an unpenalised block, which needs XᵀR = 0, it is
    ‖XᵀR‖/(‖X‖‖Y‖). Under an elastic net, S is less the gradient of the ridge term.
    """

    name: str
    block: tuple[int, int]
    amount: float
    condition: str


def worst_violations(answer: Evaluation) -> tuple[Violation, ...]:
    """The blocks with the largest KKT residuals, worst first."""
    problem = answer.problem
    zero = answer.effects <= NEGLIGIBLE
    with np.errstate(all="ignore"):
        correlation = answer.negative_gradient
        amounts = np.column_stack(
            [
                _relative_residuals(answer, column, correlation, zero[:, j])
                for j, column in enumerate(answer.columns)
            ]
        )
    amounts[np.isnan(amounts)] = 0

    def condition(block: tuple[int, int]) -> str:
        if np.isinf(amounts[block]):
            return "outside the feasible set"
        if problem.weights[block] == 0 or answer.lam == 0:
            return "unpenalised, but correlated with the residual"
        if zero[block]:
            return "zero, but its dual norm exceeds its weight"
        return "non-zero, but S is no subgradient there"

    order = np.argsort(-amounts, axis=None, kind="stable")[:MOST_LISTED]
    worst = [divmod(int(flat), amounts.shape[1]) for flat in order]
    return tuple(
        Violation(problem.block_name(*block), block, float(amounts[block]), condition(block))
        for block in worst
        if amounts[block] > ROUNDING
    )


def _relative_residuals(
    answer: Evaluation, column: PenalisedColumn, correlation: Floats, zero: Mask
) -> Floats:
    """The `amount` of each block of one block column, in which the blocks `zero` count as zero."""
    axis = column.axis
    correlation = correlation[:, column.responses]
    theta = answer.scaled[:, column.responses]
    thresholds = column.thresholds(answer.lam, np.arange(len(axis)))
    norms = axis.per_block(partial(norm_part, column.penalty), theta)
    residuals = kkt_residuals(
        norms=norms,
        dual_norms=axis.per_block(column.penalty.dual_norm, correlation),
        inner_products=axis.per_block(block_dot, correlation, theta),
        weights=thresholds,
    )
    excess = residuals.dual_excess / thresholds
    slack = np.abs(residuals.slack / residuals.penalty)
    frobenius = L2().value
    column_norms = np.broadcast_to(answer.column_norms, answer.theta.shape)[:, column.responses]
    x_norms = axis.per_block(frobenius, column_norms.max(axis=1, keepdims=True))
    y_norm = np.sqrt(2 * answer.design.n_samples * column.null_objective)
    cosines = axis.per_block(frobenius, correlation) / (x_norms * y_norm)

    # Each line overrides those before it.
    amounts = np.where(zero, excess, np.maximum(np.abs(excess), slack))
    amounts = np.where(np.isinf(norms), np.inf, amounts)
    amounts = np.where(column.weights == 0, cosines, amounts)
    return np.where(np.isinf(column.weights), np.where(zero, 0.0, np.inf), amounts)
