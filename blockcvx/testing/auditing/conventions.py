"""The other problems that a solver may have solved, each with its difference in words."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx._utils.text import plain
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError
from blockcvx.penalties import L1, L2, ElasticNet, LInf, Penalty, is_rigorous

from .reference_class import ReferenceClass
from .spectral import Spectral

Changes = tuple[str, ...]  # how a problem differs from the one given, in words


class Preprocessing(NamedTuple):
    """What a solver did to the data."""

    fit_intercept: bool
    standardize: bool
    theta_is_scaled: bool  # Θ was not brought back to the user's units
    sample_weight: Floats | None


class Regulariser(NamedTuple):
    """What a solver penalised: `lam_factor` times `penalty`."""

    penalty: Penalty
    lam_factor: float = 1.0
    is_ridge_weighted: bool = True


def preprocessings(problem: Problem, given: Problem) -> Iterator[tuple[Preprocessing, Changes]]:
    """The own preprocessing of `problem`, which is a datafit of `given`, and then the others."""
    centred = problem.fit_intercept
    scaled = problem.standardize
    intercepts = [(centred, ""), (not centred, "no intercept" if centred else "an intercept")]
    scalings = [
        (scaled, False, ""),
        (not scaled, False, "no standardisation" if scaled else "standardisation of X"),
        (True, True, "standardisation of X, and Θ left in the standardised units"),
    ]
    own, stated = problem.sample_weight, given.sample_weight
    samples: list[tuple[Floats | None, str]] = [(own, "")]
    # Weights that a datafit has made are what its convention consists of.
    if own is not None and stated is not None and np.array_equal(own, stated):
        samples.append((None, "no sample weights"))
    for intercept, scaling, sample in product(intercepts, scalings, samples):
        fit_intercept, intercept_change = intercept
        standardize, theta_is_scaled, scaling_change = scaling
        sample_weight, sample_change = sample
        changes = tuple(filter(None, (intercept_change, scaling_change, sample_change)))
        yield Preprocessing(fit_intercept, standardize, theta_is_scaled, sample_weight), changes


def regularisers(problem: Problem, theta: Floats) -> Iterator[tuple[Regulariser, Changes]]:
    """The problem's own penalty, and then the others that could have given Θ."""
    penalty = problem.penalty
    yield Regulariser(penalty), ()
    if isinstance(penalty, ElasticNet):
        yield from _elastic_nets(problem, penalty)
    else:
        yield from ((Regulariser(norm), changes) for norm, changes in _norms(problem, penalty))
    if problem.loss.couples_responses and is_rigorous(penalty) and not penalty.constrains:
        for c in np.flatnonzero(~theta.any(axis=0))[:1].tolist():
            name = plain(repr(problem.response_names[c])) if problem.response_names else c
            words = f"class {name} as a reference class, whose coefficients are held at zero"
            yield Regulariser(ReferenceClass(penalty, c)), (words,)


def _elastic_nets(problem: Problem, penalty: ElasticNet) -> Iterator[tuple[Regulariser, Changes]]:
    ratio = penalty.l1_ratio
    ridge = penalty.ridge
    # The factors on the norm and on ‖B‖²/2
    terms = [
        (ratio, 0.0, "the ridge term left out"),
        (1.0, 0.0, "l1_ratio = 1, which has no ridge term"),
        (ratio, 2 * ridge, "a ridge term without ½"),
        (ridge, ratio, "l1_ratio reversed, as the share of the ridge term"),
    ]
    if problem.is_least_squares and problem.Y.shape[1] == 1:
        y = problem.Y[:, 0]
        centre = np.average(y, weights=problem.sample_weight) if problem.fit_intercept else 0.0
        if deviation := np.sqrt(np.average((y - centre) ** 2, weights=problem.sample_weight)):
            words = f"y rescaled as in glmnet, which divides the ridge term by {deviation:.6g}"
            terms.append((ratio, ridge / deviation, words))
    for on_norm, on_ridge, words in terms:
        if not np.allclose((on_norm, on_ridge), (ratio, ridge), atol=0):
            total = on_norm + on_ridge
            with suppress(InputError):  # too extreme a ratio
                yield Regulariser(ElasticNet(on_norm / total, penalty.base), total), (words,)
    yield Regulariser(penalty, is_ridge_weighted=False), ("a ridge term that is not weighted",)
    for norm, changes in _norms(problem, penalty.base):
        if is_rigorous(norm):
            yield Regulariser(ElasticNet(ratio, norm)), changes


def _norms(problem: Problem, own: Penalty) -> Iterator[tuple[Penalty, Changes]]:
    """The norms that differ from `own` on the problem's blocks."""
    others: list[tuple[Penalty, str]] = [
        (L2(), "the ℓ2 (Frobenius) norm, L2(),"),
        (LInf(), "the ℓ∞ norm, LInf(),"),
        (L1(), "the ℓ1 norm, L1(),"),
    ]
    sides = problem.blocks.row_axis.largest, problem.blocks.col_axis.largest
    if min(sides) > 1:
        others.append((Spectral(), "the spectral norm"))
    if max(sides) == 1:  # they are all the absolute value
        others = [] if own in dict(others) else others[2:]
    for penalty, name in others:
        if penalty != own:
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


def conventional_lams(
    problem: Problem, lam: float, standardize: bool
) -> Iterator[tuple[float, Changes]]:
    """`lam`, and then what it amounts to in each differently scaled objective."""
    yield lam, ()
    n_rows = len(problem.Y)
    r = problem.theta_shape[1]
    counts = np.count_nonzero(~np.isnan(problem.Y), axis=1) / r
    d = counts.sum() if problem.task is not None or problem.n_missing else n_rows
    named = [
        *_without_factors(problem, d),
        (2, "twice the λ given, as if the loss had been halved once more"),
        (d, "d times the λ given, as if the loss had been divided by d once more"),
    ]
    if problem.task is not None:
        named.append((r, "a loss divided by r, as in a mean over all rows, which amounts to r·λ"))
    else:
        named.append((r, "a loss averaged over the r responses, which amounts to r·λ"))
    if problem.n_missing:
        named.append((n_rows / d, "a loss divided by all rows, with missing responses or not"))
    total = d
    if problem.sample_weight is not None and not problem.is_least_squares:
        total = counts @ problem.sample_weight
        named.append((1 / total, "a weighted sum as the loss, which amounts to λ/Σ sample weights"))
    if problem.loss.has_classes and lam:
        words = "scikit-learn's C set to the λ given, which amounts to λ = 1/(C·d)"
        named.append((1 / (lam * total) / lam, words))
    if standardize and n_rows > 1:
        named.append((np.sqrt(n_rows), "columns of unit norm, which amounts to λ·√d"))
        named.append((np.sqrt(n_rows / (n_rows - 1)), "standard deviations with the divisor d − 1"))
    yield from ((float(factor * lam), (name,)) for factor, name in named if factor != 1)


def _without_factors(problem: Problem, d: float) -> list[tuple[float, str]]:
    """The multiples of λ for a loss that is summed, doubled or both."""
    loss = problem.loss
    if loss.is_quadratic:
        summed = "a loss without 1/d, ½‖Y − XΘ‖²"
        doubled = "a loss without ½, ‖Y − XΘ‖²/d"
        both = "a loss without ½ and 1/d, ‖Y − XΘ‖²"
    else:
        summed = "a summed loss, without 1/d" + ", as for scikit-learn's C = 1/λ" * loss.has_classes
        doubled = f"twice the loss, as in {loss.name_of_double}"
        both = f"{doubled}, and without 1/d"
    return [
        (1 / d, f"{summed}, which amounts to λ/d"),
        (1 / 2, f"{doubled}, which amounts to λ/2"),
        (1 / (2 * d), f"{both}, which amounts to λ/2d"),
    ]
