"""The `Steps` of a round for any problem, in Python."""

import math
from threading import Event

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Mask
from blockcvx.core.duality_gap import DualityGap
from blockcvx.solvers.outcome import Outcome

from .descent import Budget, Goal, coordinate_descent
from .extrapolation import extrapolate
from .gap_terms import GapTerms, Working, gap_terms
from .newton import minimise_quadratic
from .polish import polish, polish_by_descent
from .proximal_newton import polish_generalised, proximal_newton
from .rounds import Request, State, run_rounds
from .screening import Bounds, Screening
from .working_set import WorkingSet
from .working_set_rule import Choice


class InterpretedSteps:
    """See `Steps`. `earlier` is Θ on the working set a step back along the path."""

    def __init__(
        self,
        working: Working,
        screening: Screening,
        cancelled: Event,
        earlier: Floats | None = None,
    ) -> None:
        self.working = working
        self._screening = screening
        self._cancelled = cancelled
        self._earlier = np.zeros(working.theta.shape) if earlier is None else earlier
        self._terms: GapTerms | None = None  # of the present Θ; they serve the next λ too
        self._lam = 0.0  # of those terms

    def run_rounds(
        self, request: Request, bounds: Bounds, states: State, lam: float
    ) -> tuple[int, DualityGap]:
        """`rounds.run_rounds`, whose state is the one entry of `states`."""
        return run_rounds(self, request, bounds, Choice.empty(len(bounds.upper)), states[0], lam)

    def expected_cost(self, iterations: int) -> float:
        """Of the next round, in counted nanoseconds."""
        return self.working.expected_cost(iterations)

    def contents(self) -> tuple[Indices, float]:
        return self.working.blocks, self.working.epoch_cost

    def is_outgrown(self) -> bool:
        return False

    def take_pass(self, bounds: Bounds) -> bool:
        return False

    def measure(self, upper: Floats, lam: float) -> tuple[DualityGap, float, float, Floats]:
        working = self.working
        if self._terms is None or (working.column.penalty.ridge and lam != self._lam):
            self._terms = gap_terms(working, self._screening.residual, lam)
        terms, self._lam = self._terms, lam
        upper[working.blocks] = terms.dual_norms
        largest = float(upper.max())
        gap = terms.gap(working.column, lam, largest)
        return gap, largest, lam * terms.unit_penalty, terms.block_norms

    def has_room(self, staying: Mask, drops: bool, entering: Indices) -> bool:
        return True

    def move_on(self, length: float, lam: float) -> None:
        theta = np.array(self.working.theta, order="C")
        extrapolate(theta.ravel(), self._earlier.ravel(), length, theta.ravel())
        if length:
            self.working.start_from(theta, lam)

    def keep(self, staying: Mask) -> None:
        self._earlier = self._earlier[self.working.axis.expand(staying)]
        self.working.keep(staying)

    def add(self, entering: Indices) -> None:
        self.working.add(entering)
        earlier, self._earlier = self._earlier, np.zeros(self.working.theta.shape)
        self._earlier[: len(earlier)] = earlier

    def minimise(self, lam: float, goal: Goal, state: State, max_iter: int) -> float:
        working, ratio = self.working, float(state["step_ratio"])
        budget = Budget(max_iter, self._cancelled, int(state["iterations"]))
        if isinstance(working, WorkingSet):
            thresholds = working.column.thresholds(lam, working.blocks)
            if goal.loose > goal.strict and not ratio:  # more blocks will come before Newton pays
                estimate, _ = coordinate_descent(working, thresholds, goal, budget, False)
            else:
                estimate, ratio = minimise_quadratic(working, thresholds, goal, budget, ratio)
            self._terms = None
        else:
            estimate, ratio, self._terms = proximal_newton(working, lam, goal, budget, ratio)
        state["iterations"], state["step_ratio"] = budget.iterations, ratio
        return estimate

    def distance_moved(self) -> float:
        self._screening.residual = residual = self.working.residual()
        shift = residual - self._screening.residual_at_full_gradient
        return math.sqrt(np.vdot(shift, shift))

    def polish(self, lam: float, state: State, max_iter: int) -> None:
        """Go on from a solution to rounding error. The next gap is still that of the solution."""
        working = self.working
        if not isinstance(working, WorkingSet):
            polish_generalised(working, lam)
            return
        budget = Budget(max_iter, self._cancelled, int(state["iterations"]))
        if budget.iterations and not state["step_ratio"] and self._terms is not None:
            polish_by_descent(working, lam, self._terms.unit_penalty, budget)
        polish(working, working.column.thresholds(lam, working.blocks))
        state["iterations"] = budget.iterations

    def outcome(self, gap: DualityGap, iterations: int) -> Outcome:
        return self.working.outcome(gap, iterations)
