"""A problem as the solvers take it, and the way back from their answers to the user's Θ."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx.losses.squared import half_squares
from blockcvx.penalties import Penalty

from .block_column import BlockColumn, Fit, PenalisedColumn, as_matrix
from .duality_gap import DualityGaps, duality_gaps
from .partition import Partition
from .preprocessing import BaseDesign, Design

Column = TypeVar("Column", bound=PenalisedColumn)


@dataclass(frozen=True, eq=False)
class SolverForm(ABC, Generic[Column]):
    """A `Problem` after centring, weighting and scaling. It falls apart into block columns.

    Every Θ that its methods take or give is a p×r matrix in the user's units.
    """

    design: BaseDesign
    blocks: Partition
    penalty: Penalty
    weights: Floats

    def block_columns(
        self, support: Mask | None = None, *, unpenalised: bool = False
    ) -> list[Column]:
        """The independent problems, restricted to `support`; `unpenalised` is for λ = 0."""
        weights = self.weights if support is None else np.where(support, self.weights, np.inf)
        if unpenalised:
            self.penalty.require_unconstrained("lam is 0")
            weights = np.where(np.isinf(weights), np.inf, 0.0)
        return [self.block_column(j, weights[:, j]) for j in range(self.blocks.shape[1])]

    @abstractmethod
    def block_column(self, j: int, weights: Floats) -> Column:
        """Block column j, with these weights."""

    @abstractmethod
    def lambda_max(self) -> float: ...

    @abstractmethod
    def intercept(self, theta: Floats) -> Floats:
        """The best one for each response; zeros if the problem has none."""

    @abstractmethod
    def loss_at(self, theta: Floats) -> float: ...

    @abstractmethod
    def objective(self, theta: Floats, lam: float) -> float: ...

    @abstractmethod
    def gap(self, theta: Floats, lam: float) -> float: ...

    @abstractmethod
    def negative_gradient(self, theta: Floats) -> Floats:
        """XᵀR/d, in the design's units."""

    def require_solution(self) -> None:
        """Raise a `SeparationError` if there is no solution. Least squares always has one."""

    def split(self, theta: Floats, columns: Sequence[Column]) -> list[Fit]:
        """Θ as a fit for each block column."""
        scaled = self.design.from_user_units(theta)
        return [column.fit_of(scaled) for column in columns]

    def assemble(self, fits: Sequence[Fit]) -> Floats:
        """The inverse of `split`."""
        return self.design.to_user_units(as_matrix(fits, self.blocks))


@dataclass(frozen=True, eq=False)
class Preprocessed(SolverForm[BlockColumn]):
    """The form of least squares in which every response has all the rows."""

    design: Design

    def compressed(self) -> "Preprocessed":
        """The same problem on p + 1 rows, for a tall dense X."""
        return replace(self, design=self.design.compressed())

    def block_column(self, j: int, weights: Floats) -> BlockColumn:
        responses = self.blocks.col_axis.block(j)
        return BlockColumn(self.design, self.blocks.row_axis, responses, self.penalty, weights)

    def intercept(self, theta: Floats) -> Floats:
        return self.design.intercept(theta)

    def loss_at(self, theta: Floats) -> float:
        return half_squares(self._residual(theta)) / self.design.n_samples

    def negative_gradient(self, theta: Floats) -> Floats:
        return self.subgradient(self._residual(theta), 1.0)

    def _residual(self, theta: Floats) -> Floats:
        return self.design.residual(self.design.from_user_units(theta))

    def lambda_max(self) -> float:
        columns = self.block_columns()
        correlation = self.design.correlate(np.hstack([column.target for column in columns]))
        parts = np.split(correlation, self.blocks.col_axis.starts[1:-1], axis=1)
        return max(float(c.dual_norms(part).max()) for c, part in zip(columns, parts, strict=True))

    def objective(self, theta: Floats, lam: float) -> float:
        columns = self.block_columns(unpenalised=lam == 0)
        fits = self.split(theta, columns)
        return sum(c.objective(lam, fit) for c, fit in zip(columns, fits, strict=True))

    def gap(self, theta: Floats, lam: float) -> float:
        return sum(gap.value for gap in self.duality_gaps(theta, lam).gaps)

    def duality_gaps(self, theta: Floats, lam: float) -> DualityGaps:
        columns = self.block_columns(unpenalised=lam == 0)
        return duality_gaps(columns, lam, self.design.from_user_units(theta))

    def subgradient(self, residual: Floats, lam: float) -> Floats:
        """S = XᵀR/(dλ), for a residual of the design. Zero for λ = 0."""
        return self.design.correlate(residual) / (self.design.n_samples * (lam or np.inf))

    def subgradient_from_duals(self, duals: Sequence[Floats], lam: float) -> Floats:
        """`subgradient`, from the dual variable ν of each block column's residual equation."""
        nu = np.empty(self.design.Y.shape)
        for j, dual in enumerate(duals):
            nu[:, self.blocks.col_axis.block(j)] = dual
        return self.subgradient(nu, lam)
