"""Passes over all of X, in single precision where a bound on their error allows."""

import numpy as np

from blockcvx._utils.arrays import Floats, column_squares
from blockcvx.core.preprocessing import Design

SINGLE_ROUNDOFF = 2.0**-24
MIN_SINGLE_ENTRIES = 200_000  # below this a pass is too cheap to matter
MAX_SPARE_ENTRIES = 2_000_000  # above this, X is not copied twice
SMALLEST_NORM = 1e-12  # counting smaller columns as this large covers underflow


class Passes:
    """Taken `roughly`, XᵀR is off by at most `roundoff`·norms[j]·v[c], with ‖v‖ ≤ ‖R‖."""

    def __init__(self, design: Design) -> None:
        self._design, self._single = design, None
        X, is_copy = design.X, design.known_squares is None
        squares = column_squares(X) if design.known_squares is None else design.known_squares
        self.norms = np.sqrt(squares)
        self.roundoff = 1.1 * SINGLE_ROUNDOFF * (X.shape[0] + 4)
        fits = isinstance(X, np.ndarray) and (not is_copy or X.size <= MAX_SPARE_ENTRIES)
        worthwhile = X.size >= MIN_SINGLE_ENTRIES and self.roundoff < 2e-3
        if fits and worthwhile and 1e6 * SMALLEST_NORM < self.norms.max() < 1 / SMALLEST_NORM:
            self._single, self.norms = X.astype(np.float32), np.maximum(self.norms, SMALLEST_NORM)

    @property
    def can_be_rough(self) -> bool:
        return self._single is not None

    def correlate(self, residuals: list[Floats], roughly: bool) -> Floats:
        """XᵀR for residuals side by side. Each has a norm of at most 1, so none overflows."""
        if not roughly or self._single is None:
            return self._design.correlate(np.concatenate(residuals, axis=1))
        joined = np.concatenate(residuals, axis=1, dtype=np.float32)
        return (joined.T @ self._single).astype(np.float64).T
