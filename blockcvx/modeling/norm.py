"""Σ w_ij‖Θ^(i,j)‖ as a CVXPY expression."""

from collections import defaultdict
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from blockcvx._utils.arrays import Floats, Indices
from blockcvx._utils.validation import as_real_array, require_nonnegative
from blockcvx.core.partition import Partition
from blockcvx.core.problem import fitted_grid
from blockcvx.errors import InputError
from blockcvx.penalties import Penalty

# Each shape of block costs an atom. Past this many, blocks of similar size share one.
MAX_SHAPES = 24


class _Gathered(cp.reshape):
    """Keeps CVXPY from choosing its DIFFENGINE back end, in which a maximum along an axis takes
    memory quadratic in the model's size: 7 GB for 4,000 blocks."""

    def _supports_diffengine(self) -> bool:
        return False


def block_norm(
    expression: Any, blocks: Partition, penalty: Penalty | None = None, weights: Any = None
) -> Any:
    """Σ w_ij‖expression^(i,j)‖ as a convex scalar, for a CVXPY model of your own.

    `lam * block_norm(...)` is DPP for a non-negative parameter `lam`. To vary λ and the weights,
    pass their product as one parameter.

    Args:
        expression: an affine p×r CVXPY expression, or a vector.
        blocks: the grid.
        penalty: the norm of a block, `LInf()` by default.
        weights: p̄×r̄ numbers in [0, inf], where inf holds a block at zero; or a non-negative
            CVXPY parameter of that shape.
    """
    if not isinstance(expression, cp.Expression):
        expression = cp.Constant(as_real_array("expression", expression))
    if expression.ndim not in (1, 2) or expression.is_complex():
        raise InputError(f"expression is {expression!r}: pass a real p×r matrix, or a vector")
    blocks, penalty = fitted_grid(blocks, penalty, *(*expression.shape, 1)[:2])
    return weighted_norms(expression, blocks, penalty, weights)


def weighted_norms(expression: Any, blocks: Partition, penalty: Penalty, weights: Any) -> Any:
    """`block_norm` for a grid and a penalty that are fitted to the expression."""
    prices, forbidden = _prices(weights, blocks)
    charged = ~forbidden
    if isinstance(prices, np.ndarray) and not penalty.constrains:
        charged &= prices > 0

    entries, norms, numbers = cp.vec(expression, order="F"), [], []
    for shape, (own, places) in _stacks(blocks, charged, penalty.is_entrywise).items():
        norms.append(penalty.cvxpy_form(cp, _gather(entries, places), shape))
        numbers.append(own)
    if isinstance(prices, cp.Expression) and penalty.is_norm:
        # CVXPY stores the objective's variables times its parameters densely: keep one a block.
        norms = list(map(cp.pos, norms))
    total = prices[np.concatenate(numbers)] @ cp.hstack(norms) if norms else cp.Constant(0.0)
    if forbidden.any():
        owners = np.ix_(blocks.row_axis.owner, blocks.col_axis.owner)
        held = np.flatnonzero(forbidden.reshape(blocks.shape)[owners].T)
        total += cp.transforms.indicator([_gather(entries, held[:, None]) == 0])
    return total


def _prices(weights: Any, blocks: Partition) -> tuple[Any, Any]:
    """The weight of each block and whether it is infinite, block row after block row."""
    if isinstance(weights, cp.Expression):
        blocks.as_grid("weights", np.broadcast_to(0.0, weights.shape))
        if weights.variables() or not weights.is_nonneg():
            raise InputError(
                f"weights is {weights!r}: pass numbers or cp.Parameter(shape, nonneg=True)"
            )
        return cp.vec(weights, order="C"), np.zeros(weights.size, bool)
    grid: Floats = np.ones(blocks.shape) if weights is None else blocks.as_grid("weights", weights)
    require_nonnegative("weights", grid)
    return grid.ravel(), np.isinf(grid).ravel()


def _stacks(
    blocks: Partition, wanted: Any, may_pad: bool
) -> dict[tuple[int, int], tuple[Indices, Indices]]:
    """By shape: the numbers of the wanted blocks, and where each one's entries are in vec(Θ).

    An entrywise norm ignores a block's shape and any zeros, so padding (marked -1) leaves it alone.
    """
    rows, cols = blocks.row_axis, blocks.col_axis
    pads = may_pad and len(rows.size_classes) * len(cols.size_classes) > MAX_SHAPES
    found = defaultdict(list)
    for i, own_rows in rows.size_classes:
        for j, own_cols in cols.size_classes:
            numbers, shape = (
                (i[:, None] * len(cols) + j).ravel(),
                (len(own_rows.T), len(own_cols.T)),
            )
            places = own_rows[:, None, :, None] + rows.length * own_cols[:, None, :]
            places, size = places.reshape(len(numbers), -1), shape[0] * shape[1]
            if pads:
                step = 1 << max(size.bit_length() - 3, 0)  # adds less than a quarter
                shape = (size + -size % step, 1)
                places = np.pad(places, ((0, 0), (0, shape[0] - size)), constant_values=-1)
            if (kept := wanted[numbers]).any():
                found[shape].append((numbers[kept], places[kept]))
    return {
        shape: (np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts]))
        for shape, parts in found.items()
    }


def _gather(entries: Any, places: Indices) -> Any:
    """entries[places], as one sparse product: an atom per block compiles far too slowly."""
    sources = places.ravel(order="F")
    targets = np.flatnonzero(sources >= 0)
    selection = sparse.csc_array(
        (np.ones(len(targets)), (targets, sources[targets])), shape=(len(sources), entries.size)
    )
    return _Gathered(selection @ entries, places.shape, order="F")
