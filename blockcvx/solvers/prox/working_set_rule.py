"""Which blocks enter and leave the working set. Only speed depends on this rule.

A *violator* is a block outside the working set whose dual norm is above λ.
"""

from enum import Enum, auto

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Mask

from . import costs
from .gap_terms import Working

# Dual norms, as shares of λ. Letting in blocks that nearly violate saves rounds.
ENTER_ABOVE = 0.95
DROP_BELOW = 0.99
NEWTON_KEEPS_ABOVE = 0.7  # replaces both: zero blocks cost Newton little, and further rounds a lot
LARGE_VIOLATION = 1.15  # after which more violators are likely to appear

MIN_DROPPED_SHARE = 0.15  # of the working set; fewer are not worth copying its Gram matrix
MIN_CAPACITY = 10  # blocks that may enter in a round
CAPACITY_SLACK = 1.5  # a few more may enter, if that leaves no candidate out
ENTERING_PER_VIOLATOR = 1.3
NONZERO_PER_ENTERING = 3  # with fewer non-zero blocks than this, the support is still changing
# So many of the largest dual norms, this far above the next, look like a true support.
MIN_SEPARATED_BLOCKS = 5
SEPARATION = 1.2


class Growth(Enum):
    """What an update added to the working set."""

    NONE = auto()  # there was no violator
    PARTIAL = auto()  # more are likely to follow, so an accurate solve would be wasted
    COMPLETE = auto()  # probably all that the solution needs


def update_working_set(
    working: Working,
    lam: float,
    dual_norms: Floats,
    nonzero: Mask,
    dropped: Mask,
    uses_newton: bool,
) -> Growth:
    """Drop zero blocks that are well below λ, and add the worst violators.

    Args:
        dual_norms: for every block, a bound or a guess.
        nonzero: for each block of `working`.
        dropped: the blocks that have been dropped at this λ; updated in place.
        uses_newton: whether the Newton finish has been needed.
    """
    outside = dual_norms.copy()
    outside[working.blocks] = 0
    if working.epoch_cost > costs.MIN_DROP_COST:
        drop_below = lam * (NEWTON_KEEPS_ABOVE if uses_newton else DROP_BELOW)
        _drop(working, ~nonzero & (dual_norms[working.blocks] < drop_below), dropped)
    worst_violation = outside.max() / lam
    if not worst_violation > 1:
        return Growth.NONE

    n_nonzero = int(np.count_nonzero(nonzero))
    entering, is_separated = _entering(working, lam, outside, n_nonzero, uses_newton)
    working.add(entering)
    outside[entering] = 0

    is_costly = costs.MIN_EXPECTED_EPOCHS * working.epoch_cost > working.round_cost
    many_entered = NONZERO_PER_ENTERING * len(entering) > n_nonzero
    is_changing = worst_violation > LARGE_VIOLATION or (is_costly and many_entered)
    if is_changing and outside.any() and (is_costly or not is_separated):
        return Growth.PARTIAL
    return Growth.COMPLETE


def _drop(working: Working, inactive: Mask, dropped: Mask) -> None:
    leaving = inactive & ~dropped[working.blocks]  # leaving only once per λ rules out cycles
    if MIN_DROPPED_SHARE * len(leaving) < np.count_nonzero(leaving) < len(leaving):
        dropped[working.blocks[leaving]] = True
        working.keep(~leaving)


def _entering(
    working: Working, lam: float, dual_norms: Floats, n_nonzero: int, uses_newton: bool
) -> tuple[Indices, bool]:
    """The blocks to add, and whether their dual norms are well separated from the others'."""
    axis = working.column.axis
    n_blocks = len(axis)
    cheap_columns = costs.cheap_gram_columns(axis.length, working.theta.shape[1])
    capacity = max(MIN_CAPACITY, int(cheap_columns * n_blocks / axis.length), n_nonzero // 2)
    enter_above = lam * (NEWTON_KEEPS_ABOVE if uses_newton else ENTER_ABOVE)
    candidates = (dual_norms > enter_above).nonzero()[0]
    if n_blocks <= CAPACITY_SLACK * capacity:
        return candidates, False

    best = candidates[np.argsort(-dual_norms[candidates])[: 2 * capacity]]
    ranked = dual_norms[best]
    if not n_nonzero:
        cuts = (ranked[:-1] > SEPARATION * ranked[1:]).nonzero()[0]
        if len(cuts) and (count := cuts[-1] + 1) >= MIN_SEPARATED_BLOCKS:
            return np.sort(best[:count]), True
    count = len(best) if len(best) <= CAPACITY_SLACK * capacity else capacity
    if not uses_newton:
        n_violators = np.count_nonzero(ranked > lam)
        count = min(count, int(ENTERING_PER_VIOLATOR * n_violators) + MIN_CAPACITY)
    return np.sort(best[:count]), False
