"""Calling the conic solvers, and measuring how far their answers can be trusted."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np

from blockcvx._utils.arrays import Floats

from ._compat import Canonicalised, ConicData, SolverOptions
from .running import SolverResult, run_clarabel, run_scs


def _clarabel_options(tolerance: float, step: float = 0.99) -> SolverOptions:
    return {
        "tol_gap_abs": tolerance / 100,
        "tol_gap_rel": tolerance,
        "tol_feas": tolerance,
        "max_step_fraction": step,
        "max_iter": 200,
    }


SOLVER_OPTIONS: dict[str, SolverOptions] = {
    "clarabel": _clarabel_options(tolerance=1e-11),
    "scs": {"eps_abs": 1e-11, "eps_rel": 1e-11, "max_iters": 100_000},
}
_EARLY_STOP_FOR_SCS = {"eps_abs": 1e-8, "eps_rel": 1e-8, "max_iters": 1000}
# On curved cones Clarabel can lose feasibility in its last steps. Shorter steps, or stopping
# sooner, then give a better answer. These are tried until the relative error is small enough.
_CLARABEL_ATTEMPTS = (
    _clarabel_options(tolerance=1e-13, step=0.99),
    _clarabel_options(tolerance=1e-12, step=0.8),
    _clarabel_options(tolerance=1e-10, step=0.7),
    _clarabel_options(tolerance=1e-11, step=0.5),
    _clarabel_options(tolerance=1e-9, step=0.8),
)
_ACCEPTED_ERROR = 1e-10


class _Run(NamedTuple):
    result: SolverResult
    suboptimality: float  # how far the objective may be above the optimum
    error: float  # how far it may be on either side


class ConicProgram:
    """A CVXPY problem in the form that "clarabel" or "scs" takes.

    Attributes:
        data: its matrices and cones.
        iterations: after `solve`, the solver's count.
    """

    def __init__(self, problem: cp.Problem, solver: str = "clarabel") -> None:
        self.problem = problem
        self._solver = solver
        self._canonicalised = Canonicalised(problem, solver, SOLVER_OPTIONS[solver])
        self.data = self._canonicalised.data
        self.iterations = 0

    def solve(self, full_accuracy: bool = True, stop_early: bool = False) -> float:
        """Give the problem's variables their values.

        Args:
            full_accuracy: ask for Clarabel's last digits, for an answer that nothing polishes.
            stop_early: stop SCS early, where polishing may well do the rest.

        Returns:
            How far the optimum may lie below the objective; infinite if there is no solution.
        """
        with np.errstate(all="ignore"):
            if full_accuracy and self._solver == "clarabel":
                run = self._best_run(self.data)
            else:
                early = _EARLY_STOP_FOR_SCS if stop_early and self._solver == "scs" else {}
                run = self._run(self.data, SOLVER_OPTIONS[self._solver] | early)
            is_solved, self.iterations = self._canonicalised.unpack(run.result.raw)
        return run.suboptimality if is_solved else np.inf

    def minimum(self, cost: Floats) -> tuple[float, float]:
        """The least value of another linear objective, and its error. This changes no state."""
        run = self._best_run(self.data | {"c": cost})
        if "DualInfeasible" in run.result.status:
            return -np.inf, 0.0
        return (float(cost @ run.result.x), run.error) if run.error < np.inf else (0.0, np.inf)

    def _best_run(self, data: ConicData) -> _Run:
        """The most accurate of Clarabel's attempts."""
        runs = []
        for options in _CLARABEL_ATTEMPTS:
            run = self._run(data, options)
            if "Infeasible" in run.result.status:
                return run
            runs.append(run)
            if run.error <= _ACCEPTED_ERROR * abs(run.result.objective):
                break
        return min(runs, key=lambda run: run.error)

    def _run(self, data: ConicData, options: SolverOptions) -> _Run:
        """One solve. Its errors are the solver's gap and its residuals' first-order effects."""
        result = run_scs(data, options) if self._solver == "scs" else run_clarabel(data, options)
        with np.errstate(all="ignore"):
            gradient = data["c"] + (data["P"] @ result.x if "P" in data else 0.0)
            gap = abs(gradient @ result.x + data["b"] @ result.z)
            dual_residual = gradient + result.z @ data["A"]
            primal_residual = data["A"] @ result.x + result.s - data["b"]
            suboptimality = float(gap + np.abs(dual_residual) @ np.abs(result.x))
            error = suboptimality + float(np.abs(primal_residual) @ np.abs(result.z))
        if np.isnan(error):
            return _Run(result, np.inf, np.inf)
        return _Run(result, suboptimality, error)
