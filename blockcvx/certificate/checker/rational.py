"""Checking a rational candidate in exact arithmetic, for polyhedral penalties (X1 to X4)."""

from dataclasses import replace

import numpy as np
from flint import fmpq, fmpz, nmod_mat

from blockcvx._utils.arrays import Floats, Mask, Objects
from blockcvx._utils.rounding import above, norm_above
from blockcvx.core.problem import Problem
from blockcvx.core.rational import (
    MAX_UNKNOWNS,
    Atom,
    RationalColumn,
    RationalTheta,
    fits_exact_arithmetic,
    null_space,
)

from .column import ColumnClaims

MAX_NULL_SPACE_UNKNOWNS = 200
PRIME = 2**61 - 1


def claims_from_rational(
    known: ColumnClaims,
    theta: RationalTheta,
    *,
    problem: Problem,
    lam: float,
    j: int,
    support: Mask,
    user_theta: Floats,
) -> ColumnClaims | None:
    """`known` with what `theta` adds to it; None unless that is exactly optimal.

    `support` and `user_theta` are those of block column j.
    """
    if not fits_exact_arithmetic(problem, support | known.open_blocks(support)):
        return None
    column = RationalColumn(problem, lam, j, support)
    if theta.numerators.size != len(column.rows) * len(column.responses) or not theta.in_range:
        return None
    theta = theta._replace(numerators=theta.numerators.reshape(-1, len(column.responses)))
    claims = _claims_if_optimal(known, column, theta, support, user_theta)
    if claims is None:
        return None

    # (X4)
    with_ties = support | ~claims.below_one
    has_only_ties = (with_ties != support).any() and (claims.upper <= 1).all()
    if has_only_ties and claims.unique is not False and fits_exact_arithmetic(problem, with_ties):
        wider = RationalColumn(problem, lam, j, with_ties)
        padded = np.zeros((len(wider.rows), len(wider.responses)), dtype=object)
        padded[np.isin(wider.rows, column.rows)] = theta.numerators
        theta = theta._replace(numerators=padded)
        reopened = replace(claims, unique=None)
        tied = _claims_if_optimal(reopened, wider, theta, with_ties, user_theta)
        claims.unique_with_ties = None if tied is None else tied.unique
    return claims


def _claims_if_optimal(
    known: ColumnClaims,
    column: RationalColumn,
    theta: RationalTheta,
    support: Mask,
    user_theta: Floats,
) -> ColumnClaims | None:
    """(X1 to X3) `known` with what an optimal `theta` adds to it. None if it is not optimal."""
    # `values`, `costs`, `residual` and `correlations` are the true ones times the denominator.
    denominator = fmpz(theta.denominator)
    values = theta.numerators * fmpq(1)
    costs = column.penalty_terms(values)
    residual = column.residual(theta)
    correlations = column.split(column.correlation(residual))
    dual_norms = [column.dual_norm(block) / denominator for block in correlations]

    # (X1)
    standardised = column.split(values * column.scale)
    for b, t in enumerate(column.thresholds):
        inner_product = (correlations[b] * standardised[b]).sum()
        if dual_norms[b] > t or inner_product != costs[b] * denominator:
            return None

    # (X2)
    ratios = {
        i: dual_norms[b] / t for b, i in enumerate(column.blocks) if (t := column.thresholds[b])
    }
    open_blocks = np.flatnonzero(known.open_blocks(support))
    for i, t in zip(open_blocks, column.thresholds_of(open_blocks), strict=True):
        correlation = column.correlation(residual, column.problem.blocks.row_axis.block(i))
        ratios[i] = column.dual_norm(correlation) / denominator / t
    narrowed = known.narrowed({int(i): (ratio, ratio) for i, ratio in ratios.items()}, support)

    unique = known.unique
    if unique is None:
        subgradients = [
            correlation / (denominator * (t or 1))
            for correlation, t in zip(correlations, column.thresholds, strict=True)
        ]
        unique = _is_unique(column, values, subgradients, sum(costs, fmpq(0)))
    nonzero = np.zeros(len(support), dtype=bool)
    nonzero[column.blocks] = column.axis.nonzero(values != 0)[: len(column.blocks)]
    return replace(
        narrowed,
        always_nonzero=nonzero if unique else known.always_nonzero,
        sometimes_zero=known.sometimes_zero | ~nonzero,
        unique=unique,
        distance=_distance(column, theta, user_theta) if unique else None,
    )


def _is_unique(
    column: RationalColumn, theta: Objects, subgradients: list[Objects], cost: fmpq
) -> bool | None:
    """(X3) True by the rank of Z on a subspace; False only by showing a second solution.

    `cost` is the penalty of `theta`, which may be any positive multiple of a solution.
    """
    atoms: list[Atom] = []
    for b, (t, subgradient) in enumerate(zip(column.thresholds, subgradients, strict=True)):
        if t == 0:
            atoms += column.unit_atoms(b, np.ones(subgradient.shape, bool))
        # All solutions have the same penalty, so if one has none, none has.
        elif cost != 0 and column.dual_norm(subgradient) == 1:
            free, direction = column.penalty.exact_span(subgradient)
            atoms += column.unit_atoms(b, free)
            atoms += [column.atom(b, direction)] if direction.any() else []
        if len(atoms) > MAX_UNKNOWNS:
            return None
    if not atoms:
        return True
    hessian = column.hessian(atoms)
    if nmod_mat(hessian.numer_denom()[0], PRIME).rank() == len(atoms):
        return True
    if len(atoms) > MAX_NULL_SPACE_UNKNOWNS:
        return None
    null_vectors = [column.combine(atoms, vector) for vector in null_space(hessian)]
    for flat in null_vectors:
        step = flat * ((np.abs(theta).max() or 1) / np.abs(flat).max() / 2**400)
        if any(sum(column.penalty_terms(theta + move)) == cost for move in (step, -step)):
            return False
    return None if null_vectors else True


def _distance(column: RationalColumn, theta: RationalTheta, user_theta: Floats) -> float:
    """A bound on the distance from the user's Θ to `theta`, without the intercept."""
    is_predictor = column.rows < len(user_theta)
    rows = column.rows[is_predictor]
    nearest = theta.to_floats()[is_predictor]
    bound = np.abs(user_theta)
    bound[rows] = above(np.abs(user_theta[rows] - nearest) + np.spacing(np.abs(nearest)), 2)
    return float(norm_above(bound))
