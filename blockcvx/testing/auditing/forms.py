"""The `Evaluation` for each form in which the solvers take a problem."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from blockcvx._utils.arrays import Floats, column_squares
from blockcvx.core.block_column import BlockColumn
from blockcvx.core.duality_gap import DualityGap, safe_radius
from blockcvx.core.generalised import Generalised, GeneralisedColumn, Point
from blockcvx.core.preprocessing import Design
from blockcvx.core.problem import Problem
from blockcvx.losses import is_built_in

from .evaluation import Evaluation


def evaluate(problem: Problem, lam: float, theta: Floats) -> Evaluation:
    """Θ on a problem whose penalty `has_duality_gap`.

    Raises:
        SeparationError: if the problem has no solution, so that no Θ can be optimal.
    """
    kind = _LeastSquares if problem.is_least_squares else _Generalised
    return kind(problem, lam, theta)


class _LeastSquares(Evaluation):
    """Making it takes two products with X, however many block columns there are."""

    design: Design
    columns: Sequence[BlockColumn]

    def _gaps_and_dual_norms(self) -> tuple[list[DualityGap], Floats]:
        found = self.problem.preprocessed.duality_gaps(self.theta, self.lam)
        self.columns = found.columns
        self._residual = found.residual
        return found.gaps, found.dual_norms

    @cached_property
    def correlation(self) -> Floats:
        return self.design.correlate(self._residual)

    @property
    def column_norms(self) -> Floats:
        return self.design.column_norms[:, None]

    @property
    def null_losses(self) -> Floats:
        squares = np.array([np.vdot(column.target, column.target) for column in self.columns])
        return squares / (2 * self.design.n_samples)

    @property
    def model_entries(self) -> int:
        return sum(column.model_entries for column in self.columns)

    def _fitted_squares(self) -> Floats:
        return self._by_block_column(column_squares(self.design.Y - self._residual))

    def _loss_over(self, other: Self) -> Floats:
        change = other.scaled - self.scaled
        rows = np.flatnonzero(change.any(axis=1))
        change_of_fit = self.design.predict(rows, change[rows])
        squares = (change_of_fit * (self._residual + other._residual)).sum(axis=0)
        return self._by_block_column(squares) / 2

    def _gains(self, suboptimality: Floats) -> Floats:
        if self.problem.penalty.ridge:
            norms = self.design.column_norms
            return np.column_stack(
                [c.gains(None, self._with_ridge(c, norms)) for c in self.columns]
            )
        # Block columns of one width have the same gains.
        one_of_each_width = {len(column.responses): column for column in self.columns}
        gains = {width: column.gains() for width, column in one_of_each_width.items()}
        return np.column_stack([gains[len(column.responses)] for column in self.columns])


class _Generalised(Evaluation):
    """Each block column has its own observations, and its point at the best intercept."""

    columns: Sequence[GeneralisedColumn]

    def _gaps_and_dual_norms(self) -> tuple[list[DualityGap], Floats]:
        form = self.problem.solver_form
        assert isinstance(form, Generalised)
        self.columns = form.block_columns(unpenalised=self.lam == 0)
        self._points: list[Point] = []
        gaps, dual_norms = [], []
        for column in self.columns:
            _ = column.null_point  # which raises if there is no solution
            fit = column.fit_of(self.scaled)
            self._points.append(column.point_of(fit))
            gap, norms = column.gap_and_dual_norms(self.lam, fit, self._points[-1])
            is_finite = gap.objective + gap.value < np.inf
            gaps.append(gap if is_finite else gap._replace(objective=np.inf, value=np.inf))
            dual_norms.append(norms)
        return gaps, np.column_stack(dual_norms)

    def _side_by_side(self, parts: list[Floats]) -> Floats:
        matrix = np.empty(self.theta.shape)
        for column, part in zip(self.columns, parts, strict=True):
            matrix[:, column.responses] = part
        return matrix

    @cached_property
    def correlation(self) -> Floats:
        return self._side_by_side([p.column.design.correlate(p.residual) for p in self._points])

    @cached_property
    def _curvatures(self) -> list[Floats]:
        """The larger of those at Θ and at zero, as either alone can vanish where Θ matters."""
        curvatures = []
        for point in self._points:
            column = point.column
            with np.errstate(all="ignore"):
                here, at_zero = (
                    column.loss.derivatives(column.Y, z, damping=1.0).curvature
                    for z in (point.z, column.null_point.z)
                )
            here = np.where(point.loss < np.inf, here, 0.0)
            curvatures.append(column.design.shares * np.fmax(here, at_zero))
        return curvatures

    @cached_property
    def column_norms(self) -> Floats:
        return self._side_by_side(list(map(_weighted_norms, self.columns, self._curvatures)))

    @property
    def null_losses(self) -> Floats:
        return np.array([column.null_point.loss for column in self.columns]) / self.design.n_samples

    @property
    def model_entries(self) -> int:
        return sum(column.design.X.size * column.Y.shape[1] for column in self.columns)

    def _fitted_squares(self) -> Floats:
        squares = [
            (curvature * (point.z - point.column.null_point.z) ** 2).sum()
            for point, curvature in zip(self._points, self._curvatures, strict=True)
        ]
        return np.array(squares) / self.design.n_samples

    def _loss_over(self, other: Self) -> Floats:
        differences = [
            (own.column.design.shares * (own.derivatives.value - theirs.derivatives.value)).sum()
            for own, theirs in zip(self._points, other._points, strict=True)
        ]
        return np.array(differences) / self.design.n_samples

    def _gains(self, suboptimality: Floats) -> Floats:
        # With G = d·suboptimality, ‖R − R*‖ ≤ √(2LG) in the norm that the shares weight. The dual
        # norms are taken at U, which is R projected off the unpenalised columns.
        n_samples = self.design.n_samples
        gains = []
        for point, bound in zip(self._points, suboptimality, strict=True):
            column = point.column
            shares = np.broadcast_to(column.design.shares, column.Y.shape)
            is_observed = shares > 0
            correction = (point.dual - point.residual)[is_observed] / np.sqrt(shares[is_observed])
            factor = np.sqrt(_curvature_bound(point, n_samples * bound))
            factor += np.linalg.norm(correction) / (safe_radius(bound, n_samples) or np.inf)
            if not factor < np.inf:
                gains.append(np.full(len(column.axis), np.inf))
                continue
            norms = factor * _weighted_norms(column, shares).max(axis=1)
            gains.append(column.gains(None, self._with_ridge(column, norms)))
        return np.column_stack(gains)


def _weighted_norms(column: GeneralisedColumn, weights: Floats) -> Floats:
    """For each response, the norms of X's columns with a weight on each observation."""
    design = column.design
    return np.sqrt(design.with_X(design.X * design.X).correlate(weights))


def _curvature_bound(point: Point, excess: float) -> float:
    """L, between `point` and any solution from which its summed objective differs by `excess`."""
    loss = point.column.loss
    if not is_built_in(loss):  # a subclass may have changed the formula that it inherits L from
        return np.inf
    # No observation's divergence exceeds the excess. One that is not observed does not count.
    shares = np.broadcast_to(point.column.design.shares, point.z.shape)
    at = point.derivatives
    at = at._replace(curvature=np.where(shares > 0, at.curvature, 0.0))
    return loss.largest_curvature(at, excess / np.where(shares > 0, shares, np.inf))
