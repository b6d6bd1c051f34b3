"""Calling the conic solvers, and measuring how far their answers can be trusted."""

import warnings
from typing import Any

import cvxpy as cp
import numpy as np

from ..validation import Floats

# Every option is passed every time, because a solver's options outlive a solve.
SOLVER_OPTIONS: dict[str, dict[str, Any]] = {
    "clarabel": {"tol_gap_abs": 1e-13, "tol_gap_rel": 1e-11, "tol_feas": 1e-11, "max_iter": 200},
    "scs": {"eps_abs": 1e-11, "eps_rel": 1e-11, "max_iters": 100_000},
}
_LAST_DIGITS = {"tol_gap_abs": 1e-15, "tol_gap_rel": 1e-13, "tol_feas": 1e-13}


class ConicProgram:
    """A CVXPY problem as: minimise xᵀPx/2 + cᵀx subject to Ax + s = b, with s in a cone."""

    def __init__(self, problem: Any, solver: str = "clarabel") -> None:
        self.problem, self._solver = problem, solver
        self.data, self._chain, self._inverse = problem.get_problem_data(
            solver.upper(),
            canon_backend=cp.SCIPY_CANON_BACKEND,
            solver_opts=dict(SOLVER_OPTIONS[solver]),
        )

    def _run(self, data: dict[str, Any], **options: Any) -> tuple[Any, Floats, float]:
        """The solver's result, its x, and an estimate from above of the error in the objective."""
        options = SOLVER_OPTIONS[self._solver] | options
        raw = self._chain.solve_via_data(self.problem, data, solver_opts=options)
        vectors = (raw["x"], raw["s"], raw["y"]) if isinstance(raw, dict) else (raw.x, raw.s, raw.z)
        (x, s, z), A, b = map(np.asarray, vectors), data["A"], data["b"]
        with np.errstate(all="ignore"):
            slope = data["c"] + (data["P"] @ x if "P" in data else 0.0)
            infeasibility = np.abs(slope + z @ A) @ np.abs(x) + np.abs(A @ x + s - b) @ np.abs(z)
            doubt = float(abs(slope @ x + b @ z) + infeasibility)
        return raw, x, doubt if doubt >= 0 else np.inf

    def _best_run(self, data: dict[str, Any]) -> tuple[Any, Floats, float]:
        """Clarabel's last digits, for answers that nothing polishes afterwards."""
        runs = []
        # Shorter steps keep it further inside the cones, where it stalls less often.
        for step in (0.99, 0.8, 0.5):
            raw, x, doubt = self._run(data, max_step_fraction=step, **_LAST_DIGITS)
            runs.append((raw, x, doubt))
            if "Infeasible" in str(raw.status):
                return runs[-1]
            if doubt <= 1e-10 * abs(raw.obj_val):
                break
        return min(runs, key=lambda run: run[2])

    def solve(self, patient: bool = True) -> float:
        """Give the problem's variables their values, if it can. Returns the objective's error."""
        run = self._best_run if patient and self._solver == "clarabel" else self._run
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            # Accuracy is judged by the duality gap, not by the solver's opinion of itself.
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            try:
                raw, _, doubt = run(self.data)
                self.problem.unpack_results(raw, self._chain, self._inverse)
            except cp.SolverError:
                return np.inf
        return doubt

    def minimum(self, cost: Floats) -> tuple[float, float]:
        """The least value of another linear objective, and its error. This changes no state."""
        raw, x, doubt = self._best_run(self.data | {"c": cost})
        if "DualInfeasible" in str(raw.status):
            return -np.inf, 0.0
        return (float(cost @ x), doubt) if doubt < np.inf else (0.0, np.inf)
