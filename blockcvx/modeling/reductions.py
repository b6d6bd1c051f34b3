"""Changes to the data of (41) that suit a conic solver, each beside its inverse.

As in CVXPY's reductions, `apply` turns a problem into an equivalent one, and `invert` turns a
solution of that one into a solution of the first.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Matrix, is_sparse
from blockcvx._utils.rounding import power_of_two_above
from blockcvx.core.block_column import BlockColumn
from blockcvx.core.compression import Rotation


class ModelData(NamedTuple):
    """The numbers in one block column's model.

    Attributes:
        support: the blocks that it holds. X has their columns only.
        thresholds: the factor on each block's penalty.
        x_units, y_unit: what each block of X, and Y, have been divided by.
    """

    support: Indices
    X: Matrix
    Y: Floats
    thresholds: Floats
    x_units: Floats | float = 1.0
    y_unit: float = 1.0


class ModelSolution(NamedTuple):
    """A solver's Θ, and its dual variable ν of the residual equation."""

    theta: Floats
    dual: Floats


class Reduction(Protocol):
    """One change, for one problem: `apply` keeps what `invert` needs."""

    def apply(self, data: ModelData) -> ModelData: ...

    def invert(self, solution: ModelSolution) -> ModelSolution: ...


class ScaleData:
    """Divide Y and each block of X by a power of two, to norms of at most one.

    Conic solvers misreport badly scaled data, and powers of two rescale it exactly.
    """

    def __init__(self, column: BlockColumn) -> None:
        self._column = column

    def apply(self, data: ModelData) -> ModelData:
        axis = self._column.axis.select(data.support)
        # Not the design's column norms: here the dependent columns are zero.
        column_norms = np.sqrt((data.X * data.X).sum(axis=0))
        x_units = power_of_two_above(np.maximum.reduceat(column_norms, axis.starts[:-1]))
        self._column_units = axis.expand(x_units)
        self._y_unit = power_of_two_above(float(np.linalg.norm(data.Y)))
        if self._column.penalty.is_norm:
            thresholds = data.thresholds / x_units / self._y_unit
        else:  # Θ's unit cannot be taken out of the penalty, so it stays inside
            thresholds = data.thresholds / self._y_unit**2
        return data._replace(
            X=data.X * (1 / self._column_units),
            Y=data.Y / self._y_unit,
            thresholds=thresholds,
            x_units=x_units,
            y_unit=self._y_unit,
        )

    def invert(self, solution: ModelSolution) -> ModelSolution:
        return ModelSolution(
            theta=solution.theta * self._y_unit / self._column_units[:, None],
            dual=solution.dual * self._y_unit,
        )


class CapThresholds:
    """Lower a norm's huge thresholds, which upset solvers. It comes after `ScaleData`.

    Then ‖R‖ ≤ ‖Y‖ ≤ 1, so ‖X_iᵀR‖_* is at most block i's gain. Every threshold above that gives
    the same zero block.
    """

    def __init__(self, column: BlockColumn) -> None:
        self._column = column

    def apply(self, data: ModelData) -> ModelData:
        if not self._column.penalty.is_norm:
            return data
        gains = self._column.gains(data.support) / data.x_units
        return data._replace(thresholds=np.minimum(data.thresholds, 1 + 2 * gains))

    def invert(self, solution: ModelSolution) -> ModelSolution:
        return solution


class CompressRows:
    """Replace a tall dense X by its QR triangle, so that the model does not grow with d."""

    _rotation: Rotation | None = None

    def apply(self, data: ModelData) -> ModelData:
        if is_sparse(data.X) or data.X.shape[0] <= data.X.shape[1]:
            return data
        self._rotation = Rotation(data.X, data.Y)
        return data._replace(X=self._rotation.X, Y=self._rotation.Y)

    def invert(self, solution: ModelSolution) -> ModelSolution:
        if self._rotation is None:
            return solution
        return solution._replace(dual=self._rotation.invert(solution.dual))


class Chain:
    """Several reductions, applied in order and inverted in reverse."""

    def __init__(self, reductions: Sequence[Reduction]) -> None:
        self._reductions = reductions

    def apply(self, data: ModelData) -> ModelData:
        for reduction in self._reductions:
            data = reduction.apply(data)
        return data

    def invert(self, solution: ModelSolution) -> ModelSolution:
        for reduction in reversed(self._reductions):
            solution = reduction.invert(solution)
        return solution
