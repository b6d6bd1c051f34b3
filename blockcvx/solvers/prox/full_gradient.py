"""The negative gradient XᵀR on all of X, in single precision where a bound on its error allows."""

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.core.block_column import PenalisedColumn
from blockcvx.core.generalised.design import TaskDesign
from blockcvx.core.preprocessing import BaseDesign

from .costs import MAX_SECOND_COPY_ENTRIES, MIN_SINGLE_ENTRIES

SINGLE_ROUNDOFF = 2.0**-24
# A sum of d products is off by (d + 4) roundoffs to first order. The margin covers the higher
# orders while that stays below the limit.
ROUNDOFF_MARGIN = 1.1
MAX_ROUNDOFF = 2e-3
SMALLEST_NORM = 1e-12  # counting smaller columns as this large covers underflow
# The largest column must lie far above that, and far below overflow.
LARGEST_NORM_RANGE = (1e6 * SMALLEST_NORM, 1 / SMALLEST_NORM)


class FullGradient:
    """Passes over the X of one design, for all the block columns that have it.

    Attributes:
        single: X in single precision, or None if that is unsafe or not worthwhile.
        roundoff: in single precision, a block's dual norm is off by at most roundoff·gain·‖R‖.
    """

    def __init__(self, design: BaseDesign) -> None:
        X = design.X
        self._design = design
        self._column_norms = design.column_norms
        self._gains: dict[tuple[int, ...], Floats] = {}
        self.single = None
        self.roundoff = ROUNDOFF_MARGIN * SINGLE_ROUNDOFF * (X.shape[0] + 4)
        is_copy = design.known_squares is None
        if (
            isinstance(X, np.ndarray)
            and not isinstance(design, TaskDesign)
            and X.size >= MIN_SINGLE_ENTRIES
            and (not is_copy or X.size <= MAX_SECOND_COPY_ENTRIES)
            and self.roundoff < MAX_ROUNDOFF
            and LARGEST_NORM_RANGE[0] < self._column_norms.max() < LARGEST_NORM_RANGE[1]
        ):
            self.single = X.astype(np.float32)
            self._column_norms = np.maximum(self._column_norms, SMALLEST_NORM)

    def gains(self, column: PenalisedColumn) -> Floats:
        """`BlockColumn.gains` of every block, with the column norms that cover underflow."""
        key = id(column.design), id(column.axis), id(column.penalty), len(column.responses)
        if key not in self._gains:
            norms = column.design.from_whole_columns(self._column_norms[:, None])[:, 0]
            self._gains[key] = column.gains(column_norms=norms)
        return self._gains[key]

    def correlate(self, residuals: list[Floats], in_single: bool) -> Floats:
        """XᵀR for residuals side by side. Each has a norm of at most 1, so none overflows."""
        if not in_single or self.single is None:
            return self._design.correlate(np.concatenate(residuals, axis=1))
        joined = np.concatenate(residuals, axis=1, dtype=np.float32)
        return (joined.T @ self.single).astype(np.float64).T
