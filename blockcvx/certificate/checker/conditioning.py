"""A proved lower bound on the least singular value of Z on a pattern (C1 to C3)."""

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
    """‖Z·Θ‖ ≥ sigma·‖z‖, where Θ is z/row_units on the free entries plus, in each block, its
    direction times z/level_units."""

    sigma: float
    row_units: Floats
    level_units: Floats


def prove_conditioning(
    gram: Floats,
    norms: Floats,
    n_samples: int,
    axis: Axis,
    free: Mask,
    direction: Floats,
    shifts: tuple[float, ...] = TRIAL_SHIFTS,
    *,
    data_roundings: int,
) -> Conditioning | None:
    """`gram` is the computed ZᵀZ and `norms` bounds Z's columns. None if nothing is proved."""
    row_units = power_of_two_above(norms)
    has_level, extent = axis.nonzero(direction), np.ones(len(axis))
    if any_level := has_level.any():
        extent = above(axis.sums(norms * row_norms_above(direction)), axis.largest + 1)
    if not (norms.max() < MAX_UNIT and extent.max() < MAX_UNIT):
        return None
    level_units = power_of_two_above(extent)
    if not any_level and (free == free[:, :1]).all():
        free, direction = free[:, :1], direction[:, :1]  # every response gives the same matrix
    n_unknowns = int(free.sum() + has_level.sum())
    if n_unknowns > n_samples * free.shape[1] or free.sum(axis=0).max(initial=0) > n_samples:
        return None

    # (C1) In these units no entry of H exceeds 1, even if each term is taken in absolute value.
    gram = gram / row_units
    gram /= row_units[:, None]
    levels = np.zeros((0, 0))
    if any_level:
        direction = direction * (row_units / axis.expand(level_units))[:, None]
        levels = axis.sums(axis.sums(gram * (direction @ direction.T)).T)[has_level][:, has_level]
    parts = []
    for c in np.nonzero(free.any(axis=0))[0]:
        lines = gram[free[:, c]]
        coupling = axis.sums((lines * direction[:, c]).T)[has_level] if len(levels) else lines.T[:0]
        parts.append((lines[:, free[:, c]], coupling))
    roundings = n_samples + 2 * data_roundings + free.shape[1] + 2 * axis.largest + 4
    formation = above(gamma(roundings) * n_unknowns, 1)

    for shift in shifts:
        if shift <= formation:
            break
        try:
            misfit = _factorisation_misfit(parts, levels, shift, n_unknowns)
        except np.linalg.LinAlgError:
            continue
        least = down(shift - above(formation + misfit, 1))  # (C3)
        if least > 0:
            return Conditioning(float(down(np.sqrt(least))), row_units, level_units)
    return None


def _factorisation_misfit(
    parts: list[tuple[Floats, Floats]], levels: Floats, shift: float, n_unknowns: int
) -> float:
    """Factor H − shift·I ≈ LLᵀ, and bound the norm of the difference by multiplying out (C2)."""
    misfit, size, remaining = 0.0, 0.0, levels - shift * np.eye(len(levels))
    for own, coupling in parts:
        shifted = own - shift * np.eye(len(own))
        factor = np.linalg.cholesky(shifted)
        misfit += norm_above(shifted - factor @ factor.T)
        size += np.vdot(factor, factor)
        if len(levels):
            border = np.linalg.solve(factor, coupling.T).T
            misfit += 2 * norm_above(coupling - border @ factor.T)
            size += np.vdot(border, border)
            remaining -= border @ border.T
    if len(levels):
        factor = np.linalg.cholesky(remaining)
        misfit += norm_above(remaining - factor @ factor.T)
        size += np.vdot(factor, factor)
    magnitude = above(size + 3 * n_unknowns, n_unknowns**2 + 2 * len(parts) + 2)
    return above(misfit + gamma(2 * n_unknowns + 3) * magnitude, 2 * len(parts) + 3)
