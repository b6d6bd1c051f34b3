"""Newton systems on the changing pattern of a working set, each in its cheapest form."""

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.solvers.newton_system import Jacobian, PatternSystem, solve_on_samples

from . import costs
from .kernel_arguments import NO_INDICES
from .quadratic import PenalisedQuadratic


class Pattern:
    """While the same blocks are non-zero, it keeps their Gram matrix and its factors."""

    def __init__(self, working: PenalisedQuadratic, thresholds: Floats) -> None:
        self._working = working
        self._thresholds = thresholds
        self._blocks = self._rows = NO_INDICES
        self._system: PatternSystem | None = None

    def solve(
        self, theta: Floats, point: Floats, steps: Floats, right: Floats, of: Floats | None = None
    ) -> Floats:
        """`PatternSystem.solve` at theta = prox(point). Zero if that is too large a system.

        Args:
            steps: one for each block.
            of: the matrix that G multiplies to give `right`, if there is one. It lets the system
                be solved on the samples.
        """
        working, result = self._working, np.zeros(theta.shape)
        blocks = working.axis.nonzero(theta).nonzero()[0]
        if not len(blocks):
            return result
        if not np.array_equal(blocks, self._blocks):
            self._blocks, self._rows = blocks, working.axis.members(blocks)
            self._axis, self._system = working.axis.select(blocks), None
        rows, axis = self._rows, self._axis
        thresholds, steps, theta = self._thresholds[blocks], steps[blocks], theta[rows]
        subgradient = (point[rows] - theta) / axis.expand(steps * thresholds)[:, None]
        jacobian = Jacobian.at(axis, working.penalty, theta, subgradient, thresholds, steps)

        if of is not None and costs.is_cheaper_on_samples(working, axis, jacobian.roots):
            columns = working.dense_columns
            assert columns is not None
            chosen = columns if len(rows) == len(columns) else columns[rows]
            result[rows] = solve_on_samples(chosen, axis, jacobian, columns.T @ of)
        elif costs.allows_newton(working, len(rows)):
            self._system = self._system or PatternSystem(working.gram_of(rows), axis)
            self._system.factor(jacobian)
            result[rows] = self._system.solve(right[rows])
        return result
