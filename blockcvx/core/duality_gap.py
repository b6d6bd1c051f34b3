"""The duality gap of a block column, which is the only test of convergence for every solver.

For a residual R, the dual point is U = R / max(1, the largest dual norm over λ), and

    gap = ½‖R − U‖² + Σ t_i‖Θ_i‖ − ⟨Θ, XᵀU⟩.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, Indices
from blockcvx.errors import InputError

from .block_column import BlockColumn, Fit

# Relative to P(0), a gap this small is rounding error.
GAP_FLOOR = 1e-14
# A tolerance is a share of P(Θ), but of no more than this many times its changeable part.
MOST_PER_CHANGEABLE = 10


class DualityGap(NamedTuple):
    """A bound on P(Θ) − min P in one block column, with the sizes that a tolerance refers to.

    Attributes:
        objective: P(Θ).
        value: the bound.
        null_objective: P(0).
        changeable: the size of the part of the objective that depends on Θ.
        size: unless zero, what a tolerance is a share of in place of P(Θ), whose terms can cancel.
    """

    objective: float
    value: float
    null_objective: float
    changeable: float = np.inf
    size: float = 0.0

    def allowance(self, tol: float) -> float:
        """The largest gap that counts as converged.

        A part of Y that X cannot fit adds a constant to the objective, which must not widen it.
        """
        most = MOST_PER_CHANGEABLE * self.changeable + self.rounding
        floor = min(self.rounding, GAP_FLOOR * math.sqrt(self.null_objective * most))
        return tol * min(self.size or abs(self.objective), most) + floor

    def shared_by(self, count: int) -> "DualityGap":
        """One of `count` equal parts, which meets a tolerance if the whole does."""
        return DualityGap._make(value / count for value in self)

    @property
    def rounding(self) -> float:
        """The error in a difference of two objectives."""
        return GAP_FLOOR * self.null_objective

    def meets(self, tol: float) -> bool:
        return self.value <= self.allowance(tol) < np.inf

    def safe_radius(self, n_samples: float) -> float:
        """`safe_radius` for this gap and its rounding."""
        return safe_radius(self.value + self.rounding, n_samples)


def safe_radius(suboptimality: float, n_samples: float) -> float:
    """The gap-safe radius: a bound on the distance from the residual to the optimal one."""
    return math.sqrt(2 * n_samples * suboptimality)


class DualityGaps(NamedTuple):
    """The gaps of a whole Θ, and the products with X from which they came."""

    columns: Sequence[BlockColumn]
    gaps: list[DualityGap]  # by block column; infinite where Θ is infeasible or overflows
    dual_norms: Floats  # p̄×r̄, as from `BlockColumn.dual_norms`
    residual: Floats


def gap_from_terms(
    column: BlockColumn,
    lam: float,
    *,
    loss: float,
    penalty: float,
    inner_product: float,
    largest_dual_norm: float,
    unpenalised_excess: float = 0.0,
) -> DualityGap:
    """The formula, for a solver that keeps the terms up to date itself.

    Args:
        loss: ½‖R‖², where R is orthogonal to the unpenalised columns.
        penalty: Σ t_i‖Θ_i‖.
        inner_product: ⟨Θ, XᵀR⟩.
        largest_dual_norm: of `BlockColumn.dual_norms`, or an upper bound on it.
        unpenalised_excess: the further loss that better unpenalised blocks would remove.
    """
    # Hölder's inequality. A dual norm that is too small breaks it, and would shrink the gap.
    holder_bound = penalty * largest_dual_norm
    if not column.penalty.rigorous and inner_product * lam > 1.00001 * holder_bound > 0:
        raise InputError(
            f"the dual norm of {column.penalty!r} is too small for its expression on this "
            "problem's blocks: correct dual_norm and prox, or leave them out"
        )
    dual_scale = 1 / max(largest_dual_norm / lam, 1.0) if largest_dual_norm else 1.0
    gap = column.loss.fenchel_gap(loss, dual_scale) + max(penalty - dual_scale * inner_product, 0.0)
    n = column.design.n_samples
    return DualityGap(
        objective=(loss + penalty + unpenalised_excess) / n,
        value=(gap + unpenalised_excess) / n,
        null_objective=column.null_objective,
        changeable=abs(column.null_objective - (loss + unpenalised_excess) / n) + penalty / n,
    )


def duality_gap(column: BlockColumn, lam: float, fit: Fit) -> DualityGap:
    """The gap of any Θ in one block column, from the data."""
    if np.isinf(column.weights[fit.blocks]).any():
        return DualityGap(np.inf, np.inf, column.null_objective)
    return gap_and_dual_norms(column, lam, fit)[0]


def gap_and_dual_norms(column: BlockColumn, lam: float, fit: Fit) -> tuple[DualityGap, Floats]:
    """`duality_gap` for a Θ that is zero where it must be, and the dual norms at its residual."""
    residual = column.residual(column.on_independent_columns(fit))
    projected = column.project(residual)
    correlation = column.design.correlate(projected)
    return _gap_from_products(column, lam, fit, residual, projected, correlation)


def duality_gaps(columns: Sequence[BlockColumn], lam: float, theta: Floats) -> DualityGaps:
    """The gaps of a whole Θ in the units of the design that `columns` share.

    It takes two products with X, however many block columns there are.
    """
    design, axis = columns[0].design, columns[0].axis
    blocks = np.flatnonzero(axis.nonzero(theta != 0))
    rows = axis.members(blocks)
    parts = [_as_slice(column.responses) for column in columns]
    values, gaps, dual_norms = theta[rows], [], []
    with np.errstate(over="ignore", invalid="ignore"):
        residual = design.Y - design.predict(rows, values)
        projected = residual.copy()
        for column, part in zip(columns, parts, strict=True):
            if column.basis is not None:
                projected[:, part] = column.project(residual[:, part])
        correlation = design.correlate(projected)
        for column, part in zip(columns, parts, strict=True):
            fit = Fit(blocks, values[:, part])
            gap, norms = _gap_from_products(
                column, lam, fit, residual[:, part], projected[:, part], correlation[:, part]
            )
            is_finite = gap.objective + gap.value < np.inf
            gaps.append(gap if is_finite else gap._replace(objective=np.inf, value=np.inf))
            dual_norms.append(norms)
    return DualityGaps(columns, gaps, np.column_stack(dual_norms), residual)


def _gap_from_products(
    column: BlockColumn,
    lam: float,
    fit: Fit,
    residual: Floats,
    projected: Floats,
    correlation: Floats,
) -> tuple[DualityGap, Floats]:
    """`projected` is `column.project(residual)`, and `correlation` the product of Xᵀ with that."""
    is_penalised = column.axis.select(fit.blocks).expand(column.thresholds(lam, fit.blocks) > 0)
    rows = column.axis.members(fit.blocks)[is_penalised]
    dual_norms = column.dual_norms(correlation)
    gap = gap_from_terms(
        column,
        lam,
        loss=column.loss.value(projected),
        penalty=column.penalty_term(lam, fit),
        inner_product=float(np.vdot(fit.values[is_penalised], correlation[rows])),
        largest_dual_norm=float(dual_norms.max()),
        unpenalised_excess=0.0 if column.basis is None else column.loss.value(residual - projected),
    )
    return gap, dual_norms


def _as_slice(responses: Indices) -> slice | Indices:
    """The responses as a slice if they are consecutive, since that copies nothing."""
    first, last = responses[0], responses[-1]
    return slice(first, last + 1) if last - first < len(responses) else responses
