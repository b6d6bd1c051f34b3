"""A generalised problem as the solvers take it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.core.block_column import Fit
from blockcvx.core.preprocessed import SolverForm
from blockcvx.losses import Loss

from .column import GeneralisedColumn
from .design import GeneralisedDesign


@dataclass(frozen=True, eq=False)
class Generalised(SolverForm[GeneralisedColumn]):
    """The form for any loss, in which each response may have its own rows."""

    design: GeneralisedDesign
    loss: Loss
    # Those with the problem's own weights, each of which keeps the fit of its unpenalised blocks.
    _own_columns: dict[int, GeneralisedColumn] = field(default_factory=dict, init=False)

    @cached_property
    def _designs(self) -> list[GeneralisedDesign]:
        axis = self.blocks.col_axis
        return [self.design.of_responses(axis.block(j)) for j in range(len(axis))]

    def compressed(self) -> "Generalised":
        """The same problem on few rows, for the squared loss with no unpenalised block."""
        return replace(self, design=self.design.compressed())

    def block_column(self, j: int, weights: Floats) -> GeneralisedColumn:
        is_own = np.array_equal(weights, self.weights[:, j])
        if is_own and j in self._own_columns:
            return self._own_columns[j]
        responses = self.blocks.col_axis.block(j)
        column = GeneralisedColumn(
            self._designs[j], self.blocks.row_axis, responses, self.loss, self.penalty, weights
        )
        return self._own_columns.setdefault(j, column) if is_own else column

    def require_solution(self) -> None:
        self.lambda_max()  # which starts from the fit of the unpenalised blocks

    def lambda_max(self) -> float:
        return max(
            float(column.dual_norms(column.design.correlate(column.null_point.dual)).max())
            for column in self.block_columns()
        )

    def _parts(self, theta: Floats, lam: float = 1.0) -> list[tuple[GeneralisedColumn, Fit]]:
        columns = self.block_columns(unpenalised=lam == 0)
        return list(zip(columns, self.split(theta, columns), strict=True))

    def intercept(self, theta: Floats) -> Floats:
        intercept = np.zeros(theta.shape[1])
        for column, fit in self._parts(theta) if self.design.has_intercept else ():
            intercept[column.responses] = column.intercept(fit)
        return intercept

    def loss_at(self, theta: Floats) -> float:
        loss = sum(column.point_of(fit).loss for column, fit in self._parts(theta))
        return loss / self.design.n_samples if loss < np.inf else np.inf

    def objective(self, theta: Floats, lam: float) -> float:
        return sum(column.objective(lam, fit) for column, fit in self._parts(theta, lam))

    def gap(self, theta: Floats, lam: float) -> float:
        return sum(
            column.gap_and_dual_norms(lam, fit, column.point_of(fit))[0].value
            for column, fit in self._parts(theta, lam)
        )

    def negative_gradient(self, theta: Floats) -> Floats:
        correlation = np.empty(theta.shape)
        for column, fit in self._parts(theta):
            correlation[:, column.responses] = column.design.correlate(
                column.point_of(fit).residual
            )
        return correlation / self.design.n_samples
