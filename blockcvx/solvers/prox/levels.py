"""Upper bounds on the entry levels of one block column's blocks, kept current at little cost."""

import math

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.core.block_column import BlockColumn

from .passes import Passes
from .working_set import WorkingSet

MAX_ROUGH_SHARE = 0.06  # of λ, that the error of a single-precision pass may take


class Levels:
    """`ceiling[i]` ≥ ‖X_iᵀR‖_*/(n·w_i), with equality on the working set.

    A ceiling that is too high can only enlarge the gap, so no shortcut here can fake convergence.
    """

    def __init__(self, column: BlockColumn, passes: Passes, gains: Floats) -> None:
        self._column, self._passes = column, passes
        # How far a level can move per unit of change in R.
        self._rates = gains * column.inverse_weights / column.design.n_samples
        self._fastest = float(self._rates.max())
        self._anchor = column.target  # the residual of the last pass
        self._n_passes = 0
        self.ceiling = self.at_last_pass = self._rates

    def prepare(self, residual: Floats) -> Floats:
        """Begin a pass: the residual, scaled exactly to a norm between ½ and 1."""
        self._anchor, self._n_passes = residual, self._n_passes + 1
        self._length = math.sqrt(np.vdot(residual, residual))
        self._unit = math.ldexp(1.0, math.frexp(self._length)[1])
        return residual * (1 / self._unit)

    def tolerates_rough(self, lam: float) -> bool:
        error = self._fastest * self._passes.roundoff * self._length
        # The first pass only has to rank the blocks.
        return self._passes.can_be_rough and (self._n_passes == 1 or error < MAX_ROUGH_SHARE * lam)

    def read(self, correlation: Floats, rough: bool) -> None:
        """End the pass, with Xᵀ times what `prepare` returned."""
        levels = self._column.dual_norms(correlation) * self._unit
        if rough:
            levels += self._rates * (self._passes.roundoff * self._length)
        self.at_last_pass, self.ceiling = levels, levels.copy()

    def carry_over(self, residual: Floats, working: WorkingSet, lam: float) -> bool:
        """Whether R has moved so little since the last pass that no other block can violate."""
        shift = residual - self._anchor
        ceiling = self.at_last_pass + self._rates * np.sqrt(np.vdot(shift, shift))
        ceiling[working.blocks] = 0
        self.ceiling = ceiling
        return bool(ceiling.max() < lam)

    def settle(self, working: WorkingSet, correlation: Floats) -> None:
        """Put in the exact levels of the working set."""
        norms = working.axis.per_block(working.penalty.dual_norm, correlation)
        inverse_weights = self._column.inverse_weights[working.blocks]
        self.ceiling[working.blocks] = norms * inverse_weights / self._column.design.n_samples
