"""Least squares on some columns of a design, at their numerical rank."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, column_squares, is_sparse
from blockcvx._utils.interruptible import interruptibly
from blockcvx.errors import InputError, SizeLimitError

from .preprocessing import BaseDesign, Design

T = TypeVar("T")

# Rounding may explain at most this share of a column's variation. Past it, "equal but for
# rounding" can no longer be told from "strongly correlated".
MAX_ROUNDED_SHARE = 0.01
MAX_DENSIFIED_ENTRIES = 200_000_000
# A factorisation of more multiplications than this keeps Ctrl-C waiting for over a second.
MAX_LOCAL_WORK = 4e9


class LeastSquares:
    """A rank-revealing factorisation of some columns, and their fit of least norm.

    The rank is the number of directions in which the columns vary by more than their rounding.

    Attributes:
        basis: an orthonormal column for each of those directions.
        independent, dependent: the columns that span those directions, and the others.
        combinations: each dependent column in terms of the independent ones.

    Raises:
        InputError: if a column's offset leaves it too few digits to decide the rank.
    """

    def __init__(self, design: Design, columns: Indices, names: Indices | None = None) -> None:
        """`names` are the user's numbers for the columns, if the design has only some of them."""
        from scipy.linalg import qr, solve_triangular

        require_densifiable(design, len(columns))
        matrix = design.dense_columns(columns)
        norms = np.sqrt(column_squares(matrix))
        rounding = design.rounding(columns, norms)
        rounding[norms == 0] = 1
        # In units of their rounding, pivoting prefers the columns that have the most digits.
        pivoted_qr = partial(
            qr, mode="economic", pivoting=True, overwrite_a=True, check_finite=False
        )
        basis, triangle, order = factorise(pivoted_qr, matrix / rounding)
        rank = _numerical_rank(triangle)
        self._order, rounding, norms = order, rounding[order], norms[order]
        left_out = np.linalg.norm(triangle[rank:], axis=0) * rounding
        if (is_unclear := left_out > MAX_ROUNDED_SHARE * norms).any():
            unclear = (columns if names is None else names)[order[is_unclear]]
            raise InputError(
                f"column {unclear[0]} of X varies so little beside its offset "
                "that rounding hides whether it depends on the other unpenalised or refitted "
                "columns: subtract the offset, or drop the column"
            )

        leading = triangle[:rank, :rank]
        combinations = solve_triangular(leading, triangle[:rank, rank:], check_finite=False)
        # A term within the rounding would dominate the least norm if its column has small units.
        terms = np.abs(combinations) * (norms / rounding)[:rank, None]
        combinations[terms <= 1] = 0
        combinations *= rounding[rank:] / rounding[:rank, None]

        self.basis: Floats = basis[:, :rank]
        self.independent: Indices = columns[order[:rank]]
        self.dependent: Indices = columns[order[rank:]]
        self.combinations: Floats = combinations
        self._triangle = leading * rounding[:rank]
        self._expansion = np.hstack([np.eye(rank), combinations])
        self._row_space = (
            None if rank == len(columns) else factorise(np.linalg.qr, self._expansion.T)
        )

    @property
    def coordinates(self) -> Floats:
        """The columns in terms of `basis`."""
        return (self._triangle @ self._expansion)[:, self._order.argsort()]

    def solve(self, targets: Floats) -> Floats:
        """The least-squares coefficients of least norm, a row for each column."""
        from scipy.linalg import solve_triangular

        values = solve_triangular(self._triangle, self.basis.T @ targets, check_finite=False)
        if self._row_space is not None:
            row_basis, factor = self._row_space
            values = row_basis @ solve_triangular(factor, values, trans="T", check_finite=False)
        return values[self._order.argsort()]


def require_densifiable(design: BaseDesign, n_columns: int) -> None:
    if is_sparse(design.X) and n_columns * len(design.Y) > MAX_DENSIFIED_ENTRIES:
        raise SizeLimitError(
            f"{n_columns} unpenalised columns of a sparse X would be stored densely, past "
            f"the limit of {MAX_DENSIFIED_ENTRIES:,} entries: give them a positive λ and weight"
        )


def factorise(factorisation: Callable[[Floats], T], matrix: Floats) -> T:
    """`factorisation(matrix)`, which Ctrl-C can end however large the matrix is."""
    is_long = matrix.size * min(matrix.shape) > MAX_LOCAL_WORK
    return interruptibly(factorisation, matrix, is_long=is_long)


def _numerical_rank(triangle: Floats) -> int:
    """How many singular values exceed those of the rounding, which is 1 in each column."""
    n_rows, n_columns = triangle.shape
    singular_values = factorise(np.linalg.svdvals, triangle)
    # With more columns than rows, the errors of several columns add up in each direction.
    return int(np.count_nonzero(singular_values > np.sqrt(n_columns / n_rows)))
