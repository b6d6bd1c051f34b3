"""Calling the conic solvers, and measuring how far their answers can be trusted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import eye_array, vstack

from blockcvx._utils.arrays import Floats, Indices

from .equilibration import COST_WEIGHTS, Scaling, equilibrate
from .form import ConicForm, joined
from .projection import Projection
from .running import SolverOptions, SolverResult, run_clarabel, run_scs


def _clarabel_options(tolerance: float, step: float = 0.99) -> SolverOptions:
    return {
        "tol_gap_abs": tolerance / 100,
        "tol_gap_rel": tolerance,
        "tol_feas": tolerance,
        "max_step_fraction": step,
        "max_iter": 200,
        "max_threads": 1,  # more made models of this size two to three times slower
    }


SOLVER_OPTIONS: dict[str, SolverOptions] = {
    "clarabel": _clarabel_options(tolerance=1e-11),
    "scs": {"eps_abs": 1e-11, "eps_rel": 1e-11, "max_iters": 100_000},
}
# On curved cones Clarabel can lose feasibility in its last steps. Shorter steps, or stopping
# sooner, then give a better answer. These are tried until the relative error is small enough.
_CLARABEL_ATTEMPTS = (
    _clarabel_options(tolerance=1e-13, step=0.99),
    _clarabel_options(tolerance=1e-13, step=0.8),
    _clarabel_options(tolerance=1e-13, step=0.5),
    _clarabel_options(tolerance=1e-10, step=0.7),
)
ACCEPTED_ERROR = 2e-11
POOR = 2e-9  # a larger error is worth another scaling, or another attempt at a large model
LARGE_COEFFICIENTS = 50_000
UNUSABLE_ERROR = 1e-3
EARLIER = 1000
WIDE_BOUNDS = (1e2, 10**3.5, 1e5)
# On a large least-squares model, SCS often ends before Clarabel has factorised a second time.
LEAST_SCS_COEFFICIENTS = 10_000
_SCS_ATTEMPT: SolverOptions = {"eps_abs": 1e-12, "eps_rel": 1e-12, "max_iters": 1000}
ROUNDING = 2e-15  # of an objective, relative to the size of its terms
# Sizes of an objective, in the unit of its coefficients.
SMALL_SIZE = 1e-3
LEAST_SIZE = 1e-5
MAX_RESCALINGS = 2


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
        return float(error) if error >= 0 else np.inf

    def errors_of_copies(self, rows: Indices) -> Floats:
        """`error` for each copy of a tiled program, given the rows that `tiled` returned."""
        columns = np.arange(len(self.x)).reshape(len(rows), -1)
        terms = np.hstack([columns, len(self.x) + rows])
        return np.abs(self.gap_terms[terms].sum(axis=1)) + self.residual_terms[terms].sum(axis=1)


def solve_conic(
    form: ConicForm,
    solver: str = "clarabel",
    *,
    is_scaled: bool = False,
    options: SolverOptions | None = None,
) -> ConicSolution:
    """Solve as accurately as the solver can.

    Args:
        solver: "clarabel", "scs", or "auto", which tries SCS first where that is likely to pay.
            "thorough" makes all of Clarabel's attempts, and takes the best.
        is_scaled: whether the numbers are of order one already.
        options: for one run with these, in place of the attempts at the last digits.
    """
    with np.errstate(all="ignore"):
        if is_scaled:
            return _best_run(form, solver, options)
        # Bad scaling can make any program look infeasible or unbounded, so a second must agree.
        found = []
        for cost_weight in COST_WEIGHTS:
            found.append(_solve_scaled(form, equilibrate(form, cost_weight), solver, options))
            if found[-1].status is ConicStatus.SOLVED and found[-1].error <= POOR * found[-1].size:
                return found[-1]
        if solved := [run for run in found if run.status is ConicStatus.SOLVED]:
            return min(solved, key=lambda run: run.error)
        statuses = {run.status for run in found}
        if statuses in ({ConicStatus.INFEASIBLE}, {ConicStatus.UNBOUNDED}):
            return found[0]
        is_unbounded = _keeps_falling(equilibrate(form).apply(form))
        return replace(
            found[0], status=ConicStatus.UNBOUNDED if is_unbounded else ConicStatus.FAILED
        )


def earlier_iterate(form: ConicForm, found: ConicSolution) -> ConicSolution:
    """Where Clarabel is while its error is still `EARLIER` times that of `found`."""
    assert found.scaling is not None
    assert found.options is not None
    gap = EARLIER * found.error / found.scaling.cost_unit
    # With the same steps it takes the same path, also among multipliers that are equally good.
    stop = {"tol_gap_abs": gap, "tol_feas": 1e-4, "max_iter": max(found.iterations - 2, 1)}
    options = found.options | stop
    with np.errstate(all="ignore"):
        scaled = found.scaling.apply(form)
        return _in_own_units(
            _measured(scaled, run_clarabel(scaled, options), "clarabel"), found.scaling
        )


def _solve_scaled(
    form: ConicForm, scaling: Scaling, solver: str, options: SolverOptions | None
) -> ConicSolution:
    cost_unit = scaling.cost_unit
    found = _best_run(scaling.apply(form), solver, options)
    best = _in_own_units(found, scaling)
    # The coefficients can mislead about the size of the solution, as a distant bound does.
    for _ in range(MAX_RESCALINGS):
        if found.status is not ConicStatus.SOLVED or found.size >= SMALL_SIZE:
            break
        x_size = np.abs(found.x).max(initial=0.0)
        scaling = scaling.times(np.clip(x_size, LEAST_SIZE, 1.0), found.size)
        found = _best_run(scaling.apply(form), solver, options)
        again = _in_own_units(found, scaling)
        if found.status is not ConicStatus.SOLVED or not again.error < best.error / 10:
            break
        best = replace(again, cost_unit=cost_unit)
    return best


def _keeps_falling(scaled: ConicForm) -> bool:
    """Whether the optimum within ever wider bounds falls steadily, as −log x does.

    Solvers report only an objective that falls linearly along a ray.
    """
    identity = eye_array(scaled.n_variables)
    objectives = []
    for bound in WIDE_BOUNDS:
        box = ConicForm.of_inequalities(
            vstack([identity, -identity]), np.full(2 * len(scaled.c), bound)
        )
        found = _best_run(joined([scaled, box])[0], "clarabel", None)
        if found.status is not ConicStatus.SOLVED:
            return False
        objectives.append(found.objective)
    first, second = -np.diff(objectives)
    return bool(second > 0.9 * first > 10 * UNUSABLE_ERROR * min(found.size, 1.0))


def _in_own_units(found: ConicSolution, scaling: Scaling) -> ConicSolution:
    x, z = scaling.invert(found.x, found.z)
    unit = scaling.cost_unit
    return replace(
        found,
        x=x,
        z=z,
        objective=unit * found.objective,
        gap_terms=unit * found.gap_terms,
        residual_terms=unit * found.residual_terms,
        size=unit * found.size,
        cost_unit=unit,
        scaling=scaling,
    )


def _best_run(form: ConicForm, solver: str, options: SolverOptions | None) -> ConicSolution:
    accepted = ACCEPTED_ERROR if form.n_coefficients < LARGE_COEFFICIENTS else POOR
    runs: list[ConicSolution] = []
    for name, attempt in _attempts(form, solver) if options is None else [(solver, options)]:
        result = run_scs(form, attempt) if name == "scs" else run_clarabel(form, attempt)
        run = replace(_measured(form, result, name), options=attempt)
        if run.status in (ConicStatus.INFEASIBLE, ConicStatus.UNBOUNDED):
            if all(earlier.status is ConicStatus.FAILED for earlier in runs):
                return run
        elif run.error <= accepted * run.size and solver != "thorough":
            return run
        else:
            runs.append(run)
    return min(runs, key=lambda run: (run.status is ConicStatus.FAILED, run.error))


def _attempts(form: ConicForm, solver: str) -> Iterator[tuple[str, SolverOptions]]:
    suits_scs = len(form.b) and len(form.c)  # it takes no empty matrix
    if solver == "scs" and suits_scs:
        yield "scs", SOLVER_OPTIONS["scs"]
        return
    is_large = form.n_coefficients >= LEAST_SCS_COEFFICIENTS
    if solver == "auto" and suits_scs and is_large and form.P.nnz and not form.cones.pnd:
        yield "scs", _SCS_ATTEMPT
    for options in _CLARABEL_ATTEMPTS:
        yield "clarabel", options


def _measured(form: ConicForm, result: SolverResult, solver: str) -> ConicSolution:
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
        size=max(quadratic + float(np.abs(form.c) @ np.abs(x)), LEAST_SIZE),
        solver=solver,
        iterations=result.iterations,
    )
    if result.is_infeasible:
        return replace(found, status=ConicStatus.INFEASIBLE)
    if result.is_unbounded:
        return replace(found, status=ConicStatus.UNBOUNDED)
    residual = np.abs(np.concatenate([dual_residual, primal_residual])).max(initial=0.0)
    if not (found.error <= UNUSABLE_ERROR * found.size and residual <= UNUSABLE_ERROR):
        return replace(found, status=ConicStatus.FAILED)
    return found
