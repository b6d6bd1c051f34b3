"""Which blocks enter and leave the working set. Only speed depends on these rules."""

import math

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Mask

from .working_set import WorkingSet

# Blocks above these shares of λ are held though they do not violate, which saves rounds.
NEAR, NEAR_IF_GENEROUS = 0.95, 0.7


class Chooser:
    def __init__(self, working: WorkingSet, lam: float, round_cost: float) -> None:
        self._working, self._lam, self._round_cost = working, lam, round_cost
        self._dropped = np.zeros(len(working.column.axis), dtype=bool)

    def update(self, levels: Floats, nonzero: Mask, generous: bool) -> bool | None:
        """Bring in the worst violators. None if there were none, else whether more may follow.

        Newton wants a `generous` set: zero blocks cost it little, and further rounds a lot.
        """
        working, outside = self._working, levels.copy()
        near = self._lam * (NEAR_IF_GENEROUS if generous else NEAR)
        outside[working.blocks] = 0
        if working.sweep_cost() > 1e4:
            self._drop(
                ~nonzero & (levels[working.blocks] < (near if generous else 0.99 * self._lam))
            )
        if not (excess := outside.max() / self._lam) > 1:
            return None
        n_active = int(np.count_nonzero(nonzero))
        entering, stand_out = self._entering(outside, near, n_active, generous)
        working.add(entering)
        outside[entering] = 0
        costly = 10 * working.sweep_cost() > self._round_cost
        unsettled = excess > 1.15 or (costly and 3 * len(entering) > n_active)
        return bool(unsettled and outside.any() and (costly or not stand_out))

    def _drop(self, idle: Mask) -> None:
        blocks = self._working.blocks
        idle &= ~self._dropped[blocks]  # leaving only once per λ rules out cycles
        if 0.15 * len(idle) < np.count_nonzero(idle) < len(idle):
            self._dropped[blocks[idle]] = True
            self._working.keep(~idle)

    def _entering(
        self, levels: Floats, near: float, n_active: int, generous: bool
    ) -> tuple[Indices, bool]:
        """The blocks to add, and whether they stand clear of the rest, as a true support does."""
        axis, r = self._working.column.axis, self._working.theta.shape[1]
        # The Gram matrix of this many columns costs a fraction of a pass over X.
        columns = max(0.3 * math.sqrt(axis.length * (r + 4)), 72)
        room = max(10, int(columns * len(axis) / axis.length), n_active // 2)
        candidates = (levels > near).nonzero()[0]
        if len(axis) <= 1.5 * room:
            return candidates, False
        best = candidates[np.argsort(-levels[candidates])[: 2 * room]]
        ranked = levels[best]
        if not n_active:
            drops = (ranked[:-1] > 1.2 * ranked[1:]).nonzero()[0]
            if len(drops) and drops[-1] >= 4:
                return np.sort(best[: drops[-1] + 1]), True
        count = len(best) if len(best) <= 1.5 * room else room
        if not generous:
            count = min(count, int(1.3 * np.count_nonzero(ranked > self._lam)) + 10)
        return np.sort(best[:count]), False
