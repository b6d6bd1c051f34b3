"""Chosen columns of (I − QQᵀ)X, dense or sparse, behind one interface."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, remove_span
from blockcvx.core.preprocessing import Design
from blockcvx.core.subset_design import SubsetDesign

from . import costs
from .block_grams import Spans
from .kernel_arguments import NO_INDICES, NO_VALUES
from .kernels import gather_columns

if TYPE_CHECKING:
    from scipy.sparse import csc_array

Places = slice | Indices  # positions among the chosen columns

# A column that keeps a smaller share of its sum of squares lies in Q's span, but for rounding.
DENSE_IN_SPAN = 1e-28
SPARSE_IN_SPAN = 1e-14  # there the sums of squares are subtracted, not the columns


def subset_of(design: Design) -> tuple[Indices, Floats]:
    """The samples and the factors, as `gather_columns` takes them."""
    if isinstance(design, SubsetDesign):
        return design.samples, design.factors
    return NO_INDICES, NO_VALUES


class DenseColumns:
    """A copy of the chosen columns of a dense X, with the span of `basis` projected out.

    Attributes:
        rows: the columns, transposed.
        update_entries: the cost of updating the residual, in entries of a Gram matrix.
        gram_limit: the most columns for which a Gram matrix is the cheaper form.
    """

    def __init__(self, design: Design, basis: Floats | None) -> None:
        d, p = len(design.Y), design.X.shape[1]
        self._X = design.X
        self._subset = subset_of(design)
        self._basis = basis
        self._storage = np.empty((0, d))
        self.rows = self._storage
        self.update_entries = costs.DENSE_ENTRY * d
        self.gram_limit = costs.gram_limit(d, p)

    def append(self, columns: Indices) -> None:
        old = len(self.rows)
        size = old + len(columns)
        if size > len(self._storage):
            self._storage = np.empty((min(2 * size, self._X.shape[1]), self.rows.shape[1]))
            self._storage[:old] = self.rows
        self.rows = self._storage[:size]
        new = self.rows[old:]
        gather_columns(self._X, *self._subset, columns, new)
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

    def block(self, rows: slice) -> Floats:
        """Some of the columns."""
        return self.rows[rows].T

    def block_grams(self, spans: Spans) -> Iterator[Floats]:
        """The Gram matrix of the columns in each of `spans`."""
        return (self.gram(slice(*span)) for span in spans)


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

    def block(self, rows: slice) -> "csc_array":
        """Before the projection, which can only lower their Lipschitz constant."""
        return self._matrix[:, rows]

    def block_grams(self, spans: Spans) -> Iterator[Floats]:
        # Many blocks share one sparse product, whose fixed cost would otherwise dominate.
        heights = [stop - start for start, stop in spans]
        batch = max(costs.SPARSE_PRODUCT_COLUMNS // max(heights, default=1), 1)
        for at in range(0, len(spans), batch):
            products = self.gram(np.concatenate([np.arange(*s) for s in spans[at : at + batch]]))
            for start, stop in pairwise(accumulate(heights[at : at + batch], initial=0)):
                yield products[start:stop, start:stop]
