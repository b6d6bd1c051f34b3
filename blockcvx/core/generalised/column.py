"""One block column of a generalised problem."""

from functools import cached_property

import numpy as np

from blockcvx._utils.arrays import Floats, Indices
from blockcvx.core.block_column import Fit, PenalisedColumn
from blockcvx.core.duality_gap import DualityGap, gap_from_correlation
from blockcvx.core.partition import Axis
from blockcvx.errors import SeparationError
from blockcvx.losses import Loss
from blockcvx.penalties import Penalty

from .design import GeneralisedDesign
from .point import Point
from .separation import is_separated
from .unpenalised import Unpenalised

MAX_NEWTON_STEPS = 500
LAST_DECREMENT = 1e-15  # of the loss: the step that promises no more is the last
NOISY_DECREMENT = 1e-10  # of the same without outliers: below it, a rise is rounding error
# The fit may be running off past so many steps, or if some observation has so little curvature or
# so large a change of z still ahead.
SUSPECT_STEPS = 25
SUSPECT_CURVATURE = 1e-9
SUSPECT_CHANGE = 0.01


class GeneralisedColumn(PenalisedColumn):
    """Minimise Σ shares·ℓ(Y, XΘ + b) + n·λ·Σ w_i‖Θ_i‖, on a design that has only these responses.

    Attributes:
        free: the intercept and the unpenalised blocks.
    """

    design: GeneralisedDesign

    def __init__(
        self,
        design: GeneralisedDesign,
        axis: Axis,
        responses: Indices,
        loss: Loss,
        penalty: Penalty,
        weights: Floats,
    ) -> None:
        super().__init__(design, axis, responses, penalty, weights)
        self.loss = loss
        self.Y = design.Y
        self.free = Unpenalised(design, axis.members(self.unpenalised), loss.couples_responses)

    @cached_property
    def _with_intercept_alone(self) -> "GeneralisedColumn":
        """The same loss, with nothing unpenalised but any intercept."""
        if not len(self.unpenalised):
            return self
        weights = np.ones(len(self.axis))
        return GeneralisedColumn(
            self.design, self.axis, self.responses, self.loss, self.penalty, weights
        )

    @cached_property
    def null_objective(self) -> float:  # type: ignore[override]
        return self._with_intercept_alone.null_point.loss / self.design.n_samples

    @cached_property
    def null_point(self) -> Point:
        """The best point at which every penalised block is zero.

        Raises:
            SeparationError: if there is none. Then there is no solution at any λ.
        """
        point, is_settled = self._fit_unpenalised(np.zeros_like(self.Y), SUSPECT_STEPS)
        # Without unpenalised blocks, `Problem` has seen to it that each class is present.
        if len(self.unpenalised) and not self.loss.is_of_difference:
            is_flat = point.derivatives.curvature.min() < SUSPECT_CURVATURE
            is_moving = not is_settled or np.abs(point.newton_step.z).max() > SUSPECT_CHANGE
            if (is_flat or is_moving) and is_separated(self.free.basis, self.loss):
                what = "the classes" if self.loss.has_classes else "some zero counts from the rest"
                raise SeparationError(
                    f"there is no solution, as the unpenalised columns separate {what}, so that "
                    "their coefficients would be infinite",
                    remedy=["give them a positive weight and λ"],
                )
        return point if is_settled else self._descend(point, MAX_NEWTON_STEPS)[0]

    def point_at(self, fit: Fit) -> Point:
        """The point of `fit`'s blocks, to which the best unpenalised coordinates are added."""
        if not len(fit.blocks):
            return self.null_point
        X = self.design.take_columns(self.axis.members(fit.blocks))
        with np.errstate(all="ignore"):
            z = self.design.with_X(X).predict(fit.values)
            return self._fit_unpenalised(z, MAX_NEWTON_STEPS)[0]

    def _fit_unpenalised(self, z: Floats, max_steps: int) -> tuple[Point, bool]:
        design, basis = self.design, self.free.basis
        coordinates = np.zeros((self.free.size, design.n_responses))
        if design.has_intercept:
            totals = design.totals(np.ones_like(z))
            start = -design.totals(z) / totals
            # A loss of y − z has had Y's medians subtracted, and an outlier would spoil a mean.
            if not self.loss.is_of_difference:
                start += self.loss.link(design.totals(self.Y) / totals)
            start -= start.mean() if self.loss.couples_responses else 0
            coordinates[0] = start * totals / design.totals(basis.X[:, :1] + 0 * z)
            z = z + basis.predict(coordinates)
        return self._descend(Point(self, z, coordinates, damping=1.0), max_steps)

    def _descend(self, point: Point, max_steps: int) -> tuple[Point, bool]:
        """Newton's method on the unpenalised coordinates, and whether it has come to rest."""
        if not self.free.size:
            return point, True
        # Outliers can hide in the loss's rounding the progress that the decrement still shows.
        without_outliers = self.design.n_samples * self.loss.largest_residual**2
        previous = np.inf
        for _ in range(max_steps):
            if not point.loss < np.inf:
                break
            step = point.newton_step
            decrement = float(np.vdot(point.residual, step.z))
            before = point.loss
            point, length = point.line_search(step)
            is_noise = previous <= decrement <= NOISY_DECREMENT * without_outliers
            is_stalled = point.loss >= before and is_noise
            is_last = decrement <= LAST_DECREMENT * min(before, without_outliers)
            if not length or is_last or is_stalled:
                return point, True
            previous = decrement
        return point, False

    def complete(self, fit: Fit, point: Point) -> tuple[Fit, Floats]:
        """The penalised `fit` with `point`'s unpenalised blocks, and the user's intercept."""
        values, intercept = self.free.values(point.coordinates)
        if len(self.unpenalised):
            fit = self.with_unpenalised(fit, values)
        return fit, self._user_intercept(fit, intercept)

    def _user_intercept(self, fit: Fit, intercept: Floats) -> Floats:
        design = self.design
        shifts = design.x_shift[self.axis.members(fit.blocks)] * fit.values
        intercept = intercept - shifts.sum(axis=0) + design.y_shift
        return intercept - intercept.mean() if self.loss.couples_responses else intercept

    # For a whole Θ, whose unpenalised blocks are taken as they are

    def point_of(self, fit: Fit) -> Point:
        """The point of `fit` at its best intercept."""
        point = self._with_intercept_alone.point_at(fit)
        if point.column is self:
            return point
        coordinates = np.zeros((self.free.size, self.design.n_responses))
        return Point(self, point.z, coordinates, point.damping)

    def intercept(self, fit: Fit) -> Floats:
        """The best intercept, in the user's units."""
        column = self._with_intercept_alone
        return column.complete(fit, column.point_at(fit))[1]

    def objective(self, lam: float, fit: Fit) -> float:
        """The objective of any Θ, for any convex penalty."""
        objective = self.point_of(fit).loss + self.whole_penalty_term(lam, fit)
        return objective / self.design.n_samples if objective < np.inf else np.inf

    def gap_and_dual_norms(self, lam: float, fit: Fit, point: Point) -> tuple[DualityGap, Floats]:
        """The duality gap of any Θ, whose point is given, and the dual norms at its dual point."""
        if not point.loss + self.whole_penalty_term(lam, fit) < np.inf:
            return DualityGap(np.inf, np.inf, self.null_objective), np.zeros(len(self.axis))
        correlation = self.design.correlate(point.dual)
        return gap_from_correlation(self, lam, fit, correlation, loss=point.loss, dual_point=point)
