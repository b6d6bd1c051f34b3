"""The free entries of a Newton system whose responses differ, eliminated by compiled loops.

`newton_system` describes the system. From one Newton iteration to the next few responses change
their pattern, so each keeps its factors until it does.
"""

import numpy as np
from numba import types

from blockcvx._utils.arrays import Floats, Indices
from blockcvx.core.partition import Axis

from .compiling import INDICES, MATRIX, VECTOR, inlined, kernel
from .lapack import LOWER, PLAIN, RIGHT, TRANSPOSED, address, potrf, syrk, trsm, trsv
from .loops import at

SPARE_ROOM = 1.3  # for the factors to grow
_INDEX_MATRIX = types.intp[:, ::1]


class Elimination:
    """For each response, with B on its free entries and U on the rank-one unknowns that it touches:

    the Cholesky factor L of I + BGB, and H = UᵀGBL⁻ᵀ. Each block of U is scaled to a largest
    entry of 1, so that under a polyhedral norm it does not change with the other responses.

    Args:
        grams: G, one for all responses or one for each.
    """

    def __init__(self, grams: Floats, axis: Axis, r: int) -> None:
        self._grams = np.ascontiguousarray(grams)
        self._axis = axis
        self._pattern: Floats = np.full(
            (r, 2 * axis.length), np.nan
        )  # B and U, as they were factored
        # For each response: the numbers of free entries and of blocks, and then which they are.
        self._indices = np.zeros((r, 2 + axis.length + len(axis)), np.intp)
        self._factors = np.empty((r, 0))
        self._products = np.empty((len(axis), len(axis)))

    def update(self, roots: Floats, direction: Floats) -> Floats:
        """Factor what has changed. Returns Σ HHᵀ for the unscaled U, in the upper triangle."""
        axis = self._axis
        scale = np.maximum.reduceat(np.abs(direction).max(axis=1), axis.starts[:-1])
        unit = direction / axis.expand(np.where(scale, scale, 1.0))[:, None]
        pattern = np.ascontiguousarray(np.concatenate([roots, unit]).T)
        changed = (pattern != self._pattern).any(axis=1).nonzero()[0]
        most_free = int(np.count_nonzero(roots, axis=0).max())
        needed = most_free * (most_free + np.count_nonzero(scale))
        if needed > self._factors.shape[1]:
            self._factors = np.empty((len(pattern), int(SPARE_ROOM * needed)))
            changed = np.arange(len(pattern))
        if 2 * len(changed) > len(pattern):  # taking their old products back would cost more
            changed = np.arange(len(pattern))
            self._products[:] = 0
            self._indices[:, :2] = 0
        self._pattern = pattern
        factors = self._indices, self._factors, self._products, np.empty(self._products.size)
        if not _factor(self._grams, axis.starts, pattern, changed, *factors, np.zeros(1, np.intp)):
            self._pattern = np.full(pattern.shape, np.nan)
            raise np.linalg.LinAlgError("the Newton system is not positive definite")
        products = self._products * scale
        products *= scale[:, None]
        return products

    def solve(self, right: Floats) -> Floats:
        """B(I + BGB)⁻¹B times each response's column of `right`."""
        result, scratch = np.zeros(right.shape), np.empty(len(right))
        factors = self._pattern, self._indices, self._factors
        _solve(*factors, np.ascontiguousarray(right), scratch, result)
        return result


@inlined
def _gather(gram: Floats, starts: Indices, pattern: Floats, indices: Indices, out: Floats) -> None:
    """Find one response's `indices`, and write I + BGB above UᵀGB, by columns."""
    k = len(gram)
    roots, unit, free, blocks = pattern, pattern[k:], indices[2:], indices[2 + k :]
    m = t = 0
    for i in range(len(starts) - 1):
        is_touched = False
        for j in range(starts[i], starts[i + 1]):
            free[m] = j
            m += roots[j] != 0.0
            is_touched |= unit[j] != 0.0
        blocks[t] = i
        t += is_touched
    indices[0], indices[1] = m, t
    for a in range(m):
        line, column, root = gram[free[a]], out[a * (m + t) :], roots[free[a]]
        for b in range(a, m):
            column[at(b)] = root * line[at(free[at(b)])] * roots[at(free[at(b)])]
        column[a] += 1.0
        for b in range(t):
            i, total = blocks[at(b)], 0.0
            if len(starts) > k:  # every block is one row
                total = line[at(i)] * unit[at(i)]
            else:
                for j in range(starts[i], starts[i + 1]):
                    total += line[at(j)] * unit[at(j)]
            column[at(m + b)] = root * total


@kernel(
    types.boolean(
        *(types.float64[:, :, ::1], INDICES, MATRIX, INDICES),
        *(_INDEX_MATRIX, MATRIX, MATRIX, VECTOR, INDICES),
    )
)
def _factor(
    grams: Floats,
    starts: Indices,
    pattern: Floats,
    changed: Indices,
    indices: Indices,
    factors: Floats,
    products: Floats,
    scratch: Floats,
    failure: Indices,
) -> bool:
    """Replace the `changed` responses' factors, L above H by columns. False if one fails."""
    for c in changed:
        for sign in (-1.0, 1.0):  # take back the old products, and then add the new
            if sign > 0:
                gram = grams[c if len(grams) > 1 else 0]
                _gather(gram, starts, pattern[c], indices[c], factors[c])
            m, t = indices[c, 0], indices[c, 1]
            L, H = address(factors[c], 0), address(factors[c], m)
            if sign > 0 and m:
                potrf(LOWER, m, L, m + t, address(failure, 0))
                if failure[0]:
                    return False
            if not m or not t:
                continue
            if sign > 0:
                trsm(RIGHT, LOWER, TRANSPOSED, PLAIN, t, m, 1.0, L, m + t, H, m + t)
            syrk(LOWER, PLAIN, t, m, sign, H, m + t, 0.0, address(scratch, 0), t)
            blocks = indices[c, 2 + grams.shape[1] :]
            for a in range(t):
                line, column = products[blocks[a]], scratch[a * t :]
                for b in range(a, t):
                    line[at(blocks[at(b)])] += column[at(b)]
    return True


@kernel(types.void(MATRIX, _INDEX_MATRIX, MATRIX, MATRIX, VECTOR, MATRIX))
def _solve(
    roots: Floats,
    indices: Indices,
    factors: Floats,
    right: Floats,
    scratch: Floats,
    out: Floats,
) -> None:
    for c in range(len(indices)):
        m, free = indices[c, 0], indices[c, 2:]
        if not m:
            continue
        for a in range(m):
            scratch[a] = roots[c, free[a]] * right[free[a], c]
        L, x, stride = address(factors[c], 0), address(scratch, 0), m + indices[c, 1]
        trsv(LOWER, PLAIN, PLAIN, m, L, stride, x, 1)
        trsv(LOWER, TRANSPOSED, PLAIN, m, L, stride, x, 1)
        for a in range(m):
            out[free[a], c] = roots[c, free[a]] * scratch[a]
