"""What two products with X tell about a Θ."""

from functools import cached_property, partial

import numpy as np

from blockcvx._utils.arrays import Floats, Mask, column_squares
from blockcvx.core.block_column import penalty_term
from blockcvx.core.duality_gap import MOST_PER_CHANGEABLE, duality_gaps
from blockcvx.core.partition import Axis
from blockcvx.core.problem import Problem

# A block that moves the fit by less than this share of ‖Y‖ is an interior-point solver's zero.
NEGLIGIBLE = 1e-6


class Measurement:
    """The objective and the gap of each block column, all sharing one pass over X."""

    def __init__(self, problem: Problem, lam: float, theta: Floats) -> None:
        self.problem, self.lam, self.theta = problem, lam, theta
        self.columns, design = (
            problem.preprocessed.block_columns(least_squares=lam == 0),
            problem.preprocessed.design,
        )
        with np.errstate(over="ignore", invalid="ignore"):
            self.scaled = design.from_user_units(theta)
        self.duality_gaps, self.levels, self.residual = duality_gaps(self.columns, lam, self.scaled)
        self.objectives, self.gaps, *_ = np.array(self.duality_gaps).T

    def allowances(self, tol: float) -> Floats:
        """The suboptimality that each block column may have; zero where P(Θ) is infinite."""
        # Θ may be too small to show what can be changed, as when it is all but zero.
        widened = (
            gap._replace(changeable=gap.changeable + gain)
            for gap, gain in zip(self.duality_gaps, self._best_gain, strict=True)
        )
        return np.array([a.allowance(tol) if a.objective < np.inf else 0 for a in widened])

    def meets(self, tol: float) -> Mask:
        # That takes no further product with X, and is usually enough.
        meets = np.array([gap.meets(tol) for gap in self.duality_gaps])
        return meets if meets.all() else self.gaps <= self.allowances(tol)

    @property
    def rounding(self) -> Floats:
        return np.array([gap.rounding for gap in self.duality_gaps])

    @cached_property
    def _best_gain(self) -> Floats:
        """About what the best single column for each response would take off the objective."""
        problem = self.problem
        rows, cols = problem.blocks.row_axis, problem.blocks.col_axis
        with np.errstate(all="ignore"):
            correlation = problem.penalty.nearest_feasible(
                problem.preprocessed.design.correlate(self.residual)
            )
            # A block gains only by what its dual norm has over λ.
            correlation *= np.fmax(1 - self.lam / self.levels, 0)[rows.owner][:, cols.owner]
            gains = (correlation.T / self.column_norms) ** 2 / 2
            return self.by_block_column(np.fmax.reduce(gains, axis=1, initial=0.0))

    @cached_property
    def penalties(self) -> Floats:
        """λ·Σ w‖Θ_i‖ in each block column."""
        terms = []
        for column in self.columns:
            blocks, values = column.fit_of(self.scaled)
            thresholds = self.lam * column.weights[blocks]
            terms.append(
                penalty_term(column.penalty, column.axis.select(blocks), values, thresholds)
            )
        return np.array(terms)

    def by_block_column(self, sums: Floats) -> Floats:
        """Sums over the samples, one a response, as means over them for each block column."""
        owner = self.problem.blocks.col_axis.owner
        return np.bincount(owner, sums) / self.problem.preprocessed.design.n_samples

    def excess_over(self, other: "Measurement") -> Floats:
        """P(Θ) − P(other), without the constant in both, which would cancel the digits."""
        with np.errstate(all="ignore"):
            change = other.scaled - self.scaled
            rows = np.flatnonzero(change.any(axis=1))
            moved = self.problem.preprocessed.design.predict(rows, change[rows])
            losses = self.by_block_column((moved * (self.residual + other.residual)).sum(axis=0))
            excess = losses / 2 + self.penalties - other.penalties
            return np.where(np.isfinite(excess), excess, self.objectives - other.objectives)

    def relative(self, excess: Floats) -> Floats:
        """`excess` as the share that `tol` bounds."""
        scales = self.allowances(1.0) - self.allowances(0.0)
        return excess / np.where(scales, scales, 1.0)

    @cached_property
    def column_norms(self) -> Floats:
        design = self.problem.preprocessed.design
        known = design.known_squares
        return np.sqrt(column_squares(design.X) if known is None else known)

    def shares(self, scaled: Floats) -> Floats:
        """For each block: the most that an entry moves the fit, as a share of ‖Y‖ there.

        As in the tolerance, a part of Y that X cannot fit counts only up to a limit.
        """
        lengths = np.array([np.linalg.norm(column.target) for column in self.columns])
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            fitted = self.by_block_column(
                column_squares(self.problem.preprocessed.design.Y - self.residual)
            )
            most = MOST_PER_CHANGEABLE * (fitted + 2 * self._best_gain)
            lengths = np.fmin(lengths, np.sqrt(self.problem.preprocessed.design.n_samples * most))
            # A zero column moves nothing, but its entry still counts.
            norms = np.where(self.column_norms, self.column_norms, self.column_norms.max() or 1)
            effects = np.abs(scaled) * norms[:, None]
            largest = _largest_in_blocks(self.problem.blocks.row_axis, effects)
            largest = _largest_in_blocks(self.problem.blocks.col_axis, largest.T).T
            return np.where(largest > 0, largest / lengths, 0.0)

    @cached_property
    def sizes(self) -> Floats:
        return self.shares(self.scaled)

    def level_radii(self, excess: Floats) -> Floats:
        """How far `levels` lie at most from the solution's, if Θ is suboptimal by `excess` in
        each block column. This follows from ‖R − R*‖² ≤ 2d·excess."""
        widths, axis = self.problem.blocks.col_axis.sizes.tolist(), self.problem.blocks.row_axis
        gain, norms = self.problem.penalty.gain, self.column_norms[:, None]
        gains = {width: axis.per_block(partial(gain, n_cols=width), norms) for width in set(widths)}
        radii = [gains[len(column.responses)] * column.inverse_weights for column in self.columns]
        return np.column_stack(radii) * np.sqrt(
            2 * excess / self.problem.preprocessed.design.n_samples
        )

    def entries_of(self, blocks: Mask) -> Mask:
        """A mask over blocks as one over the entries of Θ."""
        grid = self.problem.blocks
        return blocks[np.ix_(grid.row_axis.owner, grid.col_axis.owner)]

    def made_feasible(self) -> "Measurement":
        """The same, less any negligible entries that an infinite weight or a sign rule forbids."""
        if np.isfinite(self.objectives).all():
            return self
        problem = self.problem
        theta = problem.penalty.nearest_feasible(self.theta)
        theta = np.where(self.entries_of(np.isinf(problem.weights)), 0.0, theta)
        moved = self.shares(problem.preprocessed.design.from_user_units(self.theta - theta))
        return Measurement(problem, self.lam, theta) if moved.max() <= NEGLIGIBLE else self


def _largest_in_blocks(axis: Axis, matrix: Floats) -> Floats:
    if axis.order is not None:
        matrix = matrix[axis.order]
    return matrix if axis.largest == 1 else np.maximum.reduceat(matrix, axis.starts[:-1])
