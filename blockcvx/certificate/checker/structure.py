"""The columns of X as exact numbers, and which of them depend on others (S2)."""

from typing import Any

import numpy as np

from blockcvx._utils.arrays import Floats, Indices, as_dense, is_sparse
from blockcvx.core.problem import Problem

MAX_EXACT_ENTRIES = 2_000_000  # of X that one block column may turn into rationals
MAX_RANK_COLUMNS = 300


def counted_samples(problem: Problem) -> Any:
    s = problem.sample_weight
    return slice(None) if s is None else np.flatnonzero(s)


def stated_X(problem: Problem, columns: Indices | None = None) -> Any:
    """X, or some of its columns, with each of the problem's `constant_columns` made constant."""
    X, constant = problem.X, problem.constant_columns
    if columns is not None:
        X, constant = X[:, columns], constant[columns]
    if not constant.any():
        return X
    first = np.arange(X.shape[0])[counted_samples(problem)][0]
    values, X = as_dense(X[[first]])[0], X.copy()
    for a in np.flatnonzero(constant):
        if is_sparse(X):  # every row that counts is stored
            X.data[X.indptr[a] : X.indptr[a + 1]] = values[a]
        else:
            X[:, a] = values[a]
    return X


def raw_columns(problem: Problem, rows: Indices) -> Floats:
    """Columns of X on the samples that count, where column p is the intercept's."""
    inside = rows < problem.X.shape[1]
    columns = np.ones((len(problem.Y), len(rows)))
    columns[:, inside] = as_dense(stated_X(problem, rows[inside]))
    return columns[counted_samples(problem)]


def rational_scale(problem: Problem, rows: Indices) -> Any:
    """The true scale factors of some columns, as rationals; None if one of them is irrational."""
    factors = rationals(np.ones(len(rows)))
    if not problem.standardize:
        return factors
    s = np.ones(len(problem.Y)) if problem.sample_weight is None else problem.sample_weight
    shares = rationals(s[counted_samples(problem)])
    shares /= shares.sum()
    for k in range(len(rows)):
        x = rationals(raw_columns(problem, rows[k : k + 1])[:, 0])
        variance = shares @ (x * x) - (shares @ x) ** 2
        if not (variance.p.is_square() and variance.q.is_square()):
            return None
        factors[k] = variance.sqrt() or factors[k]
    return factors


def rationals(array: Floats) -> Any:
    """An object array of the exact values of doubles."""
    from flint import fmpq

    exact = np.empty(array.size, dtype=object)
    exact[:] = [fmpq(*value.as_integer_ratio()) for value in array.ravel().tolist()]
    return exact.reshape(array.shape)


def to_flint(array: Any) -> Any:
    from flint import fmpq_mat

    return fmpq_mat(array.shape[0], array.shape[1], array.ravel().tolist())


def from_flint(matrix: Any) -> Any:
    array = np.empty(matrix.nrows() * matrix.ncols(), dtype=object)
    array[:] = matrix.entries()
    return array.reshape(matrix.nrows(), matrix.ncols())


def independent_columns(problem: Problem, rows: Indices) -> Indices:
    """The first of `rows` whose columns span exactly what all of them span; all, if too large."""
    if not 0 < len(rows) * len(problem.Y) <= MAX_EXACT_ENTRIES or len(rows) > MAX_RANK_COLUMNS:
        return rows
    columns = to_flint(rationals(raw_columns(problem, rows)))
    echelon, rank = (columns.transpose() * columns).rref()
    return rows[(from_flint(echelon)[:rank] != 0).argmax(axis=1)]
