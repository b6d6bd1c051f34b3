"""The other problems that a solver may have solved, each with its difference in words."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.core.problem import Problem
from blockcvx.penalties import L1, L2, LInf, Penalty

from .spectral import Spectral

Changes = tuple[str, ...]  # how a problem differs from the one given, in words


class Preprocessing(NamedTuple):
    """What a solver did to the data."""

    fit_intercept: bool
    standardize: bool
    theta_is_scaled: bool  # Θ was not brought back to the user's units
    sample_weight: Floats | None


def preprocessings(problem: Problem) -> Iterator[tuple[Preprocessing, Changes]]:
    """The problem's own preprocessing, and then the others."""
    problem.require_samples()
    centred = problem.fit_intercept
    scaled = problem.standardize
    intercepts = [(centred, ""), (not centred, "no intercept" if centred else "an intercept")]
    scalings = [
        (scaled, False, ""),
        (not scaled, False, "no standardisation" if scaled else "standardisation of X"),
        (True, True, "standardisation of X, and Θ left in the standardised units"),
    ]
    samples: list[tuple[Floats | None, str]] = [(problem.sample_weight, "")]
    if problem.sample_weight is not None:
        samples.append((None, "no sample weights"))
    for intercept, scaling, sample in product(intercepts, scalings, samples):
        fit_intercept, intercept_change = intercept
        standardize, theta_is_scaled, scaling_change = scaling
        sample_weight, sample_change = sample
        changes = tuple(filter(None, (intercept_change, scaling_change, sample_change)))
        yield Preprocessing(fit_intercept, standardize, theta_is_scaled, sample_weight), changes


def penalties(problem: Problem) -> Iterator[tuple[Penalty, Changes]]:
    """The problem's own penalty, and then the other norms that differ from it on its blocks."""
    yield problem.penalty, ()
    others: list[tuple[Penalty, str]] = [
        (L2(), "the ℓ2 (Frobenius) norm, L2(),"),
        (LInf(), "the ℓ∞ norm, LInf(),"),
        (L1(), "the ℓ1 norm, L1(),"),
    ]
    sides = problem.blocks.row_axis.largest, problem.blocks.col_axis.largest
    if min(sides) > 1:
        others.append((Spectral(), "the spectral norm"))
    if max(sides) == 1:  # they are all the absolute value
        others = [] if problem.penalty in dict(others) else others[2:]
    for penalty, name in others:
        if penalty != problem.penalty:
            yield penalty, (f"{name} on each block",)


def weightings(problem: Problem) -> Iterator[tuple[Floats, Changes]]:
    """The problem's own weights, and then the other rules. Zero and infinite weights are kept."""
    given = problem.weights
    seen = [given]
    yield given, ()
    rows = problem.blocks.row_axis.sizes[:, None].astype(float)
    entries = rows * problem.blocks.col_axis.sizes
    for values, name in (
        (1.0, "unit weights"),
        (np.sqrt(entries), "√size weights (sqrt of each block's number of entries)"),
        (np.sqrt(rows), "√size weights (sqrt of each block's number of rows)"),
        (entries, "size weights (each block's number of entries)"),
        (rows, "size weights (each block's number of rows)"),
    ):
        weights = np.where((given > 0) & np.isfinite(given), values, given)
        if not any(np.array_equal(weights, other) for other in seen):
            seen.append(weights)
            yield weights, (name,)


def lam_factors(problem: Problem, standardize: bool) -> Iterator[tuple[float, Changes]]:
    """Multiples of λ that a differently scaled objective amounts to."""
    d, r = problem.Y.shape
    yield 1.0, ()
    named = [
        (1 / d, "a loss without 1/d, ½‖Y − XΘ‖², which amounts to λ/d"),
        (1 / 2, "a loss without ½, ‖Y − XΘ‖²/d, which amounts to λ/2"),
        (1 / (2 * d), "a loss without ½ and 1/d, ‖Y − XΘ‖², which amounts to λ/2d"),
        (2, "twice the λ given, as if the loss had been halved once more"),
        (d, "d times the λ given, as if the loss had been divided by d once more"),
        (r, "a loss averaged over the r responses, which amounts to r·λ"),
    ]
    if standardize and d > 1:
        named.append((np.sqrt(d), "columns of unit norm, which amounts to λ·√d"))
        named.append((np.sqrt(d / (d - 1)), "standard deviations with the divisor d − 1"))
    yield from ((float(factor), (name,)) for factor, name in named if factor != 1)
