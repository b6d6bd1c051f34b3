"""The data of a generalised problem, and products with its X.

An *observation* is one response in one row. Arrays over the observations, such as Y and the linear
predictor z, have a column for each response; with tasks they have one column, task after task.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Self

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, Mask, Matrix, as_dense, is_sparse
from blockcvx.core.compression import ALWAYS_QR, triangle_of
from blockcvx.core.preprocessing import BaseDesign, centre, standardised_copy
from blockcvx.losses import Loss

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False, kw_only=True)
class GeneralisedDesign(BaseDesign):
    """Data whose loss is Σ shares·ℓ(Y, XΘ + b), divided by `n_samples`. All responses share X.

    Attributes:
        shares: the weight of each observation, or of each row; 0 where a response is missing.
        x_shift: what was subtracted from X, in the design's units: one column, or one a task.
        y_shift: what was subtracted from each response.
    """

    shares: Floats
    has_intercept: bool
    x_shift: Floats
    y_shift: Floats = field(repr=False)

    @property
    def n_responses(self) -> int:
        return len(self.y_shift)

    def with_X(self, X: Matrix) -> Self:
        """The same observations with other columns, for the sake of products with them."""
        return replace(self, X=X)

    def of_responses(self, responses: Indices) -> Self:
        """The design of some of the responses."""
        if len(responses) == self.n_responses:
            return self
        shares = self.shares[:, responses] if self.shares.shape[1] > 1 else self.shares
        Y = np.asfortranarray(self.Y[:, responses])
        return replace(self, Y=Y, shares=shares, y_shift=self.y_shift[responses])

    def task_rows(self) -> list[slice]:
        """Disjoint sets of rows that have no coefficient in common."""
        return [slice(None)]

    def cohorts(self) -> Iterator[tuple[slice, Floats]]:
        """The rows and their shares for each response, or once if all responses have the same."""
        return ((slice(None), shares) for shares in self.shares.T)

    def compressed(self) -> "TaskDesign":
        """At most p + 1 rows for each response, with the same squared loss at every Θ.

        X must be dense. The intercept goes into the shifts, as in least squares.
        """
        triangles, means = [], []
        for c, (rows, shares) in enumerate(self.cohorts()):
            data = np.column_stack([self.X[rows], self.Y[rows, c % self.Y.shape[1]]])[shares > 0]
            shares = shares[shares > 0]
            mean = centre(data, shares / shares.sum()).sum(axis=0) if self.has_intercept else 0
            means.append(mean + np.zeros(data.shape[1]))
            triangles.append(triangle_of(data * np.sqrt(shares)[:, None], ALWAYS_QR))
        data, shifts = np.vstack(triangles), np.array(means).T
        return TaskDesign(
            np.ascontiguousarray(data[:, :-1]),
            data[:, -1:].copy(),
            self.n_samples,
            self.scale,
            shares=np.ones((len(data), 1)),
            has_intercept=False,
            x_shift=self.x_shift + shifts[:-1],
            y_shift=self.y_shift + shifts[-1],
            starts=np.cumsum([0, *map(len, triangles)]),
        )

    def predict(self, theta: Floats) -> Floats:
        """XΘ. It is zero at a missing response, where no loss may overflow."""
        # Column-major, so that sums over a few responses run along the samples.
        z = np.asfortranarray(self.X @ theta) if is_sparse(self.X) else (theta.T @ self.X.T).T
        return z if self.shares.all() else z * (self.shares > 0)

    def spread(self, values: Floats) -> Floats:
        """One value a response as an array that broadcasts over the observations."""
        return values[None]

    def totals(self, values: Floats) -> Floats:
        """The weighted sum of each response's observations."""
        return (self.shares * values).sum(axis=0)

    def grams(self, weights: Floats) -> Floats:
        """r×k×k: Xᵀ·diag(weights)·X for each response, with a weight for each observation."""
        if self.X.shape[1] == 1:
            return self.with_X(self.X * self.X).correlate(weights).T[:, :, None]
        return self._grams(np.sqrt(weights))

    def _grams(self, roots: Floats) -> Floats:
        return np.array([_gram(self.X * root[:, None]) for root in roots.T])

    def flattened(self, factors: Floats) -> tuple[Indices, Indices, Floats]:
        """The rows, columns and values of the matrix that takes Θ to factors·XΘ.

        It takes Θ row after row, and gives the observations response after response.
        """
        rows, columns, values = _entries(self.X)
        responses = np.arange(self.n_responses)[:, None]
        return (
            (rows + len(self.Y) * responses).ravel(),
            (columns * self.n_responses + responses).ravel(),
            (values * factors.T[:, rows]).ravel(),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class TaskDesign(GeneralisedDesign):
    """Each response has rows of its own. Those of task c start at `starts[c]`."""

    starts: Indices

    @cached_property
    def _block_diagonal(self) -> "csr_array":
        from scipy.sparse import csr_array

        rows, columns, values = self.flattened(np.ones(self.Y.shape))
        shape = len(self.Y), self.X.shape[1] * self.n_responses
        return csr_array((values, (rows, columns)), shape=shape)

    @cached_property
    def _by_rows(self) -> Matrix:
        return self.X.tocsr() if is_sparse(self.X) else np.ascontiguousarray(self.X)

    def of_responses(self, responses: Indices) -> Self:
        if len(responses) == self.n_responses:
            return self
        sizes = np.diff(self.starts)[responses]
        rows = np.concatenate([np.arange(*self.starts[c : c + 2]) for c in responses])
        X = self._by_rows[rows]
        return replace(
            self,
            X=X.tocsc() if is_sparse(X) else X,
            Y=self.Y[rows],
            shares=self.shares[rows],
            x_shift=self.x_shift[:, responses],
            y_shift=self.y_shift[responses],
            starts=np.append(0, sizes.cumsum()),
        )

    def task_rows(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.starts.tolist())]

    def cohorts(self) -> Iterator[tuple[slice, Floats]]:
        return ((rows, self.shares[rows, 0]) for rows in self.task_rows())

    def predict(self, theta: Floats) -> Floats:
        if self.X.shape[1] == 1:
            return as_dense(self.X) * self.spread(theta[0])
        return (self._block_diagonal @ theta.ravel())[:, None]

    def correlate(self, residual: Floats) -> Floats:
        from scipy.sparse import csr_array

        if self.X.shape[1] == 1:
            return np.add.reduceat(as_dense(self.X) * residual, self.starts[:-1]).T
        by_task = csr_array((residual[:, 0], np.arange(len(residual)), self.starts))
        return as_dense(by_task @ self._by_rows).T

    def spread(self, values: Floats) -> Floats:
        return values.repeat(np.diff(self.starts))[:, None]

    def totals(self, values: Floats) -> Floats:
        return np.add.reduceat(self.shares * values, self.starts[:-1])[:, 0]

    def _grams(self, roots: Floats) -> Floats:
        weighted = self._by_rows * roots
        weighted = weighted.tocsr() if is_sparse(weighted) else weighted
        return np.array([_gram(weighted[rows]) for rows in self.task_rows()])

    def flattened(self, factors: Floats) -> tuple[Indices, Indices, Floats]:
        rows, columns, values = _entries(self.X)
        task = np.arange(self.n_responses).repeat(np.diff(self.starts))
        return rows, columns * self.n_responses + task[rows], values * factors[rows, 0]


def _gram(matrix: Matrix) -> Floats:
    return as_dense(matrix.T @ matrix)


def _entries(X: Matrix) -> tuple[Indices, Indices, Floats]:
    """The rows, columns and values of the entries that X stores."""
    if is_sparse(X):
        stored = X.tocoo()
        return stored.row.astype(np.intp), stored.col.astype(np.intp), stored.data
    d, k = X.shape
    return np.arange(d).repeat(k), np.tile(np.arange(k), d), X.ravel()


def generalised_design(
    X: Matrix,
    Y: Floats,
    loss: Loss,
    *,
    task: Indices | None,
    fit_intercept: bool,
    standardize: bool,
    sample_weight: Floats | None,
    constant_columns: Mask,
    precision: Floats,
) -> GeneralisedDesign:
    """Centre and scale the user's data, without the rows that count for nothing.

    NaN in Y is a missing response. `task` numbers the task of each row, and none may be empty.
    """
    shares = np.ones(len(Y)) if sample_weight is None else sample_weight / sample_weight.max()
    is_observed = ~np.isnan(Y)
    # A row counts once for each response that it has, as it would among stacked tasks.
    row_shares = shares * is_observed.sum(axis=1)
    kept = np.flatnonzero(row_shares)
    X, _, shift, scale = standardised_copy(
        X,
        kept,
        row_shares[kept] / row_shares.sum(),
        constant_columns,
        centred=fit_intercept,
        scaled=standardize,
    )
    if task is not None and (np.diff(task[kept]) < 0).any():
        order = task[kept].argsort(kind="stable")
        kept, X = kept[order], X[order].tocsc() if is_sparse(X) else X[order]
    Y, is_observed, shares = np.asfortranarray(Y[kept]), is_observed[kept], shares[kept, None]
    if not is_observed.all():
        # A multinomial row is whole or absent, so this leaves its shares as one column.
        shares = np.asfortranarray(shares * is_observed)
    r = Y.shape[1] if task is None else int(task.max()) + 1
    x_shift = np.zeros(X.shape[1]) if shift is None else shift / (1 if scale is None else scale)
    design = GeneralisedDesign(
        X,
        Y,
        n_samples=float(row_shares.sum() / r),
        scale=scale,
        precision=precision,
        shares=shares,
        has_intercept=fit_intercept,
        x_shift=x_shift[:, None],
        y_shift=np.zeros(r),
    )
    if task is not None:
        design = _as_tasks(design, task[kept])
    if fit_intercept and loss.is_of_difference:
        _subtract_medians(design)
    Y[~is_observed] = 0
    return design


def _as_tasks(design: GeneralisedDesign, task: Indices) -> TaskDesign:
    """The design, whose rows are sorted by `task`, with a dense X centred within each task."""
    X = design.X if is_sparse(design.X) else np.ascontiguousarray(design.X)
    x_shift = design.x_shift.repeat(design.n_responses, axis=1)
    starts = np.append(0, np.bincount(task).cumsum())
    tasks = TaskDesign(**vars(replace(design, X=X, x_shift=x_shift)), starts=starts)
    if tasks.has_intercept and not is_sparse(X):
        for c, (rows, shares) in enumerate(tasks.cohorts()):
            x_shift[:, c] += centre(X[rows], shares / shares.sum()).sum(axis=0)
    return tasks


def _subtract_medians(design: GeneralisedDesign) -> None:
    """A large offset in Y would cost digits. A mean would bring in an outlier as an offset."""
    tasks = design.task_rows()
    responses = design.Y.T if len(tasks) == 1 else [design.Y[rows, 0] for rows in tasks]
    for c, y in enumerate(responses):
        values = y[~np.isnan(y)]
        design.y_shift[c] = np.partition(values, len(values) // 2)[len(values) // 2]
        y -= design.y_shift[c]
