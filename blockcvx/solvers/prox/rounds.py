"""The prox solver's algorithm for one block column at one λ, as in docs/algorithm.md.

`run_rounds` is written once and runs in two ways: compiled along with `CompiledSteps`, and as
Python with `InterpretedSteps`. So it keeps to what numba can compile.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Mask
from blockcvx.core.duality_gap import GAP_FLOOR, DualityGap, gap_formula

from .compiling import Float, Index, inlined, subroutine, with_methods
from .descent import Goal
from .extrapolation import guess_dual_norms, step_lengths
from .screening import Bounds, screen
from .working_set_rule import NO_GROWTH, PARTIAL_GROWTH, Choice, Situation, choose_blocks, growth_of

MAX_STALLED_ROUNDS = 6  # in a row, with no block to add and a gap that does not halve
FIRST_GOAL_SHARE = 0.5  # of the gap that counts as converged
GOAL_TIGHTENING = 5
LOOSE_GOAL_SHARE = 0.1  # of the present gap
LEAST_OPTIMUM_SHARE = 0.3  # of the present objective, when the optimum is guessed
LEAST_PENALTY_SHARE = 1e-4  # of the objective, when a tolerance is a share of the penalty term

# Why `run_rounds` has returned.
SOLVED = 0
NEEDS_PASS = 1  # for `refresh_bounds` to take
NEEDS_INTERPRETER = 2

# What lasts from one call to the next. A record, as compiled code can change that in place.
STATE = np.dtype(
    [
        ("lam", float),  # the present λ, and the two before it
        ("last_lam", float),
        ("lam_before_last", float),
        ("goal_share", float),
        ("least_gap", float),
        ("step_ratio", float),  # for the Newton finish; zero until that has been needed
        ("iterations", np.intp),
        ("stalled_rounds", np.intp),
        ("is_solving", bool),  # whether `lam` is begun and not yet solved
        ("has_moved_on", bool),  # whether the extrapolation to `lam` is done
        ("has_bounds", bool),  # whether the bounds are good without a pass over X
    ],
    align=True,
)
State = Any

with_methods(DualityGap)
inlined(gap_formula)


class Request(NamedTuple):
    """What is asked of a block column, and what the rounds need to know of it.

    Attributes:
        tol, max_iter, is_of_penalty: as in `Settings`.
        is_linear: as in `step_lengths`.
        cheap_blocks: as in `Situation`.
        round_cost: the counted nanoseconds of a round besides its epochs.
    """

    tol: Float
    max_iter: Index
    is_of_penalty: Index
    is_linear: Index
    n_samples: Float
    cheap_blocks: Index
    round_cost: Float


class Steps(Protocol):
    """A working set, and the work that a round does on it."""

    def contents(self) -> tuple[Indices, float]:
        """Its blocks, and the counted nanoseconds of an epoch on them."""

    def is_outgrown(self) -> bool:
        """Whether the next round needs `InterpretedSteps`."""

    def take_pass(self, bounds: Bounds) -> bool:
        """Renew the bounds by a pass over X, unless that is to be shared. Returns whether so."""

    def measure(self, upper: Floats, lam: float) -> tuple[DualityGap, float, float, Floats]:
        """Put the working set's own dual norms into `upper`.

        Returns:
            The gap, the largest of `upper`, the penalty term times n, and the blocks' norms.
        """

    def has_room(self, staying: Mask, drops: bool, entering: Indices) -> bool: ...

    def move_on(self, length: float, lam: float) -> None:
        """`extrapolate` Θ."""

    def keep(self, staying: Mask) -> None: ...

    def add(self, entering: Indices) -> None: ...

    def minimise(self, lam: float, goal: Goal, state: State, max_iter: int) -> float:
        """Improve Θ, and count the iterations in `state`. Returns an estimate of n·gap."""

    def distance_moved(self) -> float:
        """Bring R up to date. Returns its distance from that of the last full gradient."""


@subroutine
def run_rounds(
    steps: Steps, request: Request, bounds: Bounds, choice: Choice, state: State, lam: float
) -> tuple[int, DualityGap]:
    """Begin or go on to solve at `lam`. Returns why it stopped, and the gap if that is SOLVED."""
    if not state["is_solving"]:
        _begin(state, lam)
    gap = DualityGap(np.inf, np.inf, 0.0, 0.0, 0.0, 0.0)
    while True:
        # 1. The full gradient, where screening was not enough.
        if not state["has_bounds"]:
            state["has_bounds"] = True
            if not steps.take_pass(bounds):
                return NEEDS_PASS, gap

        # 2. The duality gap.
        gap, largest, penalty, block_norms = steps.measure(bounds.upper, lam)
        size = 0.0
        if request.is_of_penalty:
            least = LEAST_PENALTY_SHARE * gap.objective
            size = penalty / request.n_samples + least
            # The gap alone would let the solution at the last λ pass for this one's.
            gap = _with_size(gap, size if largest <= (1 + request.tol) * lam else least)
        is_stalled = state["stalled_rounds"] >= MAX_STALLED_ROUNDS
        if gap.meets(request.tol) or state["iterations"] >= request.max_iter or is_stalled:
            break
        if steps.is_outgrown():
            return NEEDS_INTERPRETER, gap

        # 3. The working set, after a guess at the solution in the first round.
        is_first = not state["has_moved_on"]
        before, last = state["lam_before_last"], state["last_lam"]
        of_norms, of_theta = step_lengths(before, last, lam, request.is_linear > 0)
        guess_dual_norms(bounds, is_first, of_norms, choice.dual_norms)
        uses_newton = int(state["step_ratio"] > 0)
        blocks, epoch_cost = steps.contents()
        situation = Situation(lam, uses_newton, epoch_cost, request.cheap_blocks)
        chosen = choose_blocks(choice, situation, blocks, block_norms, bounds.dropped_at)
        staying, entering = choice.staying[: len(block_norms)], choice.entering[: chosen.n_entering]
        if not steps.has_room(staying, chosen.drops, entering):
            return NEEDS_INTERPRETER, gap
        if is_first:
            state["has_moved_on"] = True
            steps.move_on(of_theta, lam)
        if chosen.drops:
            steps.keep(staying)
        if chosen.n_entering:
            steps.add(entering)
        blocks, epoch_cost = steps.contents()
        growth = growth_of(chosen, epoch_cost, request.round_cost)
        if growth == NO_GROWTH:
            has_halved = gap.value <= state["least_gap"] / 2
            state["stalled_rounds"] = 0 if has_halved else state["stalled_rounds"] + 1
            state["least_gap"] = min(state["least_gap"], gap.value)

        # 4 and 5. Block coordinate descent and the Newton finish: on the problem itself, or on each
        # quadratic of proximal Newton.
        goal = _goal(request, gap, size, float(state["goal_share"]), growth)
        estimate = steps.minimise(lam, goal, state, request.max_iter)
        if estimate <= goal.strict and growth == NO_GROWTH:
            state["goal_share"] /= GOAL_TIGHTENING  # in case the gap disagrees with its estimate

        # 6. Screening.
        state["has_bounds"] = not screen(bounds, steps.distance_moved(), blocks, lam)

    if not state["has_moved_on"]:  # the solution has not changed, but is a new point of the path
        guess_dual_norms(bounds, True, 0.0, choice.dual_norms)
        steps.move_on(0.0, lam)
    state["is_solving"] = False
    return SOLVED, gap


@inlined
def _begin(state: State, lam: float) -> None:
    state["lam_before_last"], state["last_lam"], state["lam"] = state["last_lam"], state["lam"], lam
    state["goal_share"], state["least_gap"] = FIRST_GOAL_SHARE, np.inf
    state["iterations"] = state["stalled_rounds"] = 0
    state["is_solving"], state["has_moved_on"] = True, False


@inlined
def _with_size(gap: DualityGap, size: float) -> DualityGap:
    objective, value, null_objective, changeable, _, resolution = gap
    return DualityGap(objective, value, null_objective, changeable, size, resolution)


@inlined
def _goal(request: Request, gap: DualityGap, size: float, share: float, growth: int) -> Goal:
    """How far to solve on the working set: to `share` of the gap that will count as converged."""
    # At Θ = 0 only the gap tells how much of the objective can change.
    has_changed = gap.changeable > GAP_FLOOR * gap.null_objective
    at_optimum = DualityGap(
        objective=max(gap.objective - gap.value, LEAST_OPTIMUM_SHARE * gap.objective),
        value=0.0,
        null_objective=gap.null_objective,
        changeable=gap.changeable if has_changed else gap.value,
        size=size,
        resolution=gap.resolution,
    )
    strict = share * request.n_samples * at_optimum.allowance(request.tol)
    if growth == PARTIAL_GROWTH:
        return Goal(strict, max(strict, LOOSE_GOAL_SHARE * request.n_samples * gap.value))
    return Goal(strict, strict)
