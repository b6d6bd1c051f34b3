"""The blocks that the solver is working on, with their columns of X and their Gram matrix."""

from typing import Any

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Mask, remove_span
from blockcvx.core.block_column import BlockColumn, Fit
from blockcvx.errors import SizeLimitError

from . import kernels, loops
from .columns import DenseColumns, SparseColumns
from .compiling import compiled_prox

MAX_BLOCK_ROWS = 16_384  # a block's own Gram matrix is stored
_NO_INDICES, _NO_VALUES, _NO_MATRIX = np.empty(0, np.intp), np.empty(0), np.empty((0, 0))


class WorkingSet:
    """Minimise ½‖target − X_W Θ‖² + Σ t_i‖Θ_i‖ over a few blocks W, starting from `theta`."""

    def __init__(self, column: BlockColumn, start: Fit | None = None) -> None:
        self.column, self.penalty = column, column.penalty
        self._prox = compiled_prox(column.penalty.scalar_prox)
        self._parameters = column.penalty.prox_parameters
        kind = DenseColumns if isinstance(column.design.X, np.ndarray) else SparseColumns
        self.columns: DenseColumns | SparseColumns = kind(column.design.X, column.basis)
        self.blocks, self.theta = column.zero
        self.correlation = self.theta  # X_Wᵀ·target
        self.rows, self.curvatures = _NO_INDICES, _NO_VALUES
        self.axis = column.axis.select(self.blocks)
        self._gram: Floats | None = _NO_MATRIX  # may have room to spare
        self._block_grams = _NO_MATRIX  # each block's own Gram matrix, while `_gram` is None
        if start is not None and len((start := column.penalised_part(start)).blocks):
            self.add(start.blocks)
            self.theta[:] = start.values

    def add(self, blocks: Indices) -> None:
        rows, old = self.column.axis.members(blocks), len(self.rows)
        self.blocks = np.concatenate([self.blocks, blocks])
        self.rows = np.concatenate([self.rows, rows])
        self.axis = self.column.axis.select(self.blocks)
        if self.axis.largest > MAX_BLOCK_ROWS:
            raise SizeLimitError(
                f"a block of {self.axis.largest} rows is past the limit of {MAX_BLOCK_ROWS}"
            )
        self.columns.append(rows)
        correlation = self.columns.correlate(self.column.target, old)
        self.correlation = np.concatenate([self.correlation, correlation])
        self.theta = np.concatenate([self.theta, np.zeros(correlation.shape)])
        self._extend_gram(old)
        squares = self.columns.squares(old)
        if self.axis.largest > 1:
            squares = np.maximum.reduceat(squares, self.axis.starts[-len(blocks) - 1 : -1] - old)
        # A first guess; the kernel raises it when a step shows more curvature.
        self.curvatures = np.concatenate([self.curvatures, np.where(squares > 0, squares, 1.0)])

    def _extend_gram(self, old: int) -> None:
        size = len(self.rows)
        if self._gram is not None and size > self.columns.gram_limit:
            self._gram, old = None, 0
        elif self._gram is None and size < 0.8 * self.columns.gram_limit:
            self._gram, old = _NO_MATRIX, 0
        if self._gram is None:
            self._extend_block_grams(old)
        elif not old:
            self._gram = self.columns.gram(slice(0, size))
        else:
            if size > len(self._gram):
                roomy = np.empty((min(2 * size, self.columns.gram_limit),) * 2)
                roomy[:old, :old] = self._gram[:old, :old]
                self._gram = roomy
            new = slice(old, size)
            self._gram[new, :old] = self.columns.gram(new, slice(0, old))
            self._gram[:old, new] = self._gram[new, :old].T
            self._gram[new, new] = self.columns.gram(new)

    def _extend_block_grams(self, old: int) -> None:
        if self.axis.largest == 1:
            return
        grams = np.zeros((len(self.rows), self.axis.largest))
        kept = self._block_grams[:old, : self.axis.largest]
        grams[: len(kept), : kept.shape[1]] = kept
        self.columns.fill_block_grams(grams, self.axis.starts[self.axis.starts >= old])
        self._block_grams = grams

    def keep(self, wanted: Mask) -> None:
        """Drop the other blocks."""
        places = self.axis.members(wanted.nonzero()[0])
        self.blocks, self.curvatures = self.blocks[wanted], self.curvatures[wanted]
        self.rows, self.theta = self.rows[places], self.theta[places]
        self.correlation = self.correlation[places]
        self.axis = self.column.axis.select(self.blocks)
        self.columns.keep(places)
        if self._gram is not None:
            self._gram = self._gram.take(places, axis=0).take(places, axis=1)
        elif self.axis.largest > 1:
            self._block_grams = self._block_grams[places]

    def fit(self) -> Fit:
        return Fit(self.blocks, self.theta).only(self.axis.nonzero(self.theta), self.column.axis)

    def residual(self) -> Floats:
        return remove_span(self.column.basis, self.column.target - self.columns.times(self.theta))

    def gram_times(self, matrix: Floats) -> Floats:
        if self._gram is None:
            return self.columns.correlate(self.columns.times(matrix), 0)
        return self._gram[: len(matrix), : len(matrix)] @ matrix

    def gram_of(self, places: Indices) -> Floats:
        if self._gram is None:
            return self.columns.gram(places)
        return self._gram.take(places, axis=0).take(places, axis=1)

    def sweep_cost(self) -> float:
        """Roughly the nanoseconds of one sweep. Costs are counted, so that runs repeat exactly."""
        k, r = self.theta.shape
        length = k if self._gram is not None else self.columns.sweep_length
        return k * r * (0.08 * length + 8) + 60 * len(self.blocks)

    def shrink(self, points: Floats, thresholds: Floats) -> Floats:
        """The prox of every block."""
        out = np.empty(points.shape)
        kernels.shrink_blocks(
            *(self._prox, self._parameters, self.axis.starts, thresholds),
            *(points.shape[1], points.ravel(), out.ravel()),
        )
        return out

    def descend(
        self, thresholds: Floats, goal: float, rough_goal: float, cheap_sweeps: int, max_sweeps: int
    ) -> tuple[int, float]:
        """Improve `theta`; see `kernels.descend`."""
        (k, r), no_sparse = self.theta.shape, (_NO_INDICES, _NO_INDICES, _NO_VALUES, 0)
        layout: tuple[Any, ...]
        if self._gram is not None:
            start = (self.correlation - self.gram_times(self.theta)).T
            layout = (kernels.GRAM, self._gram, *no_sparse, self._gram)
        elif isinstance(self.columns, DenseColumns):
            start = self.residual().T
            layout = (kernels.DENSE, self.columns.rows, *no_sparse, self._block_grams)
        else:
            start, d = np.zeros((self.columns.extended_length, r)), len(self.column.target)
            start[:d] = self.residual()
            layout = (kernels.SPARSE, _NO_MATRIX, *self.columns.extended(), d, self._block_grams)
        iterate, memory = np.empty((1, k * r + start.size)), kernels.MEMORY
        theta, state = iterate[0, : k * r].reshape(k, r), iterate[0, k * r :].reshape(start.shape)
        theta[:], state[:] = self.theta, start
        workspace = (
            np.empty((memory + 1, iterate.size)),
            np.empty((memory + 2, k * r)),
            np.empty((kernels.BATCH + 5, self.axis.largest * r)),
            np.empty((3 * memory, memory + 1)),
            np.empty(max(memory, kernels.BATCH), np.intp),
        )
        result = kernels.descend(
            *(loops.dots, loops.subtract_rows),
            *(self._prox, self._parameters, *layout, self.axis.starts, thresholds, self.curvatures),
            *(self.correlation, state, iterate, *workspace),
            *(goal, rough_goal, cheap_sweeps, max_sweeps),
        )
        self.theta = theta
        return result
