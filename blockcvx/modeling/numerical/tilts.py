"""Claims that are tested by adding a small random linear term ⟨V, Θ⟩ to the objective.

A random V has a part along any direction in which the objective is flat. So one of V and −V moves
a solution in that direction, which an interior-point solver would otherwise hide.
"""

from collections.abc import Iterator

import numpy as np

from blockcvx._utils.arrays import Floats, Mask

from .minimum import Minimum, minimise
from .subproblem import Answer

# A tilt, in multiples of the error in a multiplier, that tests for a sharp minimum.
SHARP_TILT = 300
SHARP_DIRECTIONS = 3
LEAST_ERROR = 1e-11  # relative: later solves may be less accurate than the first
# One that tests whether a solution can move, and how many such moves make a block safely non-zero.
MOVING_TILT = 30
SAFE_MOVES = 100


def _tilts(answer: Answer, blocks: Mask, strength: float, count: int) -> Iterator[Floats]:
    """V and −V on these blocks, for `count` random V. They are the same on every call."""
    rng = np.random.default_rng(0)
    error = max(answer.error, LEAST_ERROR * answer.found.size)
    roots = answer.root_curvatures
    # The loss may ignore an entry, which leaves the penalty free to.
    roots = np.where(roots > 0, roots, roots.max() or 1.0)
    unit = strength * np.sqrt(2 * error) * roots * answer.subproblem.entries_of(blocks)
    for _ in range(count):
        tilt = unit * rng.choice([-1, 1], unit.shape) * rng.uniform(1, 2, unit.shape)
        yield tilt
        yield -tilt


def is_sharp_at_zero(restricted: Answer, whole: Minimum, inactive: Mask) -> bool:
    """Whether the objective rises linearly in every direction that leaves the support.

    That is the witness's success, where no dual norm can show it: the penalty may be flat along a
    ray, as total variation is, or it may be another term that holds the blocks at zero.
    """
    allowed_error = 100 * max(whole.answer.error, LEAST_ERROR * whole.answer.found.size)
    for tilt in _tilts(whole.answer, inactive, SHARP_TILT, SHARP_DIRECTIONS):
        tilted = restricted.subproblem.solve(whole.thresholds, tilt)
        errors = tilted.error + restricted.error
        if not tilted.is_solved or errors > allowed_error or tilted.improvement_on(restricted) > 0:
            return False
    return True


def always_nonzero(minimum: Minimum) -> Mask:
    """The blocks that are non-zero in every solution, as far as the solver can tell."""
    answer = minimum.answer
    subproblem = answer.subproblem
    used = subproblem.blocks.support_of(minimum.sparse.theta)
    if not used.any():
        return used
    move = 0.0
    for tilt in _tilts(answer, used, MOVING_TILT, count=1):
        tilted = subproblem.solve(np.where(minimum.screened, np.inf, minimum.thresholds), tilt)
        distance = np.linalg.norm(answer.sizes(tilted.theta - answer.theta))
        move = max(move, float(distance) if tilted.is_solved else np.inf)
    nonzero = used & (answer.sizes() > SAFE_MOVES * move)
    for block in np.flatnonzero(used & ~nonzero):
        thresholds = minimum.thresholds.copy()
        thresholds.flat[block] = np.inf
        without = minimise(subproblem, thresholds, first=used).answer
        is_worse = without.is_solved and answer.improvement_on(without) > 0
        nonzero.flat[block] = is_worse or without.is_infeasible
    return nonzero
