"""The restricted problem, (41) of Fattahi and Sojoudi, and S̃ from its dual variables.

minimise    ‖Y − XΘ‖²/2d + λ Σ w_ij‖Θ^(i,j)‖        (41a)
subject to  Θ^(i,j) = 0 outside the support           (41b)
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import cvxpy as cp
import numpy as np

from blockcvx._utils.arrays import Floats, is_sparse, remove_span
from blockcvx._utils.progress import track
from blockcvx._utils.rounding import power_of_two_above
from blockcvx._utils.text import printable
from blockcvx._utils.validation import as_number, require_choice
from blockcvx.core.block_column import BlockColumn, Fit
from blockcvx.core.partition import Partition
from blockcvx.core.problem import Problem, require_problem
from blockcvx.errors import InputError, Option, SizeLimitError

from .conic import SOLVER_OPTIONS, ConicProgram
from .norm import weighted_norms
from .rescaling import rescaled

MAX_MODEL_ENTRIES = 20_000_000


class ColumnModel:
    """(41) for one block column, multiplied by d and in units where the data are of order one.

    Attributes:
        theta: the variable, on the rows of the support only. Leaving out the others is (41b).
        residual_equation: the constraint whose dual variable ν gives S̃ = Xᵀν/(dλ).
        problem: the `cvxpy.Problem`.
        error: after `solve`, how far below `optimum()` the true one may lie.
        iterations: after `solve`, the conic solver's count.
    """

    def __init__(self, column: BlockColumn, lam: float) -> None:
        self.column = column
        self.blocks = np.flatnonzero(np.isfinite(column.weights))
        self.theta = self.residual_equation = None
        self.error = 0.0
        self.iterations = 0
        if not len(self.blocks):
            self.problem = cp.Problem(cp.Minimize(0))
            return
        axis = column.axis.select(self.blocks)
        X, Y, thresholds = self._normalised_data(lam)

        self.theta = cp.Variable((X.shape[1], Y.shape[1]), name="theta")
        residual = cp.Variable(Y.shape, name="residual")
        fitted = X @ self.theta
        if column.design.constant is not None:
            fitted += column.design.constant @ cp.Variable((1, Y.shape[1]), name="intercept")
        self.residual_equation = Y - fitted == residual
        loss = cp.sum_squares(residual) / 2
        if column.penalty.is_norm:
            grid = Partition(axis, [Y.shape[1]])
            penalty = weighted_norms(self.theta, grid, column.penalty, thresholds)
        else:
            penalty = self._rescaled_penalty(self.theta, lam)
        self.problem = cp.Problem(cp.Minimize(loss + penalty), [self.residual_equation])

    def _normalised_data(self, lam: float) -> tuple[Any, Floats, Floats]:
        """Conic solvers misreport badly scaled data, and powers of two rescale it exactly."""
        column, axis = self.column, self.column.axis.select(self.blocks)
        if (entries := column.model_entries) > MAX_MODEL_ENTRIES:
            raise SizeLimitError(
                f"the CVXPY model would hold {entries:,} coefficients, past the limit of "
                f"{MAX_MODEL_ENTRIES:,}: use ",
                Option("solver", "prox"),
                " or a smaller support",
            )
        X = column.solver_columns(column.axis.members(self.blocks))
        lengths = np.sqrt((X * X).sum(axis=0))
        block_units = power_of_two_above(np.maximum.reduceat(lengths, axis.starts[:-1]))
        self._x_units = block_units.repeat(axis.sizes)
        self._y_unit = power_of_two_above(np.linalg.norm(column.Y))
        X, Y = X * (1 / self._x_units), column.Y / self._y_unit

        thresholds = column.thresholds(lam, self.blocks) / block_units / self._y_unit
        if column.penalty.is_norm:
            # Any threshold above ‖X_iᵀR‖_* gives the same zero block, and huge ones upset solvers.
            gain = partial(column.penalty.gain, n_cols=Y.shape[1])
            gains = axis.per_block(gain, (lengths / self._x_units)[:, None])
            thresholds = np.minimum(thresholds, 1 + 2 * gains)

        self._rotation = None
        if not is_sparse(X) and X.shape[0] > X.shape[1]:
            self._rotation, X = np.linalg.qr(X)
            Y = self._rotation.T @ Y
        return X, Y, thresholds

    def _rescaled_penalty(self, theta: cp.Variable, lam: float) -> Any:
        """The penalty term for a function that is no norm, and so takes Θ in the user's units."""
        axis, penalty = self.column.axis.select(self.blocks), self.column.penalty
        thresholds = self.column.thresholds(lam, self.blocks) / self._y_unit**2
        terms = []
        for i in np.flatnonzero(thresholds):
            start, stop = axis.starts[i], axis.starts[i + 1]
            unit = float(self._y_unit / self._x_units[start])
            block = unit * theta[start:stop]
            flat = cp.reshape(block, (1, block.size), order="C")
            cost = rescaled(penalty.cvxpy_form(cp, flat, block.shape), unit, shared=theta)
            terms.append(thresholds[i] * cost.unit * cp.sum(cost.expression))
        return cp.sum(cp.hstack(terms)) if terms else 0.0

    @property
    def is_solved(self) -> bool:
        return self.theta is None or self.theta.value is not None

    def fit(self) -> Fit:
        """The primal solution in the design's units."""
        if self.theta is None:
            return self.column.zero
        return Fit(self.blocks, self.theta.value * self._y_unit / self._x_units[:, None])

    def dual_residual(self) -> Floats:
        """The dual variable ν, over all d samples. At the optimum it equals Y − XΘ̃."""
        if self.residual_equation is None:
            return self.column.Y
        nu = np.reshape(self.residual_equation.dual_value, self.residual_equation.shape)
        if self._rotation is None:
            return nu * self._y_unit
        return self._rotation @ nu * self._y_unit + remove_span(self._rotation, self.column.Y)

    def optimum(self) -> float:
        """The solver's own value of the objective, in the user's units."""
        if self.theta is None:
            return self.column.null_objective
        rest = 0.0 if self._rotation is None else remove_span(self._rotation, self.column.Y)
        total = self.problem.solution.opt_val * self._y_unit**2 + 0.5 * np.vdot(rest, rest)
        return float(total / self.column.design.n_samples)

    def solve(self, solver: str, stop_early: bool = False) -> None:
        """Leaves `is_solved` false if the solver gives up."""
        if self.theta is not None:
            program = ConicProgram(self.problem, solver)
            error = program.solve(
                full_accuracy=not self.column.penalty.rigorous, stop_early=stop_early
            )
            self.iterations = program.iterations
            self.error = error * self._y_unit**2 / self.column.design.n_samples


@dataclass(frozen=True, eq=False, repr=False)
class RestrictedModel:
    """(41) as CVXPY objects: `columns` holds one independent `ColumnModel` per block column.

    Call `solve`, or solve `problem` yourself, and then read `status`, `value`, `theta` and
    `subgradient`. They are the conic solver's own numbers, unpolished and unproved. The CVXPY
    objects are in rescaled units; to add terms or constraints, use `block_norm`.
    """

    data: Problem
    lam: float
    columns: tuple[ColumnModel, ...]

    @cached_property
    def problem(self) -> Any:
        """All block columns as one `cvxpy.Problem`."""
        return sum(model.problem for model in self.columns)

    @property
    def objective(self) -> Any:
        """(41a), as a `cvxpy.Minimize`."""
        return self.problem.objective

    @property
    def constraints(self) -> list[Any]:
        """The residual equations, whose dual variables give S̃."""
        return self.problem.constraints

    @property
    def status(self) -> str | None:
        """CVXPY's status: "optimal" only if every block column's is, and None before a solve."""
        statuses = [model.problem.status for model in self.columns if model.theta is not None]
        if None in statuses:
            return self.problem.status
        return next((status for status in statuses if status != cp.OPTIMAL), cp.OPTIMAL)

    @property
    def value(self) -> float | None:
        """P(Θ̃) in the user's units, unlike `problem.value`. None until the model is solved."""
        if not all(model.is_solved for model in self.columns):
            return None
        return self.data.objective(self.data.penalty.nearest_feasible(self.theta), self.lam)

    def solve(self, solver: str = "clarabel") -> Self:
        """Solve each block column with "clarabel" or "scs"; CVXPY's constants will do too."""
        solver = solver.lower() if isinstance(solver, str) else solver
        require_choice("solver", solver, list(SOLVER_OPTIONS))
        for model in track(self.columns, "Solving", len(self.columns)):
            model.solve(solver)
        return self

    def _solved(self) -> tuple[ColumnModel, ...]:
        if not all(model.is_solved for model in self.columns):
            raise InputError("the model has no solution: call .solve(), or try the other solver")
        return self.columns

    @property
    def theta(self) -> Floats:
        """Θ̃ in the user's units."""
        return self.data.shaped(
            self.data.preprocessed.assemble([model.fit() for model in self._solved()])
        )

    @property
    def subgradient(self) -> Floats:
        """S̃ on all blocks, from the dual variables."""
        duals = [model.dual_residual() for model in self._solved()]
        return self.data.preprocessed.subgradient_from_duals(duals, self.lam)

    @property
    def discrepancy(self) -> float:
        """The cross-check: the largest entry of S̃ − Xᵀ(Y − XΘ̃)/(dλ)."""
        return float(np.abs(self.subgradient - self.data.subgradient(self.theta, self.lam)).max())

    @printable
    def __repr__(self) -> str:
        n_blocks = sum(len(model.blocks) for model in self.columns)
        return f"RestrictedModel({n_blocks} blocks of {self.data!r}, λ = {self.lam:.6g})"


def restricted_model(problem: Problem, lam: float, support: Any = None) -> RestrictedModel:
    """State (41) in CVXPY for a p̄×r̄ `support`; None allows every block."""
    require_problem(problem)
    lam = as_number("lam", lam, positive=True)
    columns = problem.preprocessed.block_columns(
        None if support is None else problem.as_support(support)
    )
    return RestrictedModel(problem, lam, tuple(ColumnModel(column, lam) for column in columns))
