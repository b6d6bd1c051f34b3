"""The terms of the failure probabilities (18) and (30), and their inverses."""

from dataclasses import dataclass
from math import exp, log
from typing import Self

from blockcvx._utils.validation import as_number, require_moderate
from blockcvx.core.partition import Partition
from blockcvx.errors import InputError

from .constants import DesignConstants

# An underflow to zero would promise certainty.
LEAST_PROBABILITY = 1e-300


@dataclass(frozen=True)
class Sizes:
    """What the theorems read from the grid and the support. `active_rows` holds each k_j."""

    n_block_rows: int
    n_block_columns: int
    p_max: int
    r_max: int
    active_rows: tuple[int, ...]

    @classmethod
    def of(cls, blocks: Partition, constants: DesignConstants) -> Self:
        n_block_rows, n_block_columns = blocks.shape
        return cls(
            n_block_rows=n_block_rows,
            n_block_columns=n_block_columns,
            p_max=blocks.row_axis.largest,
            r_max=blocks.col_axis.largest,
            active_rows=tuple(column.n_active_rows for column in constants.columns),
        )

    @property
    def block_entries(self) -> int:
        """r_max·p_max, the most entries that a block can have."""
        return self.p_max * self.r_max

    @property
    def L(self) -> float:
        """r_max·p_max + log p̄."""
        return self.block_entries + log(self.n_block_rows)

    @property
    def N(self) -> int:
        """k_max·r_max·p_max."""
        return max(self.active_rows) * self.block_entries

    @property
    def log_N(self) -> float:
        return log(self.N or 1)

    def tail(
        self, name: str, given: float | None, rate: float, share: float
    ) -> tuple[float, float]:
        """A constant c and its term 2r̄·e^(−(c − 1)·rate), which is `share` unless c is given."""
        count = 2 * self.n_block_columns
        if given is None:
            return 1 + (log(count) - log(share)) / rate, share
        c = as_number(name, given)
        require_moderate(name, c)
        if c <= 1:
            raise InputError(f"{name} is {c:g}: pass a number above 1")
        return c, max(count * exp(-(c - 1) * rate), LEAST_PROBABILITY)

    def error_tail(self, name: str, given: float | None, share: float) -> tuple[float, float]:
        """The same for the error bound. With no active block there is no error to bound."""
        return self.tail(name, given, 2 * self.log_N, share) if self.N else (1.0, 0.0)

    @property
    def wishart_tail(self) -> float:
        """Lemma 3's probability that a sample covariance deviates. It does not fall with d."""
        return 6 * sum(exp(-k / 2) for k in self.active_rows if k)

    @property
    def log_sign_patterns(self) -> float:
        """log(r̄·p̄·2^p_max), the count in the union bound of Lemma 2."""
        return log(self.n_block_columns * self.n_block_rows) + self.p_max * log(2)
