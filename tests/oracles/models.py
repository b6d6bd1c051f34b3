"""Convex models with a known τ*, from CVXPY models that use nothing of blockcvx.

`python -m tests.oracles.models 500 0` compares `certify` with them on 500 seeds from 0, and
with the proved certificate on as many problems, through `Model.from_problem` and restated.
"""

import sys
import warnings
from collections import Counter
from typing import NamedTuple

import cvxpy as cp
import numpy as np

import blockcvx as bc

KINDS = ("sign", "box", "simplex", "quantile", "square root", "fused")
NORMS = {
    bc.LInf(): lambda block: cp.max(cp.abs(block)),
    bc.L2(): lambda block: cp.norm(block, "fro"),
    bc.L1(): lambda block: cp.sum(cp.abs(block)),
}
SCORES = (0.98, 1.02, 0.98, 1.02, 0.6, 1.5)
ACCURATE = {"solver": cp.CLARABEL, "tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}


class Instance(NamedTuple):
    model: bc.Model
    lam: float
    support: np.ndarray
    score: float  # τ*


def loss_and_constraints(kind, theta, X, Y):
    d = len(X)
    residual = Y - X @ theta
    squares = cp.sum_squares(residual) / (2 * d)
    if kind == "quantile":
        residual -= np.ones((d, 1)) @ cp.Variable((1, Y.shape[1]))
        return cp.sum(cp.maximum(0.3 * residual, -0.7 * residual)) / d, []
    if kind == "square root":
        return cp.norm(residual, "fro") / np.sqrt(d), []
    if kind == "fused":
        return squares + 0.05 * cp.sum(cp.abs(cp.diff(theta, axis=0))), []
    if kind == "box":
        return squares, [theta >= -0.02, theta <= 0.6]
    return squares, [theta >= 0, *([cp.sum(theta, axis=0) == 1] if kind == "simplex" else [])]


def least_score(loss, constraints, active, inactive, zeros):
    """τ*, by the iteration τ ← τ + (restricted optimum − optimum at τ)/(inactive penalty)."""
    restricted = cp.Problem(cp.Minimize(loss + active), constraints + zeros).solve(**ACCURATE)
    tau = cp.Parameter(nonneg=True, value=0.0)
    whole = cp.Problem(cp.Minimize(loss + active + tau * inactive), constraints)
    while (drop := restricted - whole.solve(**ACCURATE)) > 3e-9 * restricted:
        tau.value = tau.value + drop / inactive.value
    return float(tau.value)


def instance(seed):
    """A model whose inactive weights are scaled so that τ* is one of `SCORES`, unless it is 0."""
    rng = np.random.default_rng(seed)
    kind = KINDS[seed % len(KINDS)]
    sizes = rng.integers(1, 4, rng.integers(4, 8))
    p, r = sizes.sum(), rng.integers(1, 4)
    d = rng.integers(p + 5, 3 * p + 10)
    X = rng.standard_normal((d, p)) + rng.uniform(0, 1) * rng.standard_normal((d, 1))
    support = rng.permutation(np.arange(len(sizes)) < rng.integers(1, len(sizes) - 1))
    truth = support.repeat(sizes)[:, None] * rng.uniform(-0.3, 1, (p, r))
    Y = X @ truth + 0.5 * rng.standard_normal((d, r))
    lam = float(rng.uniform(0.03, 0.3))
    penalty = list(NORMS)[rng.integers(len(NORMS))]
    weights = rng.uniform(0.5, 2, len(sizes))

    theta = cp.Variable((p, r))
    loss, constraints = loss_and_constraints(kind, theta, X, Y)
    blocks = [theta[stop - size : stop] for size, stop in zip(sizes, sizes.cumsum(), strict=True)]
    terms = np.array([lam * w * NORMS[penalty](b) for w, b in zip(weights, blocks, strict=True)])
    zeros = [blocks[i] == 0 for i in np.flatnonzero(~support)]
    with warnings.catch_warnings(action="ignore"):  # that the last digits are inaccurate
        score = least_score(loss, constraints, sum(terms[support]), sum(terms[~support]), zeros)
    if score > 0.05:
        wanted = SCORES[rng.integers(len(SCORES))]
        weights[~support] *= score / wanted
        score = wanted
    model = bc.Model(theta, loss, bc.Partition(sizes), penalty, weights, constraints)
    return Instance(model, lam, support, score)


def problem_near_the_boundary(seed):
    """A problem with random options, and a support whose proved margin is at least 1.1e-3."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(1, 4, rng.integers(4, 9))
    cols = rng.integers(1, 3, rng.integers(1, 3))
    p, r, d = rows.sum(), cols.sum(), rng.integers(12, 50)
    X = rng.standard_normal((d, p)) + rng.uniform(0, 1) * rng.standard_normal((d, 1))
    X *= 10 ** rng.uniform(-0.5, 0.5, p)
    grid = bc.Partition(rows, cols)
    support = rng.random(grid.shape) < 0.35
    support[-1] = False
    truth = support.repeat(rows, axis=0).repeat(cols, axis=1) * rng.standard_normal((p, r))
    Y = (X @ truth + rng.standard_normal((d, r))) * 10.0 ** rng.choice([0, 0, -6, 6])
    penalties = [bc.LInf(), bc.L2(), bc.L1(), bc.SparseGroup(), bc.Dirty(), bc.Nonnegative(bc.L2())]
    penalty = penalties[seed % len(penalties)]
    weights = rng.uniform(0.5, 2, grid.shape)
    options = {
        "fit_intercept": bool(rng.integers(2)),
        "standardize": bool(rng.integers(2)),
        "sample_weight": rng.uniform(0.2, 2, d) if rng.integers(2) else None,
    }
    problem = bc.Problem(X, Y, grid, penalty, weights, **options)
    lam = float(rng.uniform(0.03, 0.7)) * (problem.lambda_max or np.abs(Y).max())
    score = bc.certify(problem, lam, support, solver="prox").upper[~support].max()
    if score > 0.05:
        weights[~support] *= score / (1 + rng.choice([-1, 1]) * rng.choice([1.1e-3, 1e-2, 0.3]))
    return bc.Problem(X, Y, grid, penalty, weights, **options), lam, support


def restated_problem(seed):
    """Least squares in another form with the same τ*, which is 1e-8 to 0.1 away from 1.

    The residual may be tiny, which makes a square-root loss far more curved than it looks.
    """
    rng = np.random.default_rng(seed)
    grid = bc.Partition(rng.integers(1, 4, 6))
    p = sum(grid.rows)
    d = rng.integers(p + 3, 200)
    X = rng.standard_normal((d, p)) + rng.choice([0, 1, 10]) * rng.standard_normal((d, 1))
    support = np.arange(6) < 2
    y = X @ (support.repeat(grid.rows) * rng.standard_normal(p))
    y += 10 ** rng.uniform(-4, 0) * rng.standard_normal(d)
    X *= 10 ** rng.uniform(-2, 2, rng.choice([1, p]))
    penalty = list(NORMS)[rng.integers(len(NORMS))]
    problem = bc.Problem(X, y, grid, penalty)
    lam = bc.Problem(X, y, grid, penalty, np.where(support, 1, np.inf)).lambda_max
    lam *= 10 ** rng.uniform(-4, -0.3)
    proved = bc.certify(problem, lam, support)
    score = 1 + rng.choice([-1, 1]) * 10.0 ** rng.integers(-8, 0)
    weights = np.where(support, 1, proved.upper[~support].max() / score)

    theta = cp.Variable(p)
    copy = cp.Variable(p)
    residual = y - X @ theta
    at_solution = y - X @ proved.theta
    radius = np.linalg.norm(at_solution)
    loss, constraints = [
        (cp.sum_squares(residual) / (2 * d), []),
        (cp.norm(residual) * radius / d, []),
        (cp.quad_form(theta, X.T @ X / d, assume_PSD=True) / 2 - y @ X @ theta / d, []),
        (cp.sum_squares(y - X @ copy) / (2 * d), [copy == theta]),
        (cp.sum(cp.huber(residual, 2 * np.abs(at_solution).max())) / (2 * d), []),
        (0, [cp.norm(residual) <= radius]),
    ][seed % 6]
    return Instance(bc.Model(theta, loss, grid, penalty, weights, constraints), lam, support, score)


def outcome_of(model, lam, support, score):
    verdict = bc.certify(model, lam, support).verdict
    if verdict is bc.Verdict.UNDECIDED:
        return "undecided"
    return "right" if (verdict is bc.Verdict.SUCCESS) == (score < 1) else "WRONG"


def main(count, first):
    seeds = range(first, first + count)
    print("Models:", dict(Counter(outcome_of(*instance(seed)) for seed in seeds)))
    restated = map(restated_problem, seeds)
    by_margin = Counter((float(f"{abs(1 - i.score):.0e}"), outcome_of(*i)) for i in restated)
    print("Restated problems, by margin:", dict(sorted(by_margin.items())))
    outcomes = Counter()
    worst = 0.0
    for seed in seeds:
        problem, lam, support = problem_near_the_boundary(seed)
        proved = bc.certify(problem, lam, support)
        found = bc.certify(bc.Model.from_problem(problem), lam, support)
        error = np.abs(found.subgradient - proved.subgradient).max()
        is_right = found.verdict is proved.verdict and error <= 1e-5
        outcomes["right" if is_right else f"{found.verdict} at seed {seed}, S̃ off {error:.0e}"] += 1
        worst = max(worst, error)
    print(f"Problems: {dict(outcomes)}; largest error in S̃ {worst:.1e}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
