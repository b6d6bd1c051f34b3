"""The evidence that a solver had the wrong members in its groups, or their weights out of step."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, Indices
from blockcvx._utils.text import plain
from blockcvx.core.partition import Axis, Partition
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError
from blockcvx.penalties import is_rigorous
from blockcvx.penalties.base import block_sum

from .causes import Cause, Diagnosis, is_beyond_chance
from .misfit import Misfit
from .optimality import OptimalityTest, passes

N_SUSPECTS = 3  # the most violated groups, around which a single slip is sought
FEW_GROUPS = 2
ROUNDING = 1e-9
NO_GROUP = -1
SAME_GROUP = 1e-3  # rows whose gradients are this nearly the same multiple of Θ share a group


class _Slip(NamedTuple):
    """The group of each member along one axis, a row of weights for each group, and the words."""

    owner: Indices
    weights: Floats
    words: str


def as_misindexed(test: OptimalityTest, misfit: Misfit) -> Diagnosis | None:
    """The diagnosis if Θ passes under the slip of indexing that fits it best."""
    fits = [
        (misfit.under(blocks, weights, test.lam).max(), blocks, weights, words)
        for blocks, weights, words in (
            *_grids(test.problem, misfit.as_given),
            *_inferred_grids(test, misfit),
        )
    ]
    if not fits:
        return None
    # Slips that differ only on zero blocks fit alike, and the first is the plainest.
    least = min(fit[0] for fit in fits) + ROUNDING * test.lam
    left, blocks, weights, words = next(fit for fit in fits if fit[0] <= 2 * least)
    if is_beyond_chance(left, misfit.as_given.max(), misfit.n_blocks):
        with suppress(InputError):  # the loss or the penalty forbids that grid
            other = test.problem.restated(blocks=blocks, weights=weights, copy_X=False)
            if passes(other, test.lam, test.answer.theta, test.tol):
                hint = f"Θ passes with {words}: check how the solver indexes its groups."
                return Diagnosis((hint,), Cause.MISINDEXED_GROUP, solved=(other, test.lam))
    return None


def _grids(problem: Problem, residuals: Floats) -> Iterator[tuple[Partition, Floats, str]]:
    """The blocks and the weights after each slip, in the rows of Θ and then in its columns."""
    rows, cols = problem.blocks.row_axis, problem.blocks.col_axis
    row_names, col_names = problem.block_names
    # Any other penalty may not be defined on blocks of new shapes.
    may_regroup = is_rigorous(problem.penalty)
    for axis, weights, words in _slips(rows, problem.weights, residuals, row_names, may_regroup):
        yield Partition(axis, cols), weights, words
    for axis, weights, words in _slips(
        cols, problem.weights.T, residuals.T, col_names, may_regroup
    ):
        yield Partition(rows, axis), weights.T, f"{words}, among the responses"


def _inferred_grids(
    test: OptimalityTest, misfit: Misfit
) -> Iterator[tuple[Partition, Floats, str]]:
    """Any permutation of the weights or the members, as far as the non-zero blocks show it."""
    problem = test.problem
    rows, cols = problem.blocks.row_axis, problem.blocks.col_axis
    if len(cols) > 1 or not test.lam or problem.penalty.ridge:
        return
    is_used = misfit.theta.any(axis=1)
    owners = [(rows.owner, "the weights permuted")]
    if problem.penalty.is_euclidean and rows.largest > 1:
        # Under this norm, the gradient on a non-zero group is one multiple of Θ.
        multiples = (misfit.gradient * misfit.theta).sum(axis=1) / (misfit.theta**2).sum(axis=1)
        ordered = np.sort(multiples[is_used])
        firsts = ordered[1:][np.diff(ordered) > SAME_GROUP * ordered[1:]]
        owner = np.where(is_used, firsts.searchsorted(multiples, "right"), len(firsts) + 1)
        if not Counter(np.bincount(owner[is_used]).tolist()) - Counter(rows.sizes.tolist()):
            owners.append((owner, "the members of the groups permuted"))
    given = problem.weights[:, 0]
    for owner, words in owners:
        blocks = Partition(Axis.of_owners(owner, None), cols)
        norms = misfit.norms(blocks)[:, 0]
        pulls = blocks.per_block(block_sum, misfit.gradient * misfit.theta)[:, 0]
        weights = np.full(len(norms), np.inf)
        for i in np.flatnonzero(norms):
            weights[i] = given[np.abs(given - pulls[i] / (test.lam * norms[i])).argmin()]
        is_permutation = not Counter(weights[norms > 0].tolist()) - Counter(given.tolist())
        by_row = weights[owner[is_used]], given[rows.owner[is_used]]
        n_pairs = len(set(zip(owner[is_used], rows.owner[is_used], strict=True)))
        n_groups = int(np.count_nonzero(norms))
        is_regrouped = n_pairs > min(n_groups, len(set(rows.owner[is_used])))
        is_changed = is_regrouped or not np.array_equal(*by_row)
        # Among many weights, one or two would fit by chance.
        if is_permutation and is_changed and n_groups > FEW_GROUPS:
            yield blocks, weights[:, None], f"{words}, and its zero blocks held at zero"


def _slips(
    axis: Axis, weights: Floats, residuals: Floats, names: tuple[str, ...], may_regroup: bool
) -> Iterator[tuple[Axis, Floats, str]]:
    if len(axis) == 1:
        return
    for order, words in _weight_orders(axis):
        if not np.array_equal(weights[order], weights):
            yield axis, weights[order], words
    if not may_regroup or axis.largest == 1:
        return
    suspects = np.argsort(-residuals.max(axis=1))[:N_SUSPECTS].tolist()
    pairs = sorted({i for k in suspects for i in (k - 1, k) if 0 <= i < len(axis) - 1})
    for owner, new_weights, words in (
        *_of_all_groups(axis, weights),
        *(slip for i in pairs for slip in _of_neighbours(axis, weights, i, names)),
    ):
        if not np.array_equal(owner, axis.owner):
            groups, renumbered = np.unique(owner, return_inverse=True)
            yield Axis.of_owners(renumbered, None), new_weights[groups], words


def _weight_orders(axis: Axis) -> Iterator[tuple[Indices, str]]:
    """For each group, the one whose weight it got."""
    own = np.arange(len(axis))
    for step, which in ((1, "next"), (-1, "previous")):
        for order in (np.roll(own, -step), (own + step).clip(0, own[-1])):
            yield order, f"each group given the weight of the {which} one"
    yield own[::-1], "the weights in reverse order"
    with suppress(TypeError):  # labels of several types have no order
        ranks = np.fromiter(axis.labels or own, dtype=object).argsort().argsort()
        yield ranks, "the weights taken in the sorted order of the groups' labels"


def _of_all_groups(axis: Axis, weights: Floats) -> Iterator[_Slip]:
    owner = axis.owner
    own = np.arange(len(axis))
    for step, way in ((1, "later"), (-1, "earlier")):
        words = f"every group starting one place {way}"
        shifted = np.roll(owner, step)
        is_end = np.arange(axis.length) == (0 if step == 1 else axis.length - 1)
        yield _Slip(np.where(is_end, owner, shifted), weights, words)
        yield _Slip(shifted, weights, words)
        yield from _with_left_out(np.where(is_end, NO_GROUP, shifted), weights, words)
    members = axis.members(own)
    for places, which in ((axis.starts[1:] - 1, "last"), (axis.starts[:-1], "first")):
        shortened = owner.copy()
        shortened[members[places]] = NO_GROUP
        yield from _with_left_out(shortened, weights, f"every group short of its {which} member")
    yield _Slip(np.sort(owner), weights, "the groups' sizes taken as runs of consecutive members")
    yield _Slip(owner[::-1], weights, "the members' groups in reverse order")
    yield _Slip(own.repeat(axis.sizes[::-1]), weights, "the groups' sizes in reverse order")
    if axis.is_even:
        words = "the members dealt to the groups in turn, as by a reshape in the wrong order"
        yield _Slip(np.tile(own, axis.largest), weights, words)


def _with_left_out(owner: Indices, weights: Floats, words: str) -> Iterator[_Slip]:
    """Members in no group are either never shrunk or never updated."""
    for weight, fate in ((0.0, "unpenalised"), (np.inf, "held at zero")):
        last = np.full((1, weights.shape[1]), weight)  # the row that NO_GROUP indexes
        yield _Slip(owner, np.vstack([weights, last]), f"{words}, and what is left out {fate}")


def _of_neighbours(axis: Axis, weights: Floats, i: int, names: tuple[str, ...]) -> Iterator[_Slip]:
    """The slips between the groups i and i + 1."""
    both = f"the groups {plain(names[i])} and {plain(names[i + 1])}"
    merged = np.where(axis.owner == i + 1, i, axis.owner)
    for weight in (weights[i], weights[i + 1], np.hypot(weights[i], weights[i + 1])):
        yield _Slip(merged, np.vstack([weights[:i], weight, weights[i + 1 :]]), f"{both} merged")
    for member, group in ((axis.block(i + 1)[0], i), (axis.block(i)[-1], i + 1)):
        moved = axis.owner.copy()
        moved[member] = group
        yield _Slip(moved, weights, f"the boundary between {both} off by one")
