"""Judging a whole Θ with two products with X, however many block columns it has."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..duality import Assessment
from ..validation import Floats
from .block_column import BlockColumn, Fit


class Examination(NamedTuple):
    assessments: list[Assessment]  # infinite where Θ is infeasible or overflows
    levels: Floats  # p̄×r̄ entry levels
    residual: Floats


def examine_together(columns: Sequence[BlockColumn], lam: float, theta: Floats) -> Examination:
    """`BlockColumn.examine` for all block columns of a Θ in the design's units."""
    design, axis = columns[0].design, columns[0].axis
    blocks = np.flatnonzero(axis.nonzero(theta != 0))
    rows, parts = axis.members(blocks), [_cheapest_index(column) for column in columns]
    values, assessments, levels = theta[rows], [], []
    with np.errstate(over="ignore", invalid="ignore"):
        residual = design.Y - design.predict(rows, values)
        projected = residual.copy()
        for column, part in zip(columns, parts, strict=True):
            if column.basis is not None:
                projected[:, part] = column.project(residual[:, part])
        correlation = design.correlate(projected)
        for column, part in zip(columns, parts, strict=True):
            products = (matrix[:, part] for matrix in (residual, projected, correlation))
            found, own_levels = column.weigh(lam, Fit(blocks, values[:, part]), *products)
            is_finite = found.objective + found.gap < np.inf
            assessments.append(found if is_finite else found._replace(objective=np.inf, gap=np.inf))
            levels.append(own_levels)
    return Examination(assessments, np.column_stack(levels), residual)


def _cheapest_index(column: BlockColumn) -> Any:
    """The block column's responses, as a slice if they are consecutive: that copies nothing."""
    first, last = column.responses[0], column.responses[-1]
    return slice(first, last + 1) if last - first < len(column.responses) else column.responses
