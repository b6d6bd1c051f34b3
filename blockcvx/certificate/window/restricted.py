"""One block column on its support, rotated into the span of the support's columns."""

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx.core.block_column import BlockColumn
from blockcvx.core.compression import Rotation, basis_of
from blockcvx.errors import SizeLimitError

from .homotopy import ROUNDING
from .pattern import Spend

MAX_ENTRIES = 50_000_000  # samples times the predictors of one block column's support
N_BOUNDED_BLOCKS = 8  # the inactive blocks whose dual norms `fails_up_to` bounds from below


def fits_in_memory(column: BlockColumn, support: Mask) -> bool:
    return len(column.Y) * int(column.axis.sizes[support].sum()) <= MAX_ENTRIES


def numerical_basis(matrix: Floats, column_norms: Floats) -> Floats:
    """An orthonormal basis of the columns, less what is rounding error beside these norms."""
    return basis_of(matrix, ROUNDING / 2 * column_norms)


class RestrictedColumn:
    """The residual of a Θ on `rows` is a leftover + `basis`·(Y − XΘ), with this small X and Y.

    Attributes:
        blocks, rows: the penalised blocks of the support, and their rows.
        inactive: the penalised blocks outside it.
        column_norms: of the design's columns on `rows`, before any projection.
        leftover_correlation: Xᵀ·leftover, for every column of the design.
        Y_magnitudes: for each response, the size of the terms that cancel in `column.target`.
    """

    def __init__(self, column: BlockColumn, support: Mask, spend: Spend) -> None:
        if not fits_in_memory(column, support):
            raise SizeLimitError(
                f"the support's columns of X are past the limit of {MAX_ENTRIES:,} entries for "
                'following the path: use method="grid"'
            )
        design = column.design
        penalised = column.inverse_weights > 0
        self.column = column
        self.blocks = np.flatnonzero(support & penalised)
        self.inactive = np.flatnonzero(~support & penalised)
        self.rows = column.axis.members(self.blocks)
        self.column_norms = design.column_norms[self.rows]

        d = len(column.Y)
        spend(6.0 * d * len(self.rows) * min(d, len(self.rows)))
        X = column.project(design.dense_columns(self.rows))
        rotation = Rotation(X, column.target, rounding=ROUNDING / 2 * self.column_norms)
        self.basis = rotation.basis
        self.X = rotation.X
        self.Y = rotation.Y
        self.leftover_correlation = design.correlate(rotation.leftover)

        fit = column.complete(column.zero)
        self.Y_magnitudes = np.linalg.norm(column.Y, axis=0)
        self.Y_magnitudes += design.column_norms[column.axis.members(fit.blocks)] @ abs(fit.values)
        self._lower_bounds = self._dual_norm_lower_bounds()

    def fails_up_to(self, lam: float, residual_norm: float) -> float:
        """A λ′ ≤ λ at and below which the witness fails, given ‖Y − XΘ̃‖ at λ.

        That norm can only shrink with λ, for any convex penalty.
        """
        dual_norm = (self._lower_bounds @ [1.0, -residual_norm]).max()
        return min(lam, 0.99 * float(dual_norm) / self.column.design.n_samples)

    def _dual_norm_lower_bounds(self) -> Floats:
        """Rows (a, k), each saying that some inactive ‖X_iᵀR‖_*/w_i is at least a − k·‖Y − XΘ‖.

        They come from ‖S‖_* ≥ ⟨V, S⟩/‖V‖, with V shaped after the correlation at λ = 0.
        """
        column = self.column
        bounds = [(0.0, 0.0)]
        norms = column.axis.per_block(
            lambda stack: np.linalg.norm(stack, axis=(1, 2)), self.leftover_correlation
        )
        order = np.argsort(-(norms * column.inverse_weights)[self.inactive])
        for block in self.inactive[order[:N_BOUNDED_BLOCKS]]:
            rows = column.axis.block(block)
            correlation = self.leftover_correlation[rows]
            if not correlation.any():
                continue
            unit = correlation / np.abs(correlation).max()
            trials = np.stack([unit, np.sign(unit), np.trunc(unit)])
            trials = np.concatenate([trials, np.maximum(trials, 0)])
            rotated = self.basis.T @ column.design.dense_columns(rows)
            for V, norm in zip(trials, column.penalty.value(trials), strict=True):
                if 0 < norm < np.inf:
                    magnitude = column.design.column_norms[rows] @ np.abs(V) @ self.Y_magnitudes
                    inner_product = np.vdot(V, correlation) - 1e3 * ROUNDING * magnitude
                    slope = float(np.linalg.norm(rotated @ V))
                    scale = column.inverse_weights[block] / norm
                    bounds.append((scale * inner_product, scale * slope))
        return np.array(bounds)
