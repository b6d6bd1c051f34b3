"""A quadratic plus the penalty, on a few blocks: what descent and the Newton finish minimise."""

from abc import ABC, abstractmethod

import numpy as np

from blockcvx._utils.arrays import Floats, Indices
from blockcvx.core.partition import Axis
from blockcvx.penalties import Penalty

from . import kernels
from .compiling import compiled_prox
from .kernel_arguments import QUEUE_LENGTH, Blocks, Quadratic, Stopping, memory_size


class PenalisedQuadratic(ABC):
    """Minimise ⟨Θ, GΘ⟩/2 − ⟨correlation, Θ⟩ + Σ t_i‖Θ_i‖, starting from `theta`.

    Attributes:
        axis: the blocks of `theta`.
        lipschitz: an estimate of each block's Lipschitz constant.
        epoch_cost: in counted nanoseconds.
        round_cost: the same for what a round costs besides its epochs.
        is_shared, is_coupled: whether all responses have one G, and whether G links them.
    """

    axis: Axis
    theta: Floats
    correlation: Floats
    lipschitz: Floats
    epoch_cost: float
    round_cost: float
    is_shared = True
    is_coupled = False

    def __init__(self, penalty: Penalty) -> None:
        self.penalty = penalty
        self._prox = compiled_prox(penalty.scalar_prox)
        self._prox_parameters = penalty.prox_parameters

    @abstractmethod
    def gram_times(self, matrix: Floats) -> Floats:
        """G times a matrix that is shaped like Θ."""

    @abstractmethod
    def gram_of(self, places: Indices) -> Floats:
        """G on some rows of Θ, as `PatternSystem` takes it."""

    @abstractmethod
    def _quadratic_and_state(self) -> tuple[Quadratic, Floats]:
        """The quadratic in the kernel's cheapest form, and that form's state at `theta`."""

    @property
    def dense_columns(self) -> Floats | None:
        """Xᵀ, if G is XᵀX for a dense X that is at hand."""
        return None

    def negative_gradient(self, theta: Floats) -> Floats:
        return self.correlation - self.gram_times(theta)

    def prox(self, points: Floats, thresholds: Floats) -> Floats:
        """The prox of every block of `points`, each at its own threshold."""
        out = np.empty(points.shape)
        kernels.prox_blocks(
            self._prox,
            self._prox_parameters,
            self.axis.starts,
            thresholds,
            points.shape[1],
            points.ravel(),
            out.ravel(),
        )
        return out

    def descend(self, thresholds: Floats, stopping: Stopping) -> tuple[int, float]:
        """Improve `theta` by one call of `kernels.descend`, and return what that returns."""
        quadratic, state = self._quadratic_and_state()
        self.theta = theta = np.array(self.theta, order="C")
        starts, r = self.axis.starts, theta.shape[1]
        if self.is_coupled:
            theta, starts = theta.reshape(-1, 1), starts * r
        of_penalty, largest = (self._prox_parameters, self.penalty.ridge), self.axis.largest * r
        blocks = Blocks(starts, thresholds, self.lipschitz, *of_penalty, r, largest)
        memory = np.empty(memory_size(theta.size, state.size, largest))
        queue = np.empty(QUEUE_LENGTH, np.intp)
        state = np.ascontiguousarray(state)
        return kernels.descend(self._prox, quadratic, blocks, theta, state, memory, queue, stopping)
