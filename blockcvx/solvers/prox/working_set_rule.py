"""Which blocks enter and leave the working set. Only speed depends on this rule.

A *violator* is a block outside the working set whose dual norm is above λ.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from blockcvx._utils.arrays import Floats, Indices

from . import costs
from ._compat import named_tuple_type
from .compiling import (
    INDICES,
    VECTOR,
    Float,
    FloatVector,
    Index,
    IndexVector,
    MaskVector,
    inlined,
    kernel,
    shared,
    tuple_type,
)
from .lapack import DECREASING, address, lasrt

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
MAX_CUT_TRIALS = 12  # to thin out the candidates before they are sorted

# What a choice adds to the working set.
NO_GROWTH = 0  # there was no violator
PARTIAL_GROWTH = 1  # more are likely to follow, so an accurate solve would be wasted
COMPLETE_GROWTH = 2  # probably all that the solution needs


class Choice(NamedTuple):
    """Room for the rule, with an entry for each block.

    Attributes:
        dual_norms: a bound or a guess, which the rule overwrites.
        ranked: scratch.
        staying: gets a mask over the working set.
        entering: gets the blocks to add.
    """

    dual_norms: FloatVector
    ranked: FloatVector
    staying: MaskVector
    entering: IndexVector

    @classmethod
    def empty(cls, n: int) -> "Choice":
        return cls(np.empty(n), np.empty(n), np.empty(n, bool), np.zeros(n, np.intp))


class Situation(NamedTuple):
    """What the rule weighs. Costs are in counted nanoseconds.

    Attributes:
        uses_newton: whether the Newton finish has been needed.
        cheap_blocks: a number of blocks whose Gram matrix costs little beside a full gradient.
    """

    lam: Float
    uses_newton: Index
    epoch_cost: Float
    cheap_blocks: Index


class Chosen(NamedTuple):
    """Whether any block leaves, how many enter, and signs that more will.

    Attributes:
        is_far: whether the worst violation is large.
        is_growing: whether many enter beside those that are not zero.
        is_separated: whether their dual norms are well above the others'.
        leaves_some: whether any block remains outside.
    """

    drops: bool
    n_entering: int
    is_far: bool
    is_growing: bool
    is_separated: bool
    leaves_some: bool


@inlined
def growth_of(chosen: Chosen, epoch_cost: float, round_cost: float) -> int:
    """`epoch_cost` is that of the new working set."""
    if not chosen.n_entering:
        return NO_GROWTH
    is_costly = costs.MIN_EXPECTED_EPOCHS * epoch_cost > round_cost
    is_changing = chosen.is_far or (is_costly and chosen.is_growing)
    if is_changing and chosen.leaves_some and (is_costly or not chosen.is_separated):
        return PARTIAL_GROWTH
    return COMPLETE_GROWTH


@inlined
def _count_above(values: Floats, cut: float) -> int:
    count = 0
    for i in range(len(values)):
        count += values[i] > cut
    return count


@inlined
def _rank(choice: Choice, cut: float, largest: float, wanted: int) -> int:
    """Sort the `wanted` largest dual norms above `cut` into `ranked`. Returns their number."""
    dual_norms, ranked = choice.dual_norms, choice.ranked
    count = _count_above(dual_norms, cut)
    for _ in range(MAX_CUT_TRIALS):
        if count <= 2 * wanted:
            break
        trial = (cut + largest) / 2
        above = _count_above(dual_norms, trial)
        if above < wanted:
            largest = trial
        else:
            cut, count = trial, above
    count = 0
    for value in dual_norms:
        if value > cut:
            ranked[count] = value
            count += 1
    lasrt(DECREASING, count, address(ranked, 0), address(choice.entering, 0))
    return min(count, wanted)


@inlined
def _count_entering(
    choice: Choice, situation: Situation, largest: float, n_nonzero: int
) -> tuple[int, bool]:
    """How many of the worst blocks enter, and whether they are well separated from the others."""
    lam, uses_newton, _, cheap_blocks = situation
    capacity = max(MIN_CAPACITY, cheap_blocks, n_nonzero // 2)
    cut = lam * (NEWTON_KEEPS_ABOVE if uses_newton else ENTER_ABOVE)
    n_ranked = _rank(choice, cut, largest, 2 * capacity)
    ranked = choice.ranked[:n_ranked]
    if len(choice.dual_norms) <= CAPACITY_SLACK * capacity:
        return n_ranked, False
    for count in range(0 if n_nonzero else n_ranked - 1, MIN_SEPARATED_BLOCKS - 1, -1):
        if ranked[count - 1] > SEPARATION * ranked[count]:
            return count, True
    count = n_ranked if n_ranked <= CAPACITY_SLACK * capacity else capacity
    if not uses_newton:
        count = min(count, int(ENTERING_PER_VIOLATOR * _count_above(ranked, lam)) + MIN_CAPACITY)
    return count, False


@shared
@kernel(
    named_tuple_type(Chosen, [types.boolean, types.intp, *[types.boolean] * 4])(
        tuple_type(Choice), tuple_type(Situation), INDICES, VECTOR, VECTOR
    )
)
def choose_blocks(
    choice: Choice, situation: Situation, blocks: Indices, block_norms: Floats, dropped_at: Floats
) -> Chosen:
    """Choose to drop zero `blocks` that are well below λ, and to add the worst violators."""
    dual_norms, ranked, staying, entering = choice
    lam = situation.lam
    drop_below = lam * (NEWTON_KEEPS_ABOVE if situation.uses_newton else DROP_BELOW)
    n_nonzero = n_leaving = 0
    for b in range(len(blocks)):
        i = blocks[b]
        # Leaving only once per λ rules out cycles.
        staying[b] = block_norms[b] > 0 or dual_norms[i] >= drop_below or dropped_at[i] == lam
        n_nonzero += block_norms[b] > 0
        n_leaving += not staying[b]
        dual_norms[i] = 0.0
    is_worth_it = situation.epoch_cost > costs.MIN_DROP_COST
    drops = is_worth_it and MIN_DROPPED_SHARE * len(blocks) < n_leaving < len(blocks)
    for b in range(len(blocks) if drops else 0):
        if not staying[b]:
            dropped_at[blocks[b]] = lam

    largest = 0.0
    for value in dual_norms:
        largest = max(largest, value)
    if not largest > lam:
        return Chosen(drops, 0, False, False, False, False)
    count, is_separated = _count_entering(choice, situation, largest, n_nonzero)
    least = ranked[count - 1]
    n_tied = count - _count_above(ranked[:count], least)
    filled = 0
    for i in range(len(dual_norms)):
        if dual_norms[i] > least or (dual_norms[i] == least and n_tied > 0):
            n_tied -= dual_norms[i] == least
            entering[filled] = i
            filled += 1
    is_growing = NONZERO_PER_ENTERING * count > n_nonzero
    leaves_some = _count_above(dual_norms, 0.0) > count
    is_far = largest > LARGE_VIOLATION * lam
    return Chosen(drops, count, is_far, is_growing, is_separated, leaves_some)
