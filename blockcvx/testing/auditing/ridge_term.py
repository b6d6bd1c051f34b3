"""The evidence that a solver added μ‖Θ‖²/2 to the objective.

Then each non-zero block has ⟨Θ_i, X_iᵀR⟩/d = λ·w_i‖Θ_i‖ + μ‖Θ_i‖², which is linear in λ and μ.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from blockcvx._utils.arrays import Floats
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError
from blockcvx.penalties import ElasticNet, is_rigorous
from blockcvx.penalties.base import block_sum

from .causes import MOST_LEFT, Cause, Diagnosis, is_beyond_chance
from .hypotheses import weights_can_be_units, with_unweighted_ridge
from .misfit import Misfit
from .optimality import OptimalityTest, passes


class _Ridge(NamedTuple):
    """The term μ‖Θ‖²/2, or μ·Σ w‖Θ_i‖²/2, beside the norm at `lam`."""

    mu: float
    lam: float
    is_weighted: bool
    left: float  # the share of the KKT residual that it does not explain
    is_evidence: bool


def as_ridge(test: OptimalityTest, misfit: Misfit) -> Diagnosis | None:
    """The diagnosis if the KKT residual is a multiple of Θ, at the λ given or at another."""
    for ridge in (ridge for ridge in _fitted_ridges(test, misfit) if ridge.is_evidence):
        term = "μ·Σ w‖Θ_i‖²/2" if ridge.is_weighted else "μ‖Θ‖²/2"
        words = f"a ridge term {term}, where μ = {ridge.mu:.4g}"
        if ridge.lam != test.lam:
            words += f", and with {ridge.lam:.4g} as the λ of the norm"
        with suppress(InputError):  # too extreme a ratio
            if (stated := _as_elastic_net(test, ridge)) is None:
                hint = f"All but {100 * ridge.left:.2g}% of the KKT residual is due to {words}."
                return Diagnosis((hint,), Cause.RIDGE_TERM)
            problem, theta = stated
            lam = ridge.lam + ridge.mu
            if passes(problem, lam, theta, test.tol):
                hint = f"Θ passes with {words}: an elastic net of l1_ratio {ridge.lam / lam:.6g}."
                solved = (problem, lam) if theta is test.answer.theta else None
                return Diagnosis((hint,), Cause.RIDGE_TERM, solved=solved)
    return None


def resembles_ridge(test: OptimalityTest, misfit: Misfit) -> bool:
    """Whether a ridge term fits Θ, if only by chance."""
    return any(_fitted_ridges(test, misfit))


def _fitted_ridges(test: OptimalityTest, misfit: Misfit) -> Iterator[_Ridge]:
    """Those that explain the residual, the simplest first."""
    # The size of an elastic net's own ridge term is among the conventions.
    if test.problem.penalty.ridge or test.answer.is_infinite:
        return
    blocks, weights = test.problem.blocks, test.problem.weights
    finite = np.where(np.isfinite(weights), weights, 0.0)
    norms = misfit.norms(blocks)
    used = norms > 0
    pulls = blocks.per_block(block_sum, misfit.gradient * misfit.theta)[used] / norms[used]
    sizes = blocks.per_block(block_sum, misfit.theta**2)[used] / norms[used]
    w = finite[used]

    def residual(lam: float, ridge: Floats | float = 0.0) -> float:
        return float(misfit.under(blocks, weights, lam, ridge).max())

    for is_lam_fitted in (False, True):
        error = float(misfit.as_given.max())
        if is_lam_fitted:  # the ridge term must explain what another λ alone does not
            error = min(error, residual(*_least_squares([w], pulls)))
        for is_weighted in (False, True) if (w != 1).any() else (False,):
            slopes = w * sizes if is_weighted else sizes
            if is_lam_fitted:
                mu, lam = _least_squares([slopes, w], pulls)
            else:
                (mu,), lam = _least_squares([slopes], pulls - test.lam * w), test.lam
            if mu > 0 and lam >= 0:
                left = residual(lam, mu * test.answer.entries_of(finite) if is_weighted else mu)
                if left < MOST_LEFT * error:
                    is_evidence = is_beyond_chance(left, error, misfit.n_blocks - 1 - is_lam_fitted)
                    yield _Ridge(mu, lam, is_weighted, left / error, is_evidence)


def _least_squares(columns: list[Floats], target: Floats) -> list[float]:
    """The columns are scaled first, as they are in unrelated units."""
    matrix = np.column_stack(columns)
    scales = np.abs(matrix).max(axis=0, initial=np.finfo(float).tiny)
    return (np.linalg.lstsq(matrix / scales, target)[0] / scales).tolist()


def _as_elastic_net(test: OptimalityTest, ridge: _Ridge) -> tuple[Problem, Floats] | None:
    """The problem with the ridge term, and the answer as its Θ. None if it cannot be stated."""
    problem, theta = test.problem, test.answer.theta
    weights = problem.weights
    is_plain = ridge.is_weighted or np.isin(weights, (1, np.inf)).all()
    can_be_stated = is_plain or (weights.all() and weights_can_be_units(weights))
    if not (can_be_stated and is_rigorous(problem.penalty) and ridge.lam):
        return None
    penalty = ElasticNet(ridge.lam / (ridge.lam + ridge.mu), problem.penalty)
    problem = problem.restated(penalty=penalty, copy_X=False)
    return (problem, theta) if is_plain else with_unweighted_ridge(problem, theta)
