"""The terms of the duality gap on a working set."""

from typing import NamedTuple, TypeAlias

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.core.block_column import Fit, PenalisedColumn
from blockcvx.core.duality_gap import DualityGap, DualPoint, gap_from_terms
from blockcvx.losses.squared import half_squares

from .generalised_working_set import GeneralisedWorkingSet
from .kernel_arguments import NO_VALUES
from .working_set import WorkingSet

Working: TypeAlias = WorkingSet | GeneralisedWorkingSet


class GapTerms(NamedTuple):
    """The terms at one Θ. Without a ridge term none depends on λ. Arrays are on the working set."""

    loss: float
    dual_point: DualPoint | None
    correlation: Floats
    block_norms: Floats = NO_VALUES
    dual_norms: Floats = NO_VALUES  # as from `BlockColumn.dual_norms`
    unit_penalty: float = 0.0  # the penalty term at λ = 1
    inner_product: float = 0.0
    ridge: float = 0.0

    def gap(self, column: PenalisedColumn, lam: float, largest_dual_norm: float) -> DualityGap:
        return gap_from_terms(
            column,
            lam,
            loss=self.loss,
            penalty=lam * self.unit_penalty,
            inner_product=self.inner_product,
            largest_dual_norm=largest_dual_norm,
            ridge=self.ridge,
            dual_point=self.dual_point,
        )


def gap_terms(working: Working, residual: Floats, lam: float) -> GapTerms:
    """The terms at `working.theta`, whose residual is given."""
    column, theta, axis = working.column, working.theta, working.axis
    point = working.point if isinstance(working, GeneralisedWorkingSet) else None
    loss = half_squares(residual) if point is None else point.loss
    if not len(axis):
        return GapTerms(loss, point, correlation=theta)
    correlation = of_norm = working.correlate(residual)
    ridge = 0.0
    if column.penalty.ridge:
        gradient = column.ridge_gradient(lam, Fit(working.blocks, theta))
        ridge = float(np.vdot(gradient, theta)) / 2
        of_norm = correlation - gradient
    block_norms = axis.per_block(column.penalty.value, theta)
    dual_norms = axis.per_block(column.penalty.dual_norm, of_norm)
    return GapTerms(
        loss,
        point,
        correlation,
        block_norms,
        dual_norms=dual_norms * column.inverse_weights[working.blocks] / column.design.n_samples,
        unit_penalty=float(block_norms @ column.thresholds(1.0, working.blocks)),
        inner_product=float(np.vdot(theta, of_norm)),
        ridge=ridge,
    )
