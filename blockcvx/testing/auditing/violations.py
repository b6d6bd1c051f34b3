"""The optimality conditions, block by block."""

from typing import Any, NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx.core.kkt import kkt_residuals
from blockcvx.penalties import L2
from blockcvx.penalties.base import block_dot

from .measuring import NEGLIGIBLE, Measurement

MOST_LISTED = 5
ROUNDING = 1e-9


class Violation(NamedTuple):
    """A block that breaks its optimality condition, with S = Xᵀ(Y − XΘ)/(dλ).

    A zero block needs ‖S‖_* ≤ w. A non-zero block needs ‖S‖_* = w and ⟨S, Θ⟩ = w‖Θ‖. `amount`
    is the relative miss; for an unpenalised block, which needs XᵀR = 0, it is ‖XᵀR‖/(‖X‖‖Y‖).
    """

    name: str
    block: tuple[int, int]
    amount: float
    condition: str


def worst_violations(answer: Measurement) -> tuple[Violation, ...]:
    problem, zero = answer.problem, answer.sizes <= NEGLIGIBLE
    with np.errstate(all="ignore"):
        correlation = problem.preprocessed.design.correlate(answer.residual)
        amounts = np.column_stack(
            [_amounts(answer, j, correlation, zero[:, j]) for j in range(zero.shape[1])]
        )
    amounts[np.isnan(amounts)] = 0
    unpenalised = (problem.weights == 0) | (answer.lam == 0)
    conditions = np.select(
        [np.isinf(amounts), unpenalised, zero],
        [3, 2, 1],
    )
    texts = (
        "non-zero, but S is no subgradient there",
        "zero, but its dual norm exceeds its weight",
        "unpenalised, but correlated with the residual",
        "outside the feasible set",
    )
    order = np.argsort(-amounts, axis=None, kind="stable")[:MOST_LISTED]
    places = [divmod(int(flat), amounts.shape[1]) for flat in order]
    return tuple(
        Violation(problem.block_name(*at), at, float(amounts[at]), texts[conditions[at]])
        for at in places
        if amounts[at] > ROUNDING
    )


def _amounts(answer: Measurement, j: int, correlation: Floats, zero: Mask) -> Floats:
    column = answer.columns[j]
    axis, penalty, weights = column.axis, column.penalty, column.weights
    pull, theta = correlation[:, column.responses], answer.scaled[:, column.responses]
    thresholds, norms = (
        column.thresholds(answer.lam, np.arange(len(axis))),
        axis.per_block(penalty.value, theta),
    )
    residuals = kkt_residuals(
        norms=norms,
        dual_norms=axis.per_block(penalty.dual_norm, pull),
        inner_products=axis.per_block(block_dot, pull, theta),
        weights=thresholds,
    )
    excess, slack = residuals.dual_excess / thresholds, np.abs(residuals.slack / residuals.penalty)
    reach = axis.per_block(L2().value, answer.column_norms[:, None]) * np.linalg.norm(column.Y)
    amounts: list[Any] = [0.0, np.inf, axis.per_block(L2().value, pull) / reach, np.inf, excess]
    return np.select(
        [np.isinf(weights) & zero, np.isinf(weights), weights == 0, np.isinf(norms), zero],
        amounts,
        np.maximum(np.abs(excess), slack),
    )
