"""Dual norms by conic solves, many blocks at a time."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx._utils.progress import track
from blockcvx.penalties.base import Shape

from .conic import ConicForm, joined, solve_conic
from .conic.equilibration import equilibrate

# A unit ball this many times longer than it is typically wide counts as unbounded.
MAX_ELONGATION = 1e7
BATCH_SIZE = 20_000  # the coefficients of the copies that are solved together
# A function that is not homogeneous is tried on blocks of these sizes, to find where it is linear.
SIZES = 2.0 ** np.arange(-80, 81)
LINEAR = 1e-6  # a relative change of slope that counts as none
KINKED = 1e-3  # with a larger change between the two smallest sizes, it is curved at zero
LEVEL_STEP = 64
LEVEL_STEP_ON_BASE = 4
MAX_LEVELS = 3
BIAS_MARGIN = 3  # for the rays that are not tried
LEAST_RISE = 2e-6  # of f(0): a smaller one is lost in its rounding


class Level(NamedTuple):
    """A rise over f(0), and the share by which the slope up to it may exceed that at zero."""

    rise: float
    bias: float = 0.0


def linear_level(function: Callable[[Floats], float], probe: Floats) -> Level | None:
    """A level up to which f is all but linear along each ray. None if f has no kink at zero."""
    at_zero = function(0 * probe)
    if not np.isfinite(at_zero):
        return None
    levels = [_level_on_ray(function, at_zero, ray) for ray in (probe, abs(probe), -abs(probe))]
    rise = min(level.rise for level in levels)
    return Level(rise, max(level.bias for level in levels)) if 0 < rise < np.inf else None


def _level_on_ray(function: Callable[[Floats], float], at_zero: float, ray: Floats) -> Level:
    """Along a ray the slope can only grow. A rise of zero means that there is no kink."""

    def rise(size: float) -> float:
        return function(size * ray) - at_zero

    first = bisect_left(SIZES, True, key=lambda size: abs(rise(size)) > LEAST_RISE * abs(at_zero))
    if first >= len(SIZES) - 1:
        return Level(0.0)
    size = SIZES[first]
    slope = rise(size) / size
    if slope == np.inf:  # the ray leaves the domain at once
        return Level(np.inf)
    growth = rise(2 * size) / (2 * size) / slope - 1
    if not (slope > 0 and growth <= KINKED):
        return Level(0.0)
    bend = bisect_left(SIZES, True, lo=first + 1, key=lambda s: rise(s) / s > slope * (1 + LINEAR))
    return Level(rise(SIZES[max(bend - 3, first)]), BIAS_MARGIN * max(growth, LINEAR))


class UnitBall:
    """The blocks at which the linear cost of `form` is at most `base` plus a rise, over that rise.

    The first variables of `form` are the block's entries, row after row.
    """

    def __init__(self, form: ConicForm, shape: Shape, level: Level, base: float) -> None:
        rise, self._bias = level
        budget = ConicForm.of_inequalities(form.c[None], np.array([base - form.offset + rise]))
        ball, _ = joined([form.without_cost(), budget])
        scaling = equilibrate(ball)
        self._ball = scaling.apply(ball)
        self._units = scaling.units[: shape[0] * shape[1]] / rise

    def is_bounded(self, probes: Floats) -> bool:
        """If it is not, then for almost every S the dual norm of S or of −S is infinite."""
        lengths, errors = self._support_function(probes.reshape(len(probes), -1))
        return bool(((lengths < MAX_ELONGATION) & (errors < 1e-3 * (lengths + 1e-3))).all())

    def dual_norms(self, stack: Floats) -> tuple[Floats, Floats]:
        """The most that ⟨S, B⟩ can be in the ball, for each S, and the solver's error in it."""
        directions = stack.reshape(len(stack), -1) * self._units
        maxima = np.abs(directions).max(axis=1)
        nonzero = maxima.nonzero()[0]
        # A semidefinite cone is dense in the solver's linear system.
        size = self._ball.n_coefficients + self._ball.cones.n_rows["psd"] ** 2 // 10
        step = max(BATCH_SIZE // size, 1)
        batches = [nonzero[start : start + step] for start in range(0, len(nonzero), step)]
        results = np.zeros((2, len(stack)))
        for batch in track(batches, "Dual norms", len(batches)):
            results[:, batch] = self._support_function(directions[batch] / maxima[batch, None])
        norms, errors = results * maxima
        return norms, errors + self._bias * norms

    def _support_function(self, directions: Floats) -> tuple[Floats, Floats]:
        """Of the scaled ball, in each of these directions; and its errors."""
        copies, rows = self._ball.tiled(np.ones(len(directions)))
        costs = np.zeros((len(directions), self._ball.n_variables))
        costs[:, : directions.shape[1]] = -directions
        found = solve_conic(replace(copies, c=costs.ravel()), is_scaled=True)
        if not found.is_solved:
            return np.zeros(len(directions)), np.full(len(directions), np.inf)
        lengths = -np.einsum("ij,ij->i", costs, found.x.reshape(costs.shape))
        return np.maximum(lengths, 0.0), found.errors_of_copies(rows)


def limit_of_balls(
    form: ConicForm, shape: Shape, level: Level, base: float, probes: Floats
) -> UnitBall | None:
    """The ball at the first level below which it no longer grows.

    None if it keeps growing, as it does along a direction in which the function starts out flat.
    """
    step = LEVEL_STEP
    if base:  # which a lower level would be lost in
        step = LEVEL_STEP_ON_BASE
        level = Level(step * level.rise, step * level.bias)
    ball = UnitBall(form, shape, level, base)
    for _ in range(MAX_LEVELS):
        if not ball.is_bounded(probes):
            return None
        level = level._replace(rise=level.rise / step)
        lower = UnitBall(form, shape, level, base)
        (norms, errors), (limits, limit_errors) = ball.dual_norms(probes), lower.dual_norms(probes)
        allowed = np.minimum(errors + limit_errors, KINKED * norms.max())
        if np.isfinite(limit_errors).all() and (limits - norms <= allowed).all():
            return ball
        ball = lower
    return None
