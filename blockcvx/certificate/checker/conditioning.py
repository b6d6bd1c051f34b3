"""A proved lower bound on the least singular value of Z on a subspace (C1 to C3)."""

from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx._utils.rounding import (
    above,
    down,
    gamma,
    norm_above,
    power_of_two_above,
    row_norms_above,
)
from blockcvx.core.partition import Axis

TRIAL_SHIFTS = tuple(2.0**-exponent for exponent in (6, 12, 18, 24, 30, 36, 42))
MAX_UNIT = 2.0**500  # below it, no entry of the Gram matrix overflows


class Conditioning(NamedTuple):
    """‖ZΘ‖ ≥ sigma·‖z‖ for each Θ = Bz of a subspace.

    That Θ is z/row_units on the free entries plus, in each block, its direction times
    z/direction_units.
    """

    sigma: float
    row_units: Floats
    direction_units: Floats


class _ArrowMatrix(NamedTuple):
    """Ĥ, whose only non-zero blocks lie on its diagonal and in its last block row and column."""

    # For each response: the inner products of its free entries, and of the directions with those.
    responses: list[tuple[Floats, Floats]]
    directions: Floats  # the inner products of the directions


def prove_conditioning(
    gram: Floats,
    column_norms: Floats,
    n_samples: int,
    axis: Axis,
    free: Mask,
    direction: Floats,
    shifts: tuple[float, ...] = TRIAL_SHIFTS,
    *,
    data_roundings: int,
) -> Conditioning | None:
    """(C3) A bound for the subspace of `free` and `direction`, or None if none is proved.

    Args:
        gram: the computed ZᵀZ, or one for each response if each has its own Z.
        column_norms: bounds on the norms of Z's columns (F3).
        shifts: the values of τ to try, largest first.
        data_roundings: m₀ of (F2).
    """
    row_units = power_of_two_above(column_norms)
    has_direction = axis.nonzero(direction)
    direction_norms = np.ones(len(axis))
    if any_direction := has_direction.any():
        terms = column_norms * row_norms_above(direction)
        direction_norms = above(axis.sums(terms), axis.largest + 1)
    if not (column_norms.max() < MAX_UNIT and direction_norms.max() < MAX_UNIT):
        return None
    direction_units = power_of_two_above(direction_norms)
    if (
        gram.ndim == 2 and not any_direction and (free == free[:, :1]).all()
    ):  # every response gives the same matrix
        free = free[:, :1]
        direction = direction[:, :1]
    n_unknowns = int(free.sum() + has_direction.sum())
    if n_unknowns > n_samples * free.shape[1] or free.sum(axis=0).max(initial=0) > n_samples:
        return None

    # (C1) In these units no entry of H exceeds 1, even if each term is taken in absolute value.
    gram = gram / row_units
    gram /= row_units[:, None]
    if any_direction:
        direction = direction * (row_units / axis.expand(direction_units))[:, None]
    H = _gram_on_subspace(gram, axis, free, direction, has_direction)
    roundings = n_samples + 2 * data_roundings + free.shape[1] + 2 * axis.largest + 4
    gram_error = above(gamma(roundings) * n_unknowns, 1)

    for shift in shifts:
        if shift <= gram_error:
            break
        try:
            cholesky_error = _cholesky_error(H, shift, n_unknowns)
        except np.linalg.LinAlgError:
            continue
        least_eigenvalue = down(shift - above(gram_error + cholesky_error, 1))
        if least_eigenvalue > 0:
            return Conditioning(float(down(np.sqrt(least_eigenvalue))), row_units, direction_units)
    return None


def _gram_on_subspace(
    gram: Floats, axis: Axis, free: Mask, direction: Floats, has_direction: Mask
) -> _ArrowMatrix:
    """(C1) The computed (ZB)ᵀ(ZB), from a `gram` and a `direction` that are in B's units."""
    directions = np.zeros((0, 0))
    if has_direction.any():
        if gram.ndim == 2:
            products = gram * (direction @ direction.T)
        else:
            products = np.einsum("cab,ac,bc->ab", gram, direction, direction)
        by_block = axis.sums(axis.sums(products).T)
        directions = by_block[has_direction][:, has_direction]
    responses = []
    for c in np.nonzero(free.any(axis=0))[0]:
        lines = (gram if gram.ndim == 2 else gram[c])[free[:, c]]
        coupling = lines.T[:0]
        if len(directions):
            coupling = axis.sums((lines * direction[:, c]).T)[has_direction]
        responses.append((lines[:, free[:, c]], coupling))
    return _ArrowMatrix(responses, directions)


def _cholesky_error(H: _ArrowMatrix, shift: float, n_unknowns: int) -> float:
    """(C2) Factor Ĥ − shift·I ≈ LLᵀ, and bound the norm of the difference by multiplying out."""
    error = 0.0
    squares = 0.0  # of L's entries
    schur_complement = H.directions - shift * np.eye(len(H.directions))
    for diagonal_block, coupling in H.responses:
        shifted = diagonal_block - shift * np.eye(len(diagonal_block))
        factor = np.linalg.cholesky(shifted)
        error += norm_above(shifted - factor @ factor.T)
        squares += np.vdot(factor, factor)
        if len(H.directions):
            border = np.linalg.solve(factor, coupling.T).T
            error += 2 * norm_above(coupling - border @ factor.T)
            squares += np.vdot(border, border)
            schur_complement -= border @ border.T
    if len(H.directions):
        factor = np.linalg.cholesky(schur_complement)
        error += norm_above(schur_complement - factor @ factor.T)
        squares += np.vdot(factor, factor)
    n_responses = len(H.responses)
    magnitude = above(squares + 3 * n_unknowns, n_unknowns**2 + 2 * n_responses + 2)
    return above(error + gamma(2 * n_unknowns + 3) * magnitude, 2 * n_responses + 3)
