"""The objective, the duality gap and the dual norms at one Θ, and what follows from them."""

from functools import cached_property

import numpy as np

from blockcvx._utils.arrays import Floats, Mask, column_squares
from blockcvx.core.block_column import penalty_term
from blockcvx.core.duality_gap import MOST_PER_CHANGEABLE, safe_radius
from blockcvx.core.partition import Axis
from blockcvx.core.problem import Problem

# A block that moves the fit by less than this share of ‖Y‖ is an interior-point solver's zero.
NEGLIGIBLE = 1e-6


class Evaluation:
    """One Θ on one problem. Making it takes two products with X.

    Attributes:
        theta, scaled: Θ in the user's units, and in those of the design.
        duality_gaps: one for each block column.
        objectives, gaps: their objectives and their values, as arrays.
        dual_norms: p̄×r̄, as from `BlockColumn.dual_norms`.
    """

    def __init__(self, problem: Problem, lam: float, theta: Floats) -> None:
        self.problem = problem
        self.design = problem.preprocessed.design
        self.lam = lam
        self.theta = theta
        with np.errstate(over="ignore", invalid="ignore"):
            self.scaled = self.design.from_user_units(theta)
            found = problem.preprocessed.duality_gaps(theta, lam)
        self.columns = found.columns
        self.duality_gaps = found.gaps
        self.dual_norms = found.dual_norms
        self.residual = found.residual
        self.objectives: Floats = np.array([gap.objective for gap in found.gaps])
        self.gaps: Floats = np.array([gap.value for gap in found.gaps])

    @property
    def is_infinite(self) -> bool:
        """Whether P(Θ) is infinite, because Θ is infeasible or overflows."""
        return bool(np.isinf(self.objectives).any())

    @property
    def rounding(self) -> Floats:
        """For each block column, the error in a difference of two objectives."""
        return np.array([gap.rounding for gap in self.duality_gaps])

    def allowances(self, tol: float) -> Floats:
        """The suboptimality that each block column may have; zero where P(Θ) is infinite."""
        # Θ may be too small to show what can be changed, as when it is all but zero.
        widened = (
            gap._replace(changeable=gap.changeable + decrease)
            for gap, decrease in zip(self.duality_gaps, self._coordinate_decrease, strict=True)
        )
        return np.array([gap.allowance(tol) if gap.objective < np.inf else 0 for gap in widened])

    def meets(self, tol: float) -> Mask:
        """For each block column, whether its duality gap is within its allowance."""
        # The solvers' own test takes no further product with X, and is usually enough.
        meets = np.array([gap.meets(tol) for gap in self.duality_gaps])
        return meets if meets.all() else self.gaps <= self.allowances(tol)

    def relative(self, suboptimality: Floats) -> Floats:
        """Each block column's `suboptimality` as the share that `tol` bounds."""
        scales = self.allowances(1.0) - self.allowances(0.0)
        return suboptimality / np.where(scales, scales, 1.0)

    def excess_over(self, other: "Evaluation") -> Floats:
        """P(Θ) − P(other), without the constant in both, which would cancel the digits."""
        with np.errstate(all="ignore"):
            change = other.scaled - self.scaled
            rows = np.flatnonzero(change.any(axis=1))
            change_of_fit = self.design.predict(rows, change[rows])
            squares = (change_of_fit * (self.residual + other.residual)).sum(axis=0)
            excess = self._by_block_column(squares) / 2 + self._penalty_terms - other._penalty_terms
            return np.where(np.isfinite(excess), excess, self.objectives - other.objectives)

    def dual_norm_radii(self, suboptimality: Floats) -> Floats:
        """p̄×r̄: the most by which `dual_norms` can differ from those at a solution.

        `suboptimality` bounds that of Θ in each block column, rounding included.
        """
        n_samples = self.design.n_samples
        # Block columns of one width have the same gains.
        one_of_each_width = {len(column.responses): column for column in self.columns}
        gains = {width: column.gains() for width, column in one_of_each_width.items()}
        radii = []
        for column, bound in zip(self.columns, suboptimality, strict=True):
            weighted_gains = gains[len(column.responses)] * column.inverse_weights
            radii.append(weighted_gains * (safe_radius(bound, n_samples) / n_samples))
        return np.column_stack(radii)

    @cached_property
    def effects(self) -> Floats:
        """p̄×r̄: the most that an entry of each block moves the fit, as a share of ‖Y‖ there."""
        return self._effects_of(self.scaled)

    @property
    def support(self) -> Mask:
        """p̄×r̄: the blocks whose effect is not negligible."""
        return self.effects > NEGLIGIBLE

    def entries_of(self, blocks: Mask) -> Mask:
        """A mask over blocks as one over the entries of Θ."""
        grid = self.problem.blocks
        return blocks[np.ix_(grid.row_axis.owner, grid.col_axis.owner)]

    def made_feasible(self) -> "Evaluation":
        """The same, less any negligible entries that an infinite weight or a sign rule forbids."""
        if np.isfinite(self.objectives).all():
            return self
        problem = self.problem
        theta = problem.penalty.nearest_feasible(self.theta)
        theta = np.where(self.entries_of(np.isinf(problem.weights)), 0.0, theta)
        removed = self._effects_of(self.design.from_user_units(self.theta - theta))
        return Evaluation(problem, self.lam, theta) if removed.max() <= NEGLIGIBLE else self

    def _effects_of(self, scaled: Floats) -> Floats:
        """`effects` for any matrix in the units of the design."""
        design = self.design
        grid = self.problem.blocks
        target_norms = np.array([np.linalg.norm(column.target) for column in self.columns])
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            # As in the tolerance, a part of Y that X cannot fit counts only up to a limit.
            fitted = self._by_block_column(column_squares(design.Y - self.residual))
            limit = MOST_PER_CHANGEABLE * (fitted + 2 * self._coordinate_decrease)
            target_norms = np.fmin(target_norms, np.sqrt(design.n_samples * limit))
            # A zero column moves nothing, but its entry still counts.
            column_norms = design.column_norms
            column_norms = np.where(column_norms, column_norms, column_norms.max() or 1)
            largest = _block_maxima(grid.row_axis, np.abs(scaled) * column_norms[:, None])
            largest = _block_maxima(grid.col_axis, largest.T).T
            return np.where(largest > 0, largest / target_norms, 0.0)

    @cached_property
    def _coordinate_decrease(self) -> Floats:
        """About what the best single column for each response would take off the objective."""
        design = self.design
        grid = self.problem.blocks
        with np.errstate(all="ignore"):
            correlation = self.problem.penalty.nearest_feasible(design.correlate(self.residual))
            # A block lowers the objective only by what its dual norm has over λ.
            shrinkage = np.fmax(1 - self.lam / self.dual_norms, 0)
            correlation *= shrinkage[grid.row_axis.owner][:, grid.col_axis.owner]
            decreases = (correlation.T / design.column_norms) ** 2 / 2
            return self._by_block_column(np.fmax.reduce(decreases, axis=1, initial=0.0))

    @cached_property
    def _penalty_terms(self) -> Floats:
        """λ·Σ w‖Θ_i‖ in each block column."""
        terms = []
        for column in self.columns:
            blocks, values = column.fit_of(self.scaled)
            axis = column.axis.select(blocks)
            thresholds = self.lam * column.weights[blocks]
            terms.append(penalty_term(column.penalty, axis, values, thresholds))
        return np.array(terms)

    def _by_block_column(self, sums: Floats) -> Floats:
        """Sums over the samples, one a response, as means over them for each block column."""
        return np.bincount(self.problem.blocks.col_axis.owner, sums) / self.design.n_samples


def _block_maxima(axis: Axis, matrix: Floats) -> Floats:
    """The largest entry of each column, in each block of rows."""
    if axis.order is not None:
        matrix = matrix[axis.order]
    return matrix if axis.largest == 1 else np.maximum.reduceat(matrix, axis.starts[:-1])
