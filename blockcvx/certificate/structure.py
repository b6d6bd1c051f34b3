"""Exact facts about the columns of X: which are copies, and which depend on others (S1, S2)."""

from typing import Any

import numpy as np

from ..problem import Problem
from ..validation import Floats, Indices, as_dense, is_sparse

MAX_EXACT_ENTRIES = 2_000_000  # of X that one block column may turn into rationals
MAX_RANK_COLUMNS = 300


def counted_samples(problem: Problem) -> Any:
    s = problem.sample_weight
    return slice(None) if s is None else np.flatnonzero(s)


def fingerprints(problem: Problem) -> Floats:
    """A number for each block that its copies share. It rules out most others at little cost."""
    axis, counted = problem.blocks.row_axis, np.arange(len(problem.Y))[counted_samples(problem)]
    if is_sparse(problem.X):
        factors = np.zeros(len(problem.Y))
        factors[counted] = np.sqrt(2.0 + counted)
        sums = problem.X.T @ factors
    else:  # not BLAS, whose rounding depends on a column's position
        few = counted[:: 1 + len(counted) // 8]
        sums = (problem.X[few] * np.sqrt(2.0 + few)[:, None]).sum(axis=0)
    return sums[axis.starts[:-1] if axis.order is None else axis.order[axis.starts[:-1]]]


def twin_classes(
    problem: Problem, prints: Floats, blocks: Indices, weights: Floats
) -> list[Indices]:
    """Groups of `blocks` with the same weight, scale factors and columns of X."""
    if len(set(prints[blocks].tolist())) == len(blocks):
        return []
    axis, samples = problem.blocks.row_axis, counted_samples(problem)
    _, which, counts = np.unique(prints[blocks], return_inverse=True, return_counts=True)
    classes: dict[tuple[Any, ...], list[int]] = {}
    for block in blocks[counts[which] > 1]:
        rows = axis.block(block)
        columns = as_dense(problem.X[:, rows])[samples] + 0.0  # adding zero turns -0 into 0
        scale = None if problem.scale is None else problem.scale[rows].tobytes()
        where = np.flatnonzero(columns)
        key = (weights[block], scale, len(rows), where.tobytes(), columns.ravel()[where].tobytes())
        classes.setdefault(key, []).append(block)
    return [np.array(members) for members in classes.values() if len(members) > 1]


def raw_columns(problem: Problem, rows: Indices) -> Floats:
    """Columns of X on the samples that count, where column p is the intercept's."""
    inside = rows < problem.X.shape[1]
    columns = np.ones((len(problem.Y), len(rows)))
    columns[:, inside] = as_dense(problem.X[:, rows[inside]])
    return columns[counted_samples(problem)]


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
