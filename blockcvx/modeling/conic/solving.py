"""Solving a cone program that is stated in any units."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import eye_array, vstack

from blockcvx._utils.arrays import Mask

from .attempts import ACCEPTED_IF_COSTLY, best_run
from .equilibration import COST_WEIGHTS, MANY, Scaling, equilibrate
from .form import ConicForm, joined
from .running import SolverOptions
from .solution import LEAST_SIZE, UNUSABLE_ERROR, ConicSolution, ConicStatus

SMALL_SIZE = 1e-3  # a scaled objective below this is scaled again, to the solution's size
HUGE = 300
MAX_RESCALINGS = 2
WIDE_BOUNDS = (1e2, 10**3.5, 1e5)  # on the scaled variables, in equal ratios
EARLIER = 1000


def solve_conic(
    form: ConicForm,
    solver: str = "clarabel",
    *,
    is_scaled: bool = False,
    options: SolverOptions | None = None,
    outliers: Mask | None = None,
) -> ConicSolution:
    """Solve as accurately as the solver can.

    Args:
        solver: "clarabel", "scs", or "auto", which tries SCS first where that is likely to pay.
            "thorough" makes all of Clarabel's attempts, and takes the best.
        is_scaled: whether the numbers are of order one already.
        options: for one run with these, in place of the attempts at the last digits.
        outliers: the rows whose b should not set the scale.
    """
    with np.errstate(all="ignore"):
        if is_scaled:
            return best_run(form, solver, options)
        # Bad scaling can make any program look infeasible or unbounded, so a second must agree.
        runs = []
        for cost_weight, skipped in zip(COST_WEIGHTS, (outliers, None), strict=True):
            scale = partial(equilibrate, cost_weight=cost_weight, outliers=skipped)
            run = _solve_scaled(form, scale, solver, options)
            if run.is_solved and run.error <= ACCEPTED_IF_COSTLY * max(
                run.size, LEAST_SIZE * run.cost_unit
            ):
                return run
            runs.append(run)
        if solved := [run for run in runs if run.is_solved]:
            return min(solved, key=lambda run: run.error)
        if all(run.status is ConicStatus.UNBOUNDED for run in runs):
            return runs[0]
        if all(run.status is ConicStatus.INFEASIBLE for run in runs):
            free = form.without_cost()
            if not best_run(equilibrate(free).apply(free), "clarabel", None).is_solved:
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
    form: ConicForm,
    scale: Callable[[ConicForm], Scaling],
    solver: str,
    options: SolverOptions | None,
) -> ConicSolution:
    """Solve, and again wherever the solution shows that the coefficients misled the scaling."""
    scaling = scale(form)
    found = best_run(scaling.apply(form), solver, options)
    best = found.unscaled(scaling)
    guess = best
    if not found.is_solved:  # a huge outlier needs a scaling that takes it in, to be located
        plain = equilibrate(form)
        guess = best_run(plain.apply(form), solver, options).unscaled(plain)
    if guess.is_solved and (dominant := _dominant(guess, scaling)).any():
        origin = np.where(dominant, guess.x, 0.0)
        moved = scale(form.shifted(origin))._replace(origin=origin)
        trial = best_run(moved.apply(form), solver, options)
        if _is_better(again := trial.unscaled(moved), best):
            scaling, found, best = moved, trial, again
    cost_unit = scaling.cost_unit
    for _ in range(MAX_RESCALINGS):
        if not found.is_solved or found.size >= SMALL_SIZE:
            break
        x_size = np.abs(found.x).max(initial=0.0)
        scaling = scaling.times(np.clip(x_size, LEAST_SIZE, 1.0), max(found.size, LEAST_SIZE))
        found = best_run(scaling.apply(form), solver, options)
        if not _is_better(again := found.unscaled(scaling), best):
            break
        best = replace(again, cost_unit=cost_unit)
    return best


def _dominant(found: ConicSolution, scaling: Scaling) -> Mask:
    """The few variables, if any, that dwarf the rest: an outlier's residual, or a huge intercept.

    Measured from their present values, they no longer hide the others' digits.
    """
    magnitudes = np.abs(found.x) / scaling.units
    largest = magnitudes.max(initial=0.0)
    is_huge = largest > HUGE
    dominant = magnitudes > (HUGE if is_huge else largest / HUGE)
    hides_others = is_huge or found.size < SMALL_SIZE * scaling.cost_unit
    return dominant & (hides_others and dominant.sum() <= MANY * len(dominant))


def _is_better(new: ConicSolution, old: ConicSolution) -> bool:
    return new.is_solved and (new.error < old.error or not old.is_solved)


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
