"""The arrays on which `CompiledSteps` work, and the way from them to a `WorkingSet`."""

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.core.block_column import BlockColumn, Fit
from blockcvx.core.duality_gap import DualityGap
from blockcvx.solvers.outcome import Outcome

from . import costs
from .columns import subset_of
from .compiled_steps import N_BLOCKS, N_ROWS, Data, Storage, run_compiled_rounds
from .compiling import compiled_prox
from .kernel_arguments import QUEUE_LENGTH, memory_size
from .rounds import Request, State
from .screening import Bounds
from .working_set import WorkingSet
from .working_set_rule import Choice


class LightWorkingSet:
    """A working set of up to `capacity` rows of Θ, which is empty at first."""

    def __init__(self, column: BlockColumn, capacity: int) -> None:
        X, axis = column.design.X, column.axis
        (d, r), p = column.target.shape, axis.length
        samples, factors = subset_of(column.design)
        self.column = column
        self._prox = compiled_prox(column.penalty.scalar_prox)
        self._X = X if X.flags.c_contiguous else X.T
        pass_cost = costs.full_gradient_cost(column)
        takes_passes = pass_cost < costs.MAX_OWN_PASS_COST and not len(samples)
        self._choice = Choice.empty(len(axis))
        numbers = np.arange(max(d, p))
        self._data = data = Data(
            is_transposed=int(self._X is not X),
            takes_passes=int(takes_passes),
            basis=np.empty((0, d)) if column.basis is None else column.basis.T.copy(),
            target=column.target.T.copy(),
            starts=axis.starts,
            members=numbers[:p] if axis.order is None else axis.order,
            numbers=numbers,
            samples=samples,
            factors=factors,
            weights=column.weights.copy(),
            order=float(column.penalty.vector_order),
            largest=axis.largest,
            n_samples=float(column.design.n_samples),
            null_objective=column.null_objective,
            round_cost=pass_cost + costs.COMPILED_ROUND_OVERHEAD,
        )
        for_descent = capacity * r + memory_size(capacity * r, capacity * r, axis.largest * r)
        for_pass = r * (axis.largest + p + d) * takes_passes
        indices, values = np.zeros((3, capacity + 1), np.intp), np.empty((4, capacity))
        theta, earlier, correlation = np.empty((3, capacity, r))
        self.storage = Storage(
            counts=np.zeros(4, np.intp),
            blocks=indices[0],
            starts=indices[1],
            rows=indices[2],
            queue=np.empty(QUEUE_LENGTH, np.intp),
            terms=np.empty(3),
            lipschitz=values[0],
            thresholds=values[1],
            block_norms=values[2],
            dual_norms=values[3],
            memory=np.empty(max(for_descent, for_pass)),
            theta=theta,
            earlier=earlier,
            correlation=correlation,
            columns=np.empty((capacity, d)),
            gram=np.empty((capacity, capacity)),
            residual=data.target.copy(),
            residual_at_full_gradient=np.empty((r, d)),
        )

    def expected_cost(self, iterations: int) -> float:
        """Of the next round, in counted nanoseconds."""
        return self._data.round_cost

    def run_rounds(
        self, request: Request, bounds: Bounds, states: State, lam: float
    ) -> tuple[int, DualityGap]:
        """`rounds.run_rounds`, whose state is the one entry of `states`."""
        arrays = self._X, self._data, self.storage
        return run_compiled_rounds(self._prox, *arrays, request, bounds, self._choice, states, lam)

    def outcome(self, gap: DualityGap, iterations: int) -> Outcome:
        nonzero = self.storage.block_norms[: self.storage.counts[N_BLOCKS]] > 0
        fit = self._whole().only(nonzero, self.column.axis)
        return Outcome(self.column.complete(fit), gap, iterations)

    def as_working_set(self) -> tuple[WorkingSet, Floats]:
        """The same blocks and Θ, and `Storage.earlier`."""
        whole = self._whole()
        working = WorkingSet(self.column, whole)
        working.lipschitz = self.storage.lipschitz[: len(whole.blocks)].copy()
        return working, self.storage.earlier[: len(whole.values)].copy()

    def _whole(self) -> Fit:
        counts = self.storage.counts
        return Fit(self.storage.blocks[: counts[N_BLOCKS]], self.storage.theta[: counts[N_ROWS]])
