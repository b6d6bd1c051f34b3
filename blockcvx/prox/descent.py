"""The solver's strategy for one block column: which blocks to work on, how hard, and by what."""

import math
from threading import Event

import numpy as np

from ..duality import Assessment, penalty_term
from ..reductions import BlockColumn, Fit, Outcome
from ..validation import Floats, Indices
from .newton import Newton, newton_cost
from .threads import one_blas_thread
from .working_set import WorkingSet

NEARLY_VIOLATING = 0.93  # blocks above this share of λ join early, which saves rounds
LONGEST_CALL = 2e8  # counted nanoseconds in the kernel before Python may see Ctrl-C
TYPICAL_NEWTON_ITERATIONS = 15
MAX_IDLE_ROUNDS = 6


class Descent:
    """Alternates with full passes over X: `judge` reads one, and `improve` asks for the next."""

    def __init__(self, column: BlockColumn, cancelled: Event, start: Fit | None = None) -> None:
        self.column, self.working = column, WorkingSet(column, start)
        self.residual = column.target if start is None else self.working.residual()
        self._cancelled = cancelled
        self._levels: Floats | None = None
        self._newton_reach = 0.0  # positive once Newton has been needed
        X = column.design.X
        self._pass_cost = X.size * (0.2 + 0.04 * len(column.responses)) + 1e5

    def aim(self, lam: float, tol: float, max_iter: int) -> None:
        """Start on a new λ from the present iterate."""
        self.lam, self._tol, self._max_iter = lam, tol, max_iter
        self.iterations = self._idle_rounds = 0
        self._least_gap, self._caution = math.inf, 0.5

    @property
    def needs_pass(self) -> bool:
        return self._levels is None

    def observe(self, correlation: Floats) -> None:
        """Take in XᵀR for the present residual. None of this depends on λ."""
        working = self.working
        self._levels = self.column.entry_levels(correlation)
        self._highest_level = float(self._levels.max())
        self._squares = float(np.vdot(self.residual, self.residual))
        self._alignment = float(np.vdot(working.theta, correlation[working.rows]))
        thresholds = self.column.thresholds(1.0, working.blocks)
        self._unit_penalty = penalty_term(working.penalty, working.axis, working.theta, thresholds)

    def judge(self) -> bool:
        """Whether this λ is finished."""
        self.assessment: Assessment = self.column.assessment(
            self.lam,
            residual_squares=self._squares,
            penalty=self.lam * self._unit_penalty,
            alignment=self._alignment,
            highest_level=self._highest_level,
        )
        return (
            self.assessment.meets(self._tol)
            or self.iterations >= self._max_iter
            or self._idle_rounds >= MAX_IDLE_ROUNDS
        )

    def outcome(self) -> Outcome:
        return Outcome(self.column.complete(self.working.fit()), self.assessment, self.iterations)

    def improve(self) -> None:
        n, gap = self.column.design.n_samples, self.assessment.gap
        grew = self._update_working_set()
        if not grew:
            self._idle_rounds = self._idle_rounds + 1 if gap > 0.9 * self._least_gap else 0
            self._least_gap = min(self._least_gap, gap)
        objective = self.assessment.objective
        likely = self.assessment._replace(objective=max(objective - gap, 0.3 * objective))
        goal = self._caution * n * likely.allowance(self._tol)
        rough_goal = 0.02 * n * gap if grew else goal
        if len(self.working.blocks) and self._minimise(goal, rough_goal) <= goal and not grew:
            self._caution /= 5  # should the gap disagree with the forecast, aim lower next time
        self.residual, self._levels = self.working.residual(), None

    def _update_working_set(self) -> bool:
        """Bring in the worst violators, and say whether there were any."""
        working, levels = self.working, self._levels
        assert levels is not None
        outside = levels.copy()
        outside[working.blocks] = 0
        if not outside.max() > self.lam:
            return False
        nonzero = working.axis.nonzero(working.theta)
        wanted = nonzero | (levels[working.blocks] > NEARLY_VIOLATING * self.lam)
        if wanted.sum() < 0.8 * len(wanted):
            working.keep(wanted)
        working.add(self._entering(outside, int(nonzero.sum())))
        return True

    def _entering(self, levels: Floats, n_active: int) -> Indices:
        axis, r = self.column.axis, len(self.column.responses)
        # The Gram matrix of this many columns costs a fraction of a pass over X.
        affordable = 0.5 * math.sqrt(axis.length * (r + 4)) * len(axis) / axis.length
        room = max(10, int(affordable), n_active)
        candidates = (levels > NEARLY_VIOLATING * self.lam).nonzero()[0]
        if len(candidates) > room:
            candidates = np.sort(candidates[np.argpartition(levels[candidates], -room)[-room:]])
        return candidates

    def _sweep(self, thresholds: Floats, goal: float, rough_goal: float, cost: float) -> float:
        sweep_cost = self.working.sweep_cost()
        allowed = max(int(min(cost, LONGEST_CALL) / sweep_cost), 1)
        sweeps, forecast = self.working.descend(
            *(thresholds, goal, rough_goal, int(self._pass_cost / sweep_cost)),
            min(allowed, max(self._max_iter - self.iterations, 1)),
        )
        self.iterations += sweeps
        return forecast

    def _out_of_time(self) -> bool:
        return self.iterations >= self._max_iter or self._cancelled.is_set()

    def _minimise(self, goal: float, rough_goal: float) -> float:
        """Descend on the working set, and turn to Newton if that promises to be cheaper."""
        thresholds = self.column.thresholds(self.lam, self.working.blocks)
        enough = max(goal, rough_goal)
        budget = 30 * self.working.sweep_cost() + 3e5
        forecast = self._sweep(thresholds, goal, rough_goal, budget)
        spent = budget
        while forecast > enough and not self._out_of_time():
            newton_total = TYPICAL_NEWTON_ITERATIONS * newton_cost(self.working)
            budget = min(max(spent / 2, min(newton_total / 10, 2 * spent)), LONGEST_CALL)
            previous, forecast = forecast, self._sweep(thresholds, goal, rough_goal, budget)
            spent += budget
            if not forecast > enough:
                break
            rate = math.log(max(previous / forecast, 1.0)) / budget
            hopeless = math.log(forecast / max(enough, 1e-300)) > rate * newton_total
            if newton_total < math.inf and (
                spent > newton_total or (hopeless and 8 * spent > newton_total)
            ):
                return self._finish_with_newton(thresholds, enough, forecast)
            if spent > 1000 * self.working.sweep_cost() and rate == 0:
                break  # perhaps at the limit of rounding: let the gap say
        return forecast

    def _finish_with_newton(self, thresholds: Floats, goal: float, forecast: float) -> float:
        newton = Newton(self.working, thresholds, max(self._newton_reach / 100, 100.0))
        least, setbacks = forecast, 0
        with one_blas_thread():
            while forecast > goal and setbacks < 5 and not self._out_of_time():
                self.iterations += newton.step()
                forecast = self._sweep(thresholds, goal, goal, 2 * self.working.sweep_cost())
                least, setbacks = (forecast, 0) if forecast < least else (least, setbacks + 1)
        self._newton_reach = newton.reach
        return forecast
