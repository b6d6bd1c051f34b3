"""The small loops that the kernels are made of, shaped so that they vectorise."""

import numpy as np
from numba import types

from blockcvx._utils.arrays import Floats, Indices

from .compiling import (
    INDICES,
    MATRIX,
    READ_ONLY_MATRIX,
    READ_ONLY_VECTOR,
    VECTOR,
    inlined,
    kernel,
    shared,
)


@inlined
def at(index: int | np.integer) -> np.uintp:
    """An index that numba need not check for counting from the end."""
    return np.uintp(index)


@inlined
def dot(left: Floats, right: Floats, length: int) -> float:
    total = 0.0
    for e in range(length):
        total += left[e] * right[e]
    return total


@inlined
def subtract(target: Floats, factor: float, source: Floats, length: int) -> None:
    for e in range(length):
        target[e] -= factor * source[e]


@inlined
def subtract_products(target: Floats, left: Floats, right: Floats, length: int) -> None:
    for e in range(length):
        target[e] -= left[e] * right[e]


@inlined
def copy(target: Floats, source: Floats, length: int) -> None:
    for e in range(length):
        target[e] = source[e]


@shared
@kernel(types.void(VECTOR, MATRIX, READ_ONLY_VECTOR, types.intp))
def dots(out: Floats, matrix: Floats, vector: Floats, count: int) -> None:
    """out[c] = ⟨matrix[c], vector⟩ for c < count, four at a time to share the loads."""
    length = len(vector)
    tiled = count - count % 4
    for c in range(0, tiled, 4):
        m0 = matrix[c]
        m1 = matrix[c + 1]
        m2 = matrix[c + 2]
        m3 = matrix[c + 3]
        s0 = s1 = s2 = s3 = 0.0
        for e in range(length):
            x = vector[e]
            s0 += m0[e] * x
            s1 += m1[e] * x
            s2 += m2[e] * x
            s3 += m3[e] * x
        out[c] = s0
        out[c + 1] = s1
        out[c + 2] = s2
        out[c + 3] = s3
    for c in range(tiled, count):
        out[c] = dot(matrix[c], vector, length)


@shared
@kernel(types.void(MATRIX, MATRIX, READ_ONLY_MATRIX, INDICES, types.intp))
def subtract_rows(
    target: Floats, factors: Floats, rows: Floats, which: Indices, count: int
) -> None:
    """target[c] -= Σ_q factors[q, c]·rows[which[q]] for q < count, in tiles of 4 by 2."""
    height, length = target.shape
    tiled = count - count % 4
    for q in range(0, tiled, 4):
        r0 = rows[which[q]]
        r1 = rows[which[q + 1]]
        r2 = rows[which[q + 2]]
        r3 = rows[which[q + 3]]
        for c in range(0, height, 2):
            f0 = factors[q, c]
            f1 = factors[q + 1, c]
            f2 = factors[q + 2, c]
            f3 = factors[q + 3, c]
            upper = target[c]
            if c + 1 == height:
                for e in range(length):
                    upper[e] = upper[e] - f0 * r0[e] - f1 * r1[e] - f2 * r2[e] - f3 * r3[e]
                break
            n = c + 1
            lower = target[n]
            g0 = factors[q, n]
            g1 = factors[q + 1, n]
            g2 = factors[q + 2, n]
            g3 = factors[q + 3, n]
            for e in range(length):
                x0 = r0[e]
                x1 = r1[e]
                x2 = r2[e]
                x3 = r3[e]
                first = upper[e] - f0 * x0 - f1 * x1 - f2 * x2 - f3 * x3
                lower[e] = lower[e] - g0 * x0 - g1 * x1 - g2 * x2 - g3 * x3
                upper[e] = first
    for q in range(tiled, count):
        for c in range(height):
            subtract(target[c], factors[q, c], rows[which[q]], length)
