"""Calling the conic solvers, and measuring how far their answers can be trusted."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from blockcvx._utils.arrays import Floats

from .running import run_clarabel, run_scs


def _clarabel(tolerance: float, step: float = 0.99) -> dict[str, Any]:
    gaps = {"tol_gap_abs": tolerance / 100, "tol_gap_rel": tolerance}
    return gaps | {"tol_feas": tolerance, "max_step_fraction": step, "max_iter": 200}


SOLVER_OPTIONS: dict[str, dict[str, Any]] = {
    "clarabel": _clarabel(1e-11),
    "scs": {"eps_abs": 1e-11, "eps_rel": 1e-11, "max_iters": 100_000},
}
# On curved cones Clarabel can lose feasibility in its last steps. Shorter steps, or stopping
# sooner, then give a better answer.
_ATTEMPTS = ((1e-13, 0.99), (1e-12, 0.8), (1e-10, 0.7), (1e-11, 0.5), (1e-9, 0.8))
_GOOD_ENOUGH = 1e-10
_EARLY_SCS = {"eps_abs": 1e-8, "eps_rel": 1e-8, "max_iters": 1000}


class _Run(NamedTuple):
    raw: Any
    x: Floats
    overshoot: float  # how far the objective may be above the optimum
    error: float  # how far it may be on either side


class ConicProgram:
    """A CVXPY problem as: minimise xᵀPx/2 + cᵀx subject to Ax + s = b, with s in a cone."""

    def __init__(self, problem: Any, solver: str = "clarabel") -> None:
        self.problem, self._solver = problem, solver
        self.iterations = 0
        self.data, self._chain, self._inverse = problem.get_problem_data(
            solver.upper(),
            canon_backend=cp.SCIPY_CANON_BACKEND,
            solver_opts=dict(SOLVER_OPTIONS[solver]),
        )

    def _run(self, data: dict[str, Any], options: dict[str, Any]) -> _Run:
        """The errors are the solver's gap plus the first-order effects of its residuals."""
        raw = (run_scs if self._solver == "scs" else run_clarabel)(data, options)
        vectors = (raw["x"], raw["s"], raw["y"]) if isinstance(raw, dict) else (raw.x, raw.s, raw.z)
        (x, s, z), A, b = map(np.asarray, vectors), data["A"], data["b"]
        with np.errstate(all="ignore"):
            slope = data["c"] + (data["P"] @ x if "P" in data else 0.0)
            overshoot = float(abs(slope @ x + b @ z) + np.abs(slope + z @ A) @ np.abs(x))
            error = overshoot + float(np.abs(A @ x + s - b) @ np.abs(z))
        return _Run(raw, x, overshoot, error) if error >= 0 else _Run(raw, x, np.inf, np.inf)

    def _best_run(self, data: dict[str, Any]) -> _Run:
        runs = []
        for tolerance, step in _ATTEMPTS:
            runs.append(run := self._run(data, _clarabel(tolerance, step)))
            if "Infeasible" in str(run.raw.status):
                return run
            if run.error <= _GOOD_ENOUGH * abs(run.raw.obj_val):
                break
        return min(runs, key=lambda run: run.error)

    def solve(self, full_accuracy: bool = True, stop_early: bool = False) -> float:
        """Give the variables their values; returns how far below its own the optimum may lie.

        `full_accuracy` asks for Clarabel's last digits, for answers that nothing polishes afterwards.
        `stop_early` stops SCS early, where polishing may well do the rest.
        """
        with np.errstate(all="ignore"):
            if full_accuracy and self._solver == "clarabel":
                run = self._best_run(self.data)
            else:
                early = _EARLY_SCS if stop_early and self._solver == "scs" else {}
                run = self._run(self.data, SOLVER_OPTIONS[self._solver] | early)
            # `unpack_results` would warn of an inaccuracy that the duality gap is there to judge,
            # and a filter for that warning would hold for every thread.
            solution = self._chain.invert(run.raw, self._inverse)
            self.iterations = solution.attr.get(cp.settings.NUM_ITERS) or 0
            if solution.status in cp.settings.ERROR:
                return np.inf
            self.problem.unpack(solution)
        return run.overshoot if solution.status in cp.settings.SOLUTION_PRESENT else np.inf

    def minimum(self, cost: Floats) -> tuple[float, float]:
        """The least value of another linear objective, and its error. This changes no state."""
        run = self._best_run(self.data | {"c": cost})
        if "DualInfeasible" in str(run.raw.status):
            return -np.inf, 0.0
        return (float(cost @ run.x), run.error) if run.error < np.inf else (0.0, np.inf)
