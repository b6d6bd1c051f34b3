"""One block column on its support, rotated into the span of the support's columns."""

from collections.abc import Callable

import numpy as np

from blockcvx._utils.arrays import Floats, Mask, remove_span
from blockcvx.core.block_column import BlockColumn
from blockcvx.core.compression import Rotation, basis_of
from blockcvx.errors import SizeLimitError

from .homotopy import ROUNDING

MAX_ENTRIES = 50_000_000  # samples times the predictors of one block column's support
N_SENTINELS = 8


def fits_in_memory(column: BlockColumn, support: Mask) -> bool:
    return len(column.Y) * int(column.axis.sizes[support].sum()) <= MAX_ENTRIES


def span_of(matrix: Floats, lengths: Floats) -> Floats:
    """An orthonormal basis of the columns, less what is rounding error beside their `lengths`."""
    return basis_of(matrix, ROUNDING / 2 * lengths)


class Restriction:
    """The residual of a Θ on `rows` is `leftover` + `basis`·(Y − XΘ), with this small X and Y."""

    def __init__(
        self, column: BlockColumn, support: Mask, lengths: Floats, spend: Callable[[float], None]
    ) -> None:
        if not fits_in_memory(column, support):
            raise SizeLimitError(
                f"the support's columns of X are past the limit of {MAX_ENTRIES:,} entries for "
                'following the path: use method="grid"'
            )
        self.column, self.all_lengths = column, lengths
        penalised = column.inverse_weights > 0
        self.blocks = np.flatnonzero(support & penalised)
        self.outside = np.flatnonzero(~support & penalised)
        self.rows = column.axis.members(self.blocks)
        self.lengths, d = lengths[self.rows], len(column.Y)
        spend(6.0 * d * len(self.rows) * min(d, len(self.rows)))
        columns = column.design.dense_columns(self.rows)
        columns = remove_span(column.basis, remove_span(column.basis, columns))
        rotation = Rotation(columns, column.target, rounding=ROUNDING / 2 * self.lengths)
        self.basis, self.leftover = rotation.basis, rotation.leftover
        self.X, self.Y = rotation.X, rotation.Y
        self.leftover_correlation = column.design.correlate(self.leftover)
        # For each response, the size of the terms that cancel in `column.target`.
        fit = column.complete(column.zero)
        self.sizes = np.linalg.norm(column.Y, axis=0)
        self.sizes += lengths[column.axis.members(fit.blocks)] @ np.abs(fit.values)
        self._sentinels = self._choose_sentinels()

    def _choose_sentinels(self) -> Floats:
        """Rows (a, k), each saying that some inactive ‖X_iᵀR‖_*/w_i is at least a − k·‖Y − XΘ‖.

        They come from ‖S‖_* ≥ ⟨V, S⟩/‖V‖, with V shaped after the correlation at λ = 0.
        """
        column, found = self.column, [(0.0, 0.0)]
        strengths = column.axis.per_block(
            lambda stack: np.linalg.norm(stack, axis=(1, 2)), self.leftover_correlation
        )
        order = np.argsort(-(strengths * column.inverse_weights)[self.outside])
        for block in self.outside[order[:N_SENTINELS]]:
            rows = column.axis.block(block)
            pull = self.leftover_correlation[rows]
            if not pull.any():
                continue
            unit = pull / np.abs(pull).max()
            shapes = np.stack([unit, np.sign(unit), np.trunc(unit)])
            shapes = np.concatenate([shapes, np.maximum(shapes, 0)])
            coupling = self.basis.T @ column.design.dense_columns(rows)
            for shape, norm in zip(shapes, column.penalty.value(shapes), strict=True):
                if 0 < norm < np.inf:
                    noise = 1e3 * ROUNDING * (self.all_lengths[rows] @ np.abs(shape) @ self.sizes)
                    share = column.inverse_weights[block] / norm
                    reach = float(np.linalg.norm(coupling @ shape))
                    found.append((share * (np.vdot(shape, pull) - noise), share * reach))
        return np.array(found)

    def failing_up_to(self, lam: float, misfit: float) -> float:
        """A λ′ ≤ λ at and below which the witness fails, given ‖Y − XΘ̃‖ at λ.

        That misfit can only shrink with λ, for any convex penalty.
        """
        level = (self._sentinels @ [1.0, -misfit]).max()
        return min(lam, 0.99 * float(level) / self.column.design.n_samples)
