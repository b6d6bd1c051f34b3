"""What two products with X tell about a Θ."""

from functools import cached_property, partial

import numpy as np

from ..partition import Axis
from ..problem import Problem
from ..reductions import examine_together
from ..validation import Floats, Mask, column_squares

# A block that moves the fit by less than this share of ‖Y‖ is an interior-point solver's zero.
NEGLIGIBLE = 1e-6


class Measurement:
    """The objective and the gap of each block column, all sharing one pass over X."""

    def __init__(self, problem: Problem, lam: float, theta: Floats) -> None:
        self.problem, self.lam, self.theta = problem, lam, theta
        self.columns, design = problem.block_columns(least_squares=lam == 0), problem.design
        with np.errstate(over="ignore", invalid="ignore"):
            self.scaled = design.from_user_units(theta)
        self.assessments, self.levels, self.residual = examine_together(
            self.columns, lam, self.scaled
        )
        self.objectives, self.gaps, _ = np.array(self.assessments).T

    def allowances(self, tol: float) -> Floats:
        """The suboptimality that each block column may have; zero where P(Θ) is infinite."""
        return np.array([a.allowance(tol) if a.objective < np.inf else 0 for a in self.assessments])

    def meets(self, tol: float) -> Mask:
        return self.gaps <= self.allowances(tol)

    @cached_property
    def column_norms(self) -> Floats:
        design = self.problem.design
        known = design.known_squares
        return np.sqrt(column_squares(design.X) if known is None else known)

    def shares(self, scaled: Floats) -> Floats:
        """For each block: the most that an entry moves the fit, as a share of ‖Y‖ there."""
        lengths = np.array([np.linalg.norm(column.target) for column in self.columns])
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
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
        return np.column_stack(radii) * np.sqrt(2 * excess / self.problem.design.n_samples)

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
        moved = self.shares(problem.design.from_user_units(self.theta - theta))
        return Measurement(problem, self.lam, theta) if moved.max() <= NEGLIGIBLE else self


def _largest_in_blocks(axis: Axis, matrix: Floats) -> Floats:
    if axis.order is not None:
        matrix = matrix[axis.order]
    return matrix if axis.largest == 1 else np.maximum.reduceat(matrix, axis.starts[:-1])
