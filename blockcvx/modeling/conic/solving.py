"""Solving a cone program that is stated in any units."""

from dataclasses import replace

import numpy as np
from scipy.sparse import eye_array, vstack

from .attempts import ACCEPTED_IF_COSTLY, best_run
from .equilibration import COST_WEIGHTS, Scaling, equilibrate
from .form import ConicForm, joined
from .running import SolverOptions
from .solution import LEAST_SIZE, UNUSABLE_ERROR, ConicSolution, ConicStatus

SMALL_SIZE = 1e-3  # a scaled objective below this is scaled again, to the solution's size
MAX_RESCALINGS = 2
WIDE_BOUNDS = (1e2, 10**3.5, 1e5)  # on the scaled variables, in equal ratios
EARLIER = 1000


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
            return best_run(form, solver, options)
        # Bad scaling can make any program look infeasible or unbounded, so a second must agree.
        runs = []
        for cost_weight in COST_WEIGHTS:
            run = _solve_scaled(form, equilibrate(form, cost_weight), solver, options)
            if run.is_solved and run.error <= ACCEPTED_IF_COSTLY * run.size:
                return run
            runs.append(run)
        if solved := [run for run in runs if run.is_solved]:
            return min(solved, key=lambda run: run.error)
        if {run.status for run in runs} in ({ConicStatus.INFEASIBLE}, {ConicStatus.UNBOUNDED}):
            return runs[0]
        is_unbounded = _keeps_falling(equilibrate(form).apply(form))
        status = ConicStatus.UNBOUNDED if is_unbounded else ConicStatus.FAILED
        return replace(runs[0], status=status)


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
        return best_run(scaled, "clarabel", options).unscaled(found.scaling)


def _solve_scaled(
    form: ConicForm, scaling: Scaling, solver: str, options: SolverOptions | None
) -> ConicSolution:
    cost_unit = scaling.cost_unit
    found = best_run(scaling.apply(form), solver, options)
    best = found.unscaled(scaling)
    # The coefficients can mislead about the size of the solution, as a distant bound does.
    for _ in range(MAX_RESCALINGS):
        if not found.is_solved or found.size >= SMALL_SIZE:
            break
        x_size = np.abs(found.x).max(initial=0.0)
        scaling = scaling.times(np.clip(x_size, LEAST_SIZE, 1.0), found.size)
        found = best_run(scaling.apply(form), solver, options)
        again = found.unscaled(scaling)
        if not found.is_solved or not again.error < best.error / 10:
            break
        best = replace(again, cost_unit=cost_unit)
    return best


def _keeps_falling(scaled: ConicForm) -> bool:
    """Whether the optimum within ever wider bounds falls steadily, as −log x does.

    Solvers report only an objective that falls linearly along a ray.
    """
    identity = eye_array(scaled.n_variables)
    sides = vstack([identity, -identity])
    objectives = []
    for bound in WIDE_BOUNDS:
        box = ConicForm.of_inequalities(sides, np.full(sides.shape[0], bound))
        found = best_run(joined([scaled, box])[0], "clarabel", None)
        if not found.is_solved:
            return False
        objectives.append(found.objective)
    first, second = -np.diff(objectives)
    return bool(second > 0.9 * first > 10 * UNUSABLE_ERROR * min(found.size, 1.0))
