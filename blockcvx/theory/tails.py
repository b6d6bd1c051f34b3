"""The terms of the failure probabilities (18) and (30), and their inverses."""

from dataclasses import dataclass
from math import exp, log
from typing import Any, Self

from blockcvx._utils.validation import as_number, require_moderate
from blockcvx.core.partition import Partition
from blockcvx.errors import InputError

from .constants import DesignConstants


@dataclass(frozen=True)
class Sizes:
    """What the theorems read from the grid and the support."""

    n_block_rows: int
    n_block_columns: int
    p_max: int
    r_max: int
    active_rows: tuple[int, ...]

    @classmethod
    def of(cls, blocks: Partition, constants: DesignConstants) -> Self:
        active_rows = tuple(column.n_active_rows for column in constants.columns)
        return cls(*blocks.shape, blocks.row_axis.largest, blocks.col_axis.largest, active_rows)

    @property
    def area(self) -> int:
        return self.p_max * self.r_max

    @property
    def L(self) -> float:
        return self.area + log(self.n_block_rows)

    @property
    def N(self) -> int:
        return max(self.active_rows) * self.area

    @property
    def log_N(self) -> float:
        return log(self.N or 1)

    def tail(self, name: str, given: Any, rate: float, share: float) -> tuple[float, float]:
        """A constant c and its term 2r̄·e^(−(c − 1)·rate), which is `share` unless c is given."""
        count = 2 * self.n_block_columns
        if given is None:
            return 1 + (log(count) - log(share)) / rate, share
        c = as_number(name, given)
        require_moderate(name, c)
        if c <= 1:
            raise InputError(f"{name} is {c:g}: pass a number above 1")
        # An underflow to zero would promise certainty.
        return c, max(count * exp(-(c - 1) * rate), 1e-300)

    def error_tail(self, name: str, given: Any, share: float) -> tuple[float, float]:
        """The same for the error bound. With no active block there is no error to bound."""
        return self.tail(name, given, 2 * self.log_N, share) if self.N else (1.0, 0.0)

    @property
    def wishart_tail(self) -> float:
        """Lemma 3's chance that a sample covariance strays. It does not fall with d."""
        return 6 * sum(exp(-k / 2) for k in self.active_rows if k)

    @property
    def log_sign_patterns(self) -> float:
        """log(r̄·p̄·2^p_max), the count in the union bound of Lemma 2."""
        return log(self.n_block_columns * self.n_block_rows) + self.p_max * log(2)
