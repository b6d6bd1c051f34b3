"""Planted problems have the solution and the properties that were asked for."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Lasso

import blockcvx as bc
from blockcvx.testing import assert_optimal, planted_problem

PENALTIES = [
    *(bc.LInf(), bc.L2(), bc.L1(), bc.SparseGroup(), bc.SparseGroup(0.3, bc.LInf())),
    *(bc.Dirty(), bc.Nonnegative(), bc.Nonnegative(bc.L2())),
]


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
@settings(max_examples=5)
@given(
    seed=st.integers(0, 10**6),
    margin=st.floats(1e-6, 1),
    n_ties=st.integers(0, 2),
    condition=st.floats(1, 1e4),
    rank=st.integers(4, 12),
    powers=st.tuples(st.integers(-8, 8), st.integers(-8, 8)),
)
def test_the_knobs_set_what_they_name(penalty, seed, margin, n_ties, condition, rank, powers):
    blocks = bc.Partition.from_labels("abcadefbcffg", "xyx")
    weights = np.random.default_rng(seed).uniform(0.5, 2, blocks.shape)
    options = {"margin": margin, "n_ties": n_ties, "condition": condition, "rank": rank}
    units = {"scale": 10.0 ** powers[0], "x_scale": 10.0 ** powers[1]}
    made = planted_problem(blocks, penalty, weights=weights, seed=seed, **options, **units)
    X, Y = made.problem.X, made.problem.Y
    S = X.T @ (Y - X @ made.theta) / (len(X) * made.lam)
    np.testing.assert_allclose(S, made.subgradient, atol=1e-10)
    for dual_norms, active in zip(
        (blocks.per_block(penalty.dual_norm, S) / weights).T, made.support.T, strict=True
    ):
        assert active.sum() == 2
        highest = np.sort(dual_norms[~active])[::-1][: n_ties + 1]
        np.testing.assert_allclose(highest, [1] * n_ties + [1 - margin], atol=1e-9)
    singular = np.linalg.svd(X, compute_uv=False)
    assert np.linalg.matrix_rank(X) == rank
    assert singular[0] / singular[rank - 1] == pytest.approx(condition)
    assert made.problem.objective(made.theta, made.lam) == pytest.approx(made.objective, 1e-10, 0)
    assert made.problem.gap(made.theta, made.lam) <= 1e-11 * made.objective


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
def test_clarabel_finds_the_planted_solution(penalty):
    made = planted_problem(penalty=penalty, seed=3)
    assert made.unique is True
    np.testing.assert_allclose(
        bc.solve(made.problem, made.lam, "clarabel").theta, made.theta, atol=1e-6
    )


def test_duplicates_make_a_second_solution():
    made = planted_problem(bc.Partition([2] * 5), n_active=1, n_duplicates=1)
    other = np.vstack([np.zeros((10, 1)), made.theta[made.theta != 0][:, None]])
    assert made.unique is False
    assert made.problem.objective(other, made.lam) == pytest.approx(made.objective)
    assert_optimal(made.problem, made.lam, other, support=True)


def test_a_chosen_pair_is_planted():
    theta, S = [[2, -2], [0, 0]], [[0.9, -0.1], [0.3, 0.4]]
    made = planted_problem(bc.Partition([1, 1]), theta=theta, subgradient=S)
    np.testing.assert_allclose(bc.solve(made.problem, made.lam, tol=1e-14).theta, theta, atol=1e-6)
    assert bc.certify(made.problem, made.lam).margin == pytest.approx(0.3)
    with pytest.raises(bc.InputError, match="subgradient is none at theta in block 0"):
        planted_problem(bc.Partition([1, 1]), theta=theta, subgradient=np.abs(S))


def test_a_chosen_design_is_kept():
    X = np.random.default_rng(0).integers(0, 3, (20, 6))
    made = planted_problem(bc.Partition([1] * 6), X=X)
    assert np.array_equal(made.problem.X, X)
    fitted = Lasso(made.lam, fit_intercept=False, tol=1e-14).fit(X, made.problem.Y)
    np.testing.assert_allclose(fitted.coef_, made.theta.ravel(), atol=1e-9)
    for bad, words in ((X[:, 1:], "d×6"), (X[:5], "dependent"), (X * np.nan, "NaN")):
        with pytest.raises(bc.InputError, match=words):
            planted_problem(bc.Partition([1] * 6), X=bad)


@pytest.mark.parametrize(
    "options",
    [{"rank": 2}, {"margin": 2}, {"n_active": 9}, {"condition": 0.5}, {"n_duplicates": 8}],
)
def test_impossible_requests_are_named(options):
    with pytest.raises(bc.InputError, match=next(iter(options))):
        planted_problem(**options)


def doubled_norm(block):
    return 2 * cp.norm(block, "fro")


def block_soft_threshold(block, t):
    return block * (1 - 2 * t / max(np.sqrt((block * block).sum()), 2 * t, 1e-300))


def test_a_custom_penalty_is_planted_and_audited_with_or_without_its_prox():
    made = planted_problem(
        bc.Partition([2] * 4, [2]), bc.Custom(doubled_norm, block_soft_threshold)
    )
    bare = bc.Custom(doubled_norm)
    problem = bc.Problem(made.problem.X, made.problem.Y, made.problem.blocks, bare)
    assert_optimal(problem, made.lam, made.theta.astype(np.float32), support=True)
    assert bc.audit(problem, made.lam, 0.99 * made.theta).optimal is False
    assert bc.audit(problem, 2 * made.lam, made.theta).implied_lam == made.lam
    derived = planted_problem(made.problem.blocks, bare)
    np.testing.assert_allclose(derived.theta, made.theta, atol=1e-5)
    with pytest.raises(bc.InputError, match="has no prox"):
        bc.testing.battery(bare, [], losses="multinomial")
