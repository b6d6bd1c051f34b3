"""Chosen columns of (I − QQᵀ)X, dense or sparse, behind one interface."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, remove_span

from . import costs
from .kernels import gather_columns

if TYPE_CHECKING:
    from scipy.sparse import csc_array

Places = slice | Indices  # positions among the chosen columns

# A column that keeps a smaller share of its sum of squares lies in Q's span, but for rounding.
DENSE_IN_SPAN = 1e-28
SPARSE_IN_SPAN = 1e-14  # there the sums of squares are subtracted, not the columns


class DenseColumns:
    """A copy of the chosen columns of a dense X, with the span of `basis` projected out.

    Attributes:
        rows: the columns, transposed.
        update_entries: the cost of updating the residual, in entries of a Gram matrix.
        gram_limit: the most columns for which a Gram matrix is the cheaper form.
    """

    def __init__(self, X: Floats, basis: Floats | None) -> None:
        d, p = X.shape
        self._X = X
        self._basis = basis
        self._storage = np.empty((0, d))
        self.rows = self._storage
        self.update_entries = costs.DENSE_ENTRY * d
        self.gram_limit = min(int(costs.GRAM_COLUMNS_PER_SAMPLE * d) + costs.GRAM_EXTRA_COLUMNS, p)

    def append(self, columns: Indices) -> None:
        old = len(self.rows)
        size = old + len(columns)
        if size > len(self._storage):
            self._storage = np.empty((min(2 * size, self._X.shape[1]), len(self._X)))
            self._storage[:old] = self.rows
        self.rows = self._storage[:size]
        new = self.rows[old:]
        gather_columns(self._X, columns, new)
        if self._basis is not None:
            before = self.squares(old)
            new -= (new @ self._basis) @ self._basis.T
            new[self.squares(old) < DENSE_IN_SPAN * before] = 0

    def keep(self, places: Indices) -> None:
        self._storage[: len(places)] = self.rows[places]
        self.rows = self._storage[: len(places)]

    def times(self, theta: Floats) -> Floats:
        return self.rows.T @ theta

    def correlate(self, residual: Floats, first: int = 0) -> Floats:
        """The inner products of a projected residual with the columns from `first` on."""
        return self.rows[first:] @ residual

    def squares(self, first: int) -> Floats:
        """The sum of squares of each column from `first` on."""
        return np.einsum("ij,ij->i", self.rows[first:], self.rows[first:])

    def gram(self, left: Places, right: Places | None = None) -> Floats:
        """The inner products of the columns `left` with `right`, by default with themselves."""
        rows = self.rows[left]
        return rows @ (rows if right is None else self.rows[right]).T

    def fill_block_grams(self, grams: Floats, starts: Indices) -> None:
        """Write the Gram matrix of each block between `starts` into its rows of `grams`."""
        fill_dense_block_grams(grams, self.rows, starts)


def fill_dense_block_grams(grams: Floats, rows: Floats, starts: Indices) -> None:
    """`DenseColumns.fill_block_grams`, for the columns whose transpose is `rows`."""
    for start, stop in pairwise(starts.tolist()):
        block = rows[start:stop]
        grams[start:stop, : stop - start] = block @ block.T


class SparseColumns:
    """`DenseColumns` for a sparse X. The columns stay sparse, and each product is corrected."""

    def __init__(self, X: "csc_array", basis: Floats | None) -> None:
        d, p = X.shape
        self._X = X
        self._basis = np.empty((d, 0)) if basis is None else basis
        self._set(X[:, :0])
        self.extended_length = sum(self._basis.shape)
        self.update_entries = costs.SPARSE_ENTRY * (X.nnz / p + self._basis.shape[1])
        self.gram_limit = min(
            int(self.update_entries) + costs.GRAM_EXTRA_COLUMNS, p, costs.MAX_SPARSE_GRAM_COLUMNS
        )

    def _set(self, matrix: "csc_array") -> None:
        self._matrix = matrix
        self._coordinates = matrix.T @ self._basis
        self._extended: tuple[Indices, Indices, Floats] | None = None

    def append(self, columns: Indices) -> None:
        from scipy.sparse import hstack

        self._set(hstack([self._matrix, self._X[:, columns]], format="csc"))

    def keep(self, places: Indices) -> None:
        self._set(self._matrix[:, places])

    def extended(self) -> tuple[Indices, Indices, Floats]:
        """CSC arrays of the columns, each followed by its coordinates in the basis."""
        from scipy.sparse import csc_array, vstack

        if self._extended is None:
            tall = vstack([self._matrix, csc_array(self._coordinates.T)], format="csc")
            self._extended = tall.indptr.astype(np.intp), tall.indices.astype(np.intp), tall.data
        return self._extended

    def times(self, theta: Floats) -> Floats:
        return remove_span(self._basis, self._matrix @ theta)

    def correlate(self, residual: Floats, first: int = 0) -> Floats:
        return (self._matrix[:, first:] if first else self._matrix).T @ residual

    def squares(self, first: int) -> Floats:
        raw = self._matrix[:, first:].power(2).sum(axis=0)
        projected = raw - np.square(self._coordinates[first:]).sum(axis=1)
        return np.where(projected > SPARSE_IN_SPAN * raw, projected, raw)

    def gram(self, left: Places, right: Places | None = None) -> Floats:
        right = left if right is None else right
        products = (self._matrix[:, left].T @ self._matrix[:, right]).toarray(order="C")
        products -= self._coordinates[left] @ self._coordinates[right].T
        return products

    def fill_block_grams(self, grams: Floats, starts: Indices) -> None:
        # Many blocks share one sparse product, whose fixed cost would otherwise dominate.
        batch = max(costs.SPARSE_PRODUCT_COLUMNS // grams.shape[1], 1)
        for at in range(0, len(starts) - 1, batch):
            edges = starts[at : at + batch + 1].tolist()
            products = self.gram(slice(edges[0], edges[-1]))
            for start, stop in pairwise(edges):
                inside = slice(start - edges[0], stop - edges[0])
                grams[start:stop, : stop - start] = products[inside, inside]
