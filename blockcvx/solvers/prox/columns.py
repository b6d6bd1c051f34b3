"""Chosen columns of (I − QQᵀ)X, dense or sparse, behind one interface."""

from itertools import pairwise
from typing import Any

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, remove_span

from .kernels import gather_columns

Places = slice | Indices


class DenseColumns:
    def __init__(self, X: Floats, basis: Floats | None) -> None:
        self._X, self._basis = X, basis
        self.rows = self._storage = np.empty((0, len(X)))  # the columns, transposed
        self.sweep_length = 3.0 * len(X)
        self.gram_limit = min(int(2.5 * len(X)) + 32, X.shape[1])

    def append(self, columns: Indices) -> None:
        old, size = len(self.rows), len(self.rows) + len(columns)
        if size > len(self._storage):
            self._storage = np.empty((min(2 * size, self._X.shape[1]), len(self._X)))
            self._storage[:old] = self.rows
        self.rows = self._storage[:size]
        new = self.rows[old:]
        gather_columns(self._X, columns, new)
        if self._basis is not None:
            before = self.squares(old)
            new -= (new @ self._basis) @ self._basis.T
            new[self.squares(old) < 1e-28 * before] = 0  # in the span, but for rounding

    def keep(self, places: Indices) -> None:
        self._storage[: len(places)] = self.rows[places]
        self.rows = self._storage[: len(places)]

    def times(self, theta: Floats) -> Floats:
        return self.rows.T @ theta

    def correlate(self, residual: Floats, first: int) -> Floats:
        return self.rows[first:] @ residual

    def squares(self, first: int) -> Floats:
        return np.einsum("ij,ij->i", self.rows[first:], self.rows[first:])

    def gram(self, left: Places, right: Places | None = None) -> Floats:
        rows = self.rows[left]
        return rows @ (rows if right is None else self.rows[right]).T

    def fill_block_grams(self, grams: Floats, starts: Indices) -> None:
        for start, stop in pairwise(starts.tolist()):
            grams[start:stop, : stop - start] = self.gram(slice(start, stop))


class SparseColumns:
    def __init__(self, X: Any, basis: Floats | None) -> None:
        self._X = X
        self._basis = np.empty((X.shape[0], 0)) if basis is None else basis
        self._set(X[:, :0])
        self.extended_length = sum(self._basis.shape)
        self.sweep_length = 12.0 * (X.nnz / X.shape[1] + self._basis.shape[1])
        self.gram_limit = min(int(self.sweep_length) + 32, X.shape[1], 4096)

    def _set(self, matrix: Any) -> None:
        self._matrix, self._offsets = matrix, matrix.T @ self._basis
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
            tall = vstack([self._matrix, csc_array(self._offsets.T)], format="csc")
            self._extended = tall.indptr.astype(np.intp), tall.indices.astype(np.intp), tall.data
        return self._extended

    def times(self, theta: Floats) -> Floats:
        return remove_span(self._basis, self._matrix @ theta)

    def correlate(self, residual: Floats, first: int) -> Floats:
        return (self._matrix[:, first:] if first else self._matrix).T @ residual

    def squares(self, first: int) -> Floats:
        raw = self._matrix[:, first:].power(2).sum(axis=0)
        projected = raw - np.square(self._offsets[first:]).sum(axis=1)
        return np.where(projected > 1e-14 * raw, projected, raw)

    def gram(self, left: Places, right: Places | None = None) -> Floats:
        right = left if right is None else right
        products = (self._matrix[:, left].T @ self._matrix[:, right]).toarray(order="C")
        products -= self._offsets[left] @ self._offsets[right].T
        return products

    def fill_block_grams(self, grams: Floats, starts: Indices) -> None:
        # Many blocks share one sparse product, whose fixed cost would otherwise dominate.
        batch = max(256 // grams.shape[1], 1)
        for at in range(0, len(starts) - 1, batch):
            edges = starts[at : at + batch + 1].tolist()
            products = self.gram(slice(edges[0], edges[-1]))
            for start, stop in pairwise(edges):
                inside = slice(start - edges[0], stop - edges[0])
                grams[start:stop, : stop - start] = products[inside, inside]
