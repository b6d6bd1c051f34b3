"""The solver's strategy for one block column: which blocks to work on, how hard, and by what."""

import math
from threading import Event

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx._utils.threads import one_blas_thread
from blockcvx.core.block_column import BlockColumn, Fit
from blockcvx.core.duality_gap import DualityGap, gap_from_terms
from blockcvx.solvers.outcome import Outcome

from .choosing import Chooser
from .levels import Levels
from .newton import Newton, newton_cost
from .polish import polish
from .trend import Trend
from .working_set import WorkingSet

LONGEST_CALL = 2e8  # counted nanoseconds in the kernel before Python may see Ctrl-C
ROUND_OVERHEAD = 1e5  # counted nanoseconds that the interpreter adds to a pass
TYPICAL_NEWTON_ITERATIONS = 16
MAX_IDLE_ROUNDS = 6


class Descent:
    """Alternates with full passes over X: `judge` reads one, and `improve` asks for the next."""

    def __init__(
        self, column: BlockColumn, levels: Levels, cancelled: Event, start: Fit | None = None
    ) -> None:
        self.column, self.levels, self.working = column, levels, WorkingSet(column, start)
        self.residual = column.target if start is None else self.working.residual()
        self.needs_pass, self._measured = True, False
        self._cancelled, self._trend, self.lam = cancelled, Trend(), 0.0
        self._newton_reach = 0.0  # positive once Newton has been needed
        self._pass_cost = column.design.X.size * (0.1 + 0.025 * len(column.responses))
        self._round_cost = self._pass_cost + ROUND_OVERHEAD

    def aim(self, lam: float, tol: float, max_iter: int) -> None:
        """Start on a new λ from the present iterate."""
        if self._measured:
            self._trend.record(self.lam, self.working, self.levels.at_last_pass)
        self.lam, self._tol, self._max_iter = lam, tol, max_iter
        self.iterations = self._idle_rounds = 0
        self._chooser = Chooser(self.working, lam, self._round_cost)
        self._least_gap, self._caution = math.inf, 0.5

    def _measure(self) -> None:
        """The parts of the gap that do not depend on λ."""
        working, residual = self.working, self.residual
        self._squares = float(np.vdot(residual, residual))
        self._alignment = self._unit_penalty = 0.0
        self._norms = working.curvatures
        if len(working.blocks):
            correlation = working.columns.correlate(residual, 0)
            self.levels.settle(working, correlation)
            self._alignment = float(np.vdot(working.theta, correlation))
            self._norms = working.axis.per_block(working.penalty.value, working.theta)
            self._unit_penalty = float(self._norms @ self.column.thresholds(1.0, working.blocks))
        self._highest_level, self._measured = float(self.levels.ceiling.max()), True

    def judge(self) -> bool:
        """Whether this λ is finished."""
        if not self._measured:
            self._measure()
        self.gap: DualityGap = gap_from_terms(
            self.column,
            self.lam,
            loss=0.5 * self._squares,
            penalty=self.lam * self._unit_penalty,
            inner_product=self._alignment,
            largest_dual_norm=self._highest_level,
        )
        return (
            self.gap.meets(self._tol)
            or self.iterations >= self._max_iter
            or self._idle_rounds >= MAX_IDLE_ROUNDS
        )

    def polish(self) -> None:
        """Go on to rounding error, by sweeps if that is cheaper than a Newton step."""
        working = self.working
        if len(working.blocks) and self.iterations and not self._newton_reach:
            thresholds = self.column.thresholds(self.lam, working.blocks)
            # The last eight digits take about as many sweeps as the first eight did.
            goal = 1e-15 * self.lam * self._unit_penalty
            forecast = self.iterations * working.sweep_cost()
            if forecast < newton_cost(working):
                self._sweep(thresholds, goal, goal, 2 * forecast)
        polish(working, self.lam)

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that `improve` spends outside the interpreter."""
        return self._pass_cost + max(self.iterations, 10) * self.working.sweep_cost()

    def outcome(self) -> Outcome:
        return Outcome(self.column.complete(self.working.fit()), self.gap, self.iterations)

    def improve(self) -> None:
        n, (objective, gap, *_) = self.column.design.n_samples, self.gap
        likely_levels = None if self.iterations else self._trend.advance(self.lam, self.working)
        levels = self.levels.ceiling if likely_levels is None else likely_levels
        expects_more = self._chooser.update(levels, self._norms > 0, self._newton_reach > 0)
        if expects_more is None:
            self._idle_rounds = self._idle_rounds + 1 if gap > 0.5 * self._least_gap else 0
            self._least_gap = min(self._least_gap, gap)
        likely = self.gap._replace(
            objective=max(objective - gap, 0.3 * objective),
            changeable=self.gap.changeable or gap,  # at Θ = 0 only the gap tells its size
        )
        goal = self._caution * n * likely.allowance(self._tol)
        rough_goal = 0.1 * n * gap if expects_more else goal
        if self._minimise(goal, rough_goal) <= goal and expects_more is None:
            self._caution /= 5  # should the gap disagree with the forecast, aim lower next time
        self.residual, self._measured = self.working.residual(), False
        self.needs_pass = not self.levels.carry_over(self.residual, self.working, self.lam)

    def _sweep(self, thresholds: Floats, goal: float, rough_goal: float, cost: float) -> float:
        sweep_cost = self.working.sweep_cost()
        allowed = max(int(min(cost, LONGEST_CALL) / sweep_cost), 1)
        sweeps, forecast = self.working.descend(
            *(thresholds, goal, rough_goal, int(self._round_cost / sweep_cost)),
            min(allowed, max(self._max_iter - self.iterations, 1)),
        )
        self.iterations += sweeps
        return forecast

    def _out_of_time(self) -> bool:
        return self.iterations >= self._max_iter or self._cancelled.is_set()

    def _minimise(self, goal: float, rough_goal: float) -> float:
        """Descend on the working set, and turn to Newton if that promises to be cheaper."""
        if not len(self.working.blocks):
            self.iterations += 1
            return 0.0
        thresholds = self.column.thresholds(self.lam, self.working.blocks)
        enough, sweep_cost = max(goal, rough_goal), self.working.sweep_cost()
        spent = (15 if self._newton_reach else 40) * sweep_cost + 3e5
        forecast = self._sweep(thresholds, goal, rough_goal, spent)
        while forecast > enough and not self._out_of_time():
            newton_total = TYPICAL_NEWTON_ITERATIONS * newton_cost(self.working)
            budget = min(max(spent / 2, min(newton_total / 10, 2 * spent)), LONGEST_CALL)
            previous, forecast = forecast, self._sweep(thresholds, goal, rough_goal, budget)
            spent += budget
            if not forecast > enough:
                break
            rate = math.log(max(previous / forecast, 1.0)) / budget
            slower = math.log(forecast / max(enough, 1e-300)) > rate * newton_total
            if spent > newton_total or (slower and 8 * spent > newton_total):
                return self._finish_with_newton(thresholds, enough, forecast)
            if spent > 1000 * sweep_cost and rate == 0:
                break  # perhaps at the limit of rounding: let the gap say
        return forecast

    def _finish_with_newton(self, thresholds: Floats, goal: float, forecast: float) -> float:
        newton = Newton(self.working, thresholds, max(self._newton_reach / 100, 100.0))
        least, setbacks = forecast, 0
        with one_blas_thread():
            while forecast > goal and setbacks < 6 and not self._out_of_time():
                self.iterations += newton.step(self._cancelled)
                forecast = self._sweep(thresholds, goal, goal, 2 * self.working.sweep_cost())
                least, setbacks = (forecast, 0) if forecast < 0.9 * least else (least, setbacks + 1)
        self._newton_reach = newton.reach
        return forecast
