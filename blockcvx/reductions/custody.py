"""Keeping a `Problem` true to the X that it was built from."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..validation import Floats, column_squares, is_sparse, read_only

MAX_COPIED_ENTRIES = 100_000


class Custody:
    """A small X is copied. A large one stays the user's, and is watched for changes.

    Attributes:
        squares: each column's sum of squares, on which the solver's screening relies.
    """

    def __init__(self, X: Any, squares: Floats) -> None:
        self.X, self.squares = X, squares
        self._watched: bytes | None = None
        if is_sparse(X):  # copied when it was validated
            return
        if X.size <= MAX_COPIED_ENTRIES:
            self.X = read_only(X.copy(order="K"))
        else:
            self._watched = self._sample()

    def _sample(self) -> bytes:
        """A few rows and columns, which between them cross every column and row."""
        rows, cols = (slice(n // 2, None, max(n // 6, 64)) for n in self.X.shape)
        return self.X[rows].tobytes() + self.X[:, cols].tobytes()

    def require_unchanged(self, thoroughly: bool = False) -> None:
        """`thoroughly` costs a pass over X, and also finds changes to single entries."""
        if self._watched is None:
            return
        if self._sample() != self._watched or (
            thoroughly and not np.allclose(column_squares(self.X), self.squares, 1e-10, 0)
        ):
            raise InputError(
                "X has been changed since its Problem was built: build a new Problem, or give "
                "the first one X.copy()"
            )
