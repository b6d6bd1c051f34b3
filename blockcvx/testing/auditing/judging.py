"""The verdict: a lower bound on the optimum proves a pass, and a better Θ proves a failure."""

from functools import cached_property

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx.core.problem import Problem
from blockcvx.solvers.backends import Settings, solve_sequence

from .measuring import Measurement

REFERENCE_TOLERANCE = 1e-12
CONVERGED = 1e-8  # a reference with a larger relative gap convicts nobody


class Trial:
    """One Θ against one problem. Nothing is solved until it is needed.

    `known` stands in for the solve.
    """

    def __init__(
        self,
        problem: Problem,
        lam: float,
        theta: Floats,
        tol: float,
        *,
        known: Floats | None = None,
    ) -> None:
        self.problem, self.lam, self.tol = problem, lam, tol
        self.answer = Measurement(problem, lam, theta).made_feasible()
        self.was_made_feasible = self.answer.theta is not theta
        self.passes_on_gap = bool(self.answer.meets(tol).all())
        self._known = known

    def solve(self, support: Mask | None = None, rough: bool = False) -> tuple[Floats, Floats]:
        """A solution, and for each block column a lower bound on the optimum."""
        answer, tol = self.answer, self.tol / 10
        settings = Settings.checked(
            self.problem, "auto", tol if rough else min(tol, REFERENCE_TOLERANCE)
        )
        # Where there are many solutions, starting from the answer finds one near it.
        usable = np.array([[a.objective <= a.null_objective for a in answer.duality_gaps]])
        kept = usable & (np.isfinite(self.problem.weights) if support is None else support)
        start = np.where(answer.entries_of(kept), answer.theta, 0.0)
        (outcomes,) = solve_sequence(
            self.problem, [self.lam], settings, support, start, polished=not rough
        )
        bounds = np.array([o.gap.objective - o.gap.value for o in outcomes])
        return self.problem.preprocessed.assemble([outcome.fit for outcome in outcomes]), bounds

    @cached_property
    def _solved(self) -> tuple[Measurement, Floats]:
        theta, bounds = self.solve() if self._known is None else (self._known, np.zeros(1))
        reference = Measurement(self.problem, self.lam, theta)
        return reference, _gaps(reference, bounds)

    @property
    def reference(self) -> Measurement:
        return self._solved[0]

    @property
    def reference_gaps(self) -> Floats:
        """The most by which each block column of the reference can be suboptimal."""
        return self._solved[1]

    @cached_property
    def converged(self) -> Mask:
        return self.reference_gaps <= self.reference.allowances(max(self.tol / 10, CONVERGED))

    @cached_property
    def excess(self) -> Floats:
        """The least by which each block column of the answer is suboptimal."""
        return np.maximum(self.answer.excess_over(self.reference), 0.0)

    @cached_property
    def optimal(self) -> bool | None:
        if self.passes_on_gap:
            return True
        answer, allowed = self.answer, self.answer.allowances(self.tol)
        if np.isinf(answer.objectives).any():
            return False
        if self._is_within_tolerance(self.excess + self.reference_gaps):
            return True
        return False if ((self.excess > allowed) & self.converged).any() else None

    def passes(self) -> bool:
        """Whether `optimal` is True, at the least cost: no proof of a failure is needed."""
        if self.passes_on_gap:
            return True
        answer = self.answer
        least_levels = answer.levels - answer.level_radii(answer.allowances(self.tol))
        if np.isinf(answer.objectives).any() or (least_levels > self.lam).any():
            return False
        return self._is_within_tolerance(_gaps(answer, self.solve(rough=True)[1]))

    def _is_within_tolerance(self, excess: Floats) -> bool:
        return bool((np.fmin(self.answer.gaps, excess) <= self.answer.allowances(self.tol)).all())


def _gaps(measured: Measurement, bounds: Floats) -> Floats:
    """The most by which a Θ can be suboptimal, given lower bounds on the optimum."""
    with np.errstate(invalid="ignore"):
        above_bounds = measured.objectives - bounds + measured.rounding
        return np.maximum(np.fmin(measured.gaps, above_bounds), 0.0)
