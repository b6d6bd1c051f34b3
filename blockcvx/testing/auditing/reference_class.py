"""The penalty of a multinomial model in which one class has no coefficients."""

from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.penalties import Penalty
from blockcvx.penalties.base import Prox, Shape, scalar_loop

if TYPE_CHECKING:
    from cvxpy import Expression


@cache
def _without_column(prox: Prox) -> Prox:
    @scalar_loop
    def prox_without_column(
        block: Floats, size: int, n_cols: int, t: float, parameters: Floats
    ) -> None:
        for e in range(int(parameters[0]), size, n_cols):
            block[e] = 0.0
        prox(block, size, n_cols, t, parameters[1:])

    return prox_without_column


@dataclass(frozen=True)
class ReferenceClass(Penalty):
    """An entrywise penalty with a prox, and infinity unless the column `reference` is zero.

    It does not count as one that `constrains`: an unpenalised row meets the rule by a shift.
    """

    base: Penalty
    reference: int
    name = "reference-class"

    def __post_init__(self) -> None:
        base = self.base
        vars(self).update(ridge=base.ridge, is_norm=base.is_norm, is_homogeneous=base.is_norm)

    def _kept(self, matrices: Floats) -> Floats:
        return np.where(np.arange(matrices.shape[-1]) == self.reference, 0.0, matrices)

    def value(self, stack: Floats) -> Floats:
        return np.where(stack[:, :, self.reference].any(axis=1), np.inf, self.base.value(stack))

    def dual_norm(self, stack: Floats) -> Floats:
        return self.base.dual_norm(self._kept(stack))

    def gain(self, column_norms: Floats, n_cols: int) -> Floats:
        return self.base.gain(column_norms, n_cols)

    def cvxpy_form(self, cp: ModuleType, flat: "Expression", shape: Shape) -> "Expression":
        is_zero = cp.transforms.indicator([flat[:, self.reference :: shape[1]] == 0])
        return self.base.cvxpy_form(cp, flat, shape) + is_zero

    @property
    def scalar_prox(self) -> Prox:
        return _without_column(self.base.scalar_prox)

    @property
    def prox_parameters(self) -> Floats:
        return np.append(self.reference, self.base.prox_parameters)
