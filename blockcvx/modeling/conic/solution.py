"""A conic solver's answer, and how far it can be trusted."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Self

import numpy as np

from blockcvx._utils.arrays import Floats, Indices

from .equilibration import Scaling
from .form import ConicForm
from .projection import Projection
from .running import SolverOptions, SolverResult

# Errors, relative to the size of the objective's terms.
ROUNDING = 2e-15
UNUSABLE_ERROR = 1e-3
LEAST_SIZE = 1e-5  # of an objective, in the unit of its coefficients


class ConicStatus(Enum):
    SOLVED = auto()  # to within its `error`
    INFEASIBLE = auto()
    UNBOUNDED = auto()
    FAILED = auto()


@dataclass(frozen=True)
class ConicSolution:
    """A solver's answer, and its error.

    Attributes:
        x, z: the primal and the dual solution.
        gap_terms: of the duality gap, one for each variable and then one for each row.
        residual_terms: likewise, the first-order effect of each residual on the objective.
        size: the sum of the magnitudes of the objective's terms.
        rounding: the error that is left where those terms vanish.
        cost_unit: the size of a typical term, where all variables have their typical sizes.
        scaling, options: what the solver was run with.
    """

    x: Floats
    z: Floats
    status: ConicStatus
    objective: float
    gap_terms: Floats
    residual_terms: Floats
    size: float
    solver: str
    iterations: int
    rounding: float = 0.0
    cost_unit: float = 1.0
    scaling: Scaling | None = None
    options: SolverOptions | None = None

    @classmethod
    def of_figures(
        cls, objective: float, error: float, size: float, solver: str, iterations: int
    ) -> Self:
        """For a solver that never forms the whole program, and has measured its own error."""
        none = np.empty(0)
        residual_terms = np.array([error])
        status = ConicStatus.SOLVED
        return cls(none, none, status, objective, none, residual_terms, size, solver, iterations)

    @cached_property
    def error(self) -> float:
        """How far `objective` may be from the optimum, on either side."""
        error = abs(self.gap_terms.sum()) + self.residual_terms.sum() + ROUNDING * self.size
        error += self.rounding
        return float(error) if error >= 0 else np.inf

    def is_within(self, share: float) -> bool:
        """Whether it is solved, with an error of at most this share of its size."""
        size = max(self.size, LEAST_SIZE * self.cost_unit)
        return self.is_solved and self.error <= share * size + 2 * self.rounding

    @property
    def is_solved(self) -> bool:
        return self.status is ConicStatus.SOLVED

    def errors_of_copies(self, rows: Indices) -> Floats:
        """`error` for each copy of a tiled program, given the rows that `tiled` returned."""
        columns = np.arange(len(self.x)).reshape(len(rows), -1)
        terms = np.hstack([columns, len(self.x) + rows])
        return np.abs(self.gap_terms[terms].sum(axis=1)) + self.residual_terms[terms].sum(axis=1)

    def unscaled(self, scaling: Scaling) -> Self:
        """This solution of a scaled program as one of the program itself."""
        x, z = scaling.invert(self.x, self.z)
        unit = scaling.cost_unit
        return replace(
            self,
            x=x,
            z=z,
            objective=unit * self.objective,
            gap_terms=unit * self.gap_terms,
            residual_terms=unit * self.residual_terms,
            size=unit * self.size,
            rounding=unit * self.rounding,
            cost_unit=unit,
            scaling=scaling,
        )


def measured(form: ConicForm, result: SolverResult, solver: str) -> ConicSolution:
    """A solver's result with its errors, which do not rest on the solver's own word."""
    x, s, z = result.x, result.s, result.z
    P = form.P.tocsr()
    A = form.A.tocsr()
    slope = P @ x
    dual_residual = form.c + slope + A.T @ z
    # Only what is outside the cones counts: the solver's own slack may be further off.
    slack = form.b - A @ x
    known = form.cones.first_row("exp")
    s = s.copy()
    if np.isfinite(slack).all():
        s[:known] = Projection(form.cones)(slack[None])[0, :known]
    primal_residual = s - slack
    quadratic = float(slope @ x) / 2
    found = ConicSolution(
        x,
        z,
        ConicStatus.SOLVED,
        objective=quadratic + float(form.c @ x) + form.offset,
        gap_terms=np.concatenate([(form.c + slope) * x, form.b * z]),
        residual_terms=np.abs(np.concatenate([dual_residual * x, primal_residual * z])),
        size=quadratic + float(np.abs(form.c) @ np.abs(x)),
        rounding=ROUNDING * (abs(form.offset) + LEAST_SIZE),
        solver=solver,
        iterations=result.iterations,
    )
    if result.is_infeasible:
        return replace(found, status=ConicStatus.INFEASIBLE)
    if result.is_unbounded:
        return replace(found, status=ConicStatus.UNBOUNDED)
    residual = np.abs(np.concatenate([dual_residual, primal_residual])).max(initial=0.0)
    if not (found.is_within(UNUSABLE_ERROR) and residual <= UNUSABLE_ERROR):
        return replace(found, status=ConicStatus.FAILED)
    return found
