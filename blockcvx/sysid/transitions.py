"""Samples in the order of time, and the past that each of them has."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blockcvx._utils.arrays import Floats, Indices

MAX_VARIABLES = 20_000  # times the lags; A and B are dense
Names = tuple[str, ...] | None


@dataclass(frozen=True, eq=False)
class Transitions:
    """Every run, one after another.

    Attributes:
        values: a row for each sample: its states, and then the inputs that act on the next one.
        precision: the relative rounding of each column.
        history: for each sample, how many of the rows before it lead up to it without a gap.
        n_states: how many columns of `values` are states.
        state_names, input_names: of the columns, or None.
    """

    values: Floats
    precision: Floats
    history: Indices
    n_states: int
    state_names: Names
    input_names: Names

    @property
    def n_inputs(self) -> int:
        return self.values.shape[1] - self.n_states

    @property
    def n_runs(self) -> int:
        """The number of unbroken stretches of at least two samples."""
        return int(np.count_nonzero(self.history == 1))

    def targets(self, lags: int) -> Indices:
        """The rows that have a past of this many steps."""
        return np.flatnonzero(self.history >= lags)

    def lagged(self, targets: Indices, lags: int, columns: Indices | slice = slice(None)) -> Floats:
        """These columns one step before each target, then two steps before, and so on."""
        values = self.values[:, columns]
        return np.hstack([values[targets - lag] for lag in range(1, lags + 1)])

    @cached_property
    def step_deviation(self) -> Floats:
        """The standard deviation of each state's change in one step."""
        steps = np.diff(self.values[:, : self.n_states], axis=0)
        return steps[self.history[1:] > 0].std(axis=0)
