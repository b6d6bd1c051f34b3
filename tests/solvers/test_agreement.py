"""Properties of `solve` on seeded random problems."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import blockcvx as bc
from tests.instances import BASIC_PENALTIES, random_instance, reference_solution

seeds, penalties = st.integers(0, 10**6), st.sampled_from(BASIC_PENALTIES)
ratios = st.sampled_from([0.7, 0.2, 0.02])


@settings(max_examples=60)
@given(seeds, penalties, ratios)
def test_three_solvers_agree(seed, penalty, ratio):
    problem = random_instance(seed, penalty).problem()
    lam = ratio * problem.lambda_max
    prox, *conic = (bc.solve(problem, lam, solver) for solver in ("prox", "clarabel", "scs"))
    dual_norms = problem.blocks.per_block(penalty.dual_norm, prox.subgradient)
    sizes = problem.blocks.per_block(penalty.value, prox.theta)
    away_from_ties = (dual_norms < 0.999 * problem.weights) | (sizes > 1e-3)
    for other in conic:
        assert other.converged
        assert other.objective == pytest.approx(prox.objective, rel=1e-8)
        assert (other.support == prox.support)[away_from_ties].all()

    support = prox.support ^ (np.random.default_rng(seed).random(prox.support.shape) < 0.1)
    first, *rest = (
        bc.certify(problem, lam, support, solver=s) for s in ("prox", "clarabel", "scs")
    )
    assert [other.verdict for other in rest] == [first.verdict] * 2
    assert first.verdict is not bc.Verdict.UNDECIDED


@settings(max_examples=25)
@given(seeds, penalties, ratios, st.sampled_from(["clarabel", "scs"]))
def test_unpolished_model_gives_the_subgradient_from_its_duals(seed, penalty, ratio, solver):
    problem = random_instance(seed, penalty).problem()
    lam = ratio * problem.lambda_max
    support = np.random.default_rng(seed).random(problem.blocks.shape) < 0.5
    model = bc.restricted_model(problem, lam, support).solve(solver)
    expected = bc.solve(problem, lam, "prox", tol=1e-12, support=support)
    assert problem.objective(model.theta, lam) == pytest.approx(expected.objective, rel=1e-8)
    np.testing.assert_allclose(model.subgradient, expected.subgradient, atol=1e-3)
    assert model.discrepancy < 1e-5


def test_model_can_be_solved_by_hand_as_one_cvxpy_problem():
    problem = bc.Problem([[1, 1], [0, 1]], [[3, 2.2], [-0.9, 0.6]])
    model = bc.restricted_model(problem, 0.5, [True, False])
    with pytest.raises(bc.InputError, match="no solution"):
        _ = model.subgradient
    assert model.problem.is_dcp()
    model.problem.solve(solver="CLARABEL")
    # Both entries sit at 2.1, so the residual is [[.9, .1], [-.9, .6]], and dλ = 1.
    np.testing.assert_allclose(model.theta, [[2.1, 2.1], [0, 0]], atol=1e-5)
    np.testing.assert_allclose(model.subgradient, [[0.9, 0.1], [0, 0.7]], atol=1e-5)


@settings(max_examples=30)
@given(seeds, penalties, ratios)
def test_gap_bounds_the_suboptimality_of_any_theta(seed, penalty, ratio):
    instance = random_instance(seed, penalty)
    problem, rng = instance.problem(), np.random.default_rng(seed)
    lam = ratio * problem.lambda_max
    optimum, _ = reference_solution(instance, lam)
    theta = bc.solve(problem, lam).theta
    for size in (0, 1e-4, 1):
        nearby = theta * (1 + size * rng.standard_normal(theta.shape))
        excess = problem.objective(nearby, lam) - optimum
        assert -1e-8 * optimum <= excess <= problem.gap(nearby, lam) + 1e-8 * optimum


@settings(max_examples=30)
@given(seeds, penalties)
def test_lambda_max_is_where_the_first_block_enters(seed, penalty):
    problem = random_instance(seed, penalty).problem()
    penalised = problem.weights > 0
    assert not bc.solve(problem, problem.lambda_max).support[penalised].any()
    assert bc.solve(problem, 0.999 * problem.lambda_max).support[penalised].any()


@settings(max_examples=30)
@given(seeds, penalties, st.sampled_from([1e-30, 1e-8, 1e8, 1e30]))
def test_units_and_order_commute_with_solving(seed, penalty, unit):
    instance = random_instance(seed, penalty)
    problem = instance.problem()
    lam = 0.2 * problem.lambda_max
    expected = bc.solve(problem, lam, tol=1e-12).objective
    in_other_units = bc.solve(instance.problem(Y=instance.Y * unit), lam * unit, tol=1e-12)
    assert in_other_units.objective == pytest.approx(expected * unit**2, rel=1e-10, abs=0)
    wide = instance.problem(X=instance.X * unit)
    assert bc.solve(wide, 0.2 * wide.lambda_max, tol=1e-12).objective == pytest.approx(
        expected, 1e-10
    )
    order = np.argsort(
        np.unique(instance.row_labels, return_index=True)[1][instance.row_labels], kind="stable"
    )
    gathered = instance.problem(X=instance.X[:, order], row_labels=instance.row_labels[order])
    assert bc.solve(gathered, lam, tol=1e-12).objective == pytest.approx(expected, rel=1e-10)


@settings(max_examples=20)
@given(seeds, penalties)
def test_whole_sample_weights_repeat_rows(seed, penalty):
    instance = random_instance(seed, penalty)
    counts = np.random.default_rng(seed).integers(0, 4, len(instance.X)) + (
        np.arange(len(instance.X)) < 8
    )
    weighted = instance.problem(sample_weight=counts)
    X, Y = instance.X.repeat(counts, axis=0), instance.Y.repeat(counts, axis=0)
    repeated, lam = instance.problem(X=X, Y=Y, sample_weight=None), 0.2 * weighted.lambda_max
    assert repeated.lambda_max == pytest.approx(weighted.lambda_max, rel=1e-10)
    assert bc.solve(repeated, lam).objective == pytest.approx(
        bc.solve(weighted, lam).objective, 1e-8
    )


@pytest.mark.parametrize("solver", ["prox", "clarabel", "scs"])
@pytest.mark.parametrize("shape", [(30, 6), (6, 14)])
def test_zero_lambda_is_least_squares_of_least_norm(solver, shape):
    rng = np.random.default_rng(0)
    X, Y = (
        rng.standard_normal(shape) * rng.uniform(0.1, 10, shape[1]),
        rng.standard_normal((shape[0], 2)),
    )
    solution = bc.solve(bc.Problem(X, Y), 0, solver)
    assert solution.converged
    np.testing.assert_allclose(solution.theta, np.linalg.lstsq(X, Y)[0], atol=1e-10)


def test_a_huge_offset_does_not_disturb_the_slopes():
    rng = np.random.default_rng(1)
    X, y = rng.integers(-9, 9, (40, 8)).astype(float), rng.integers(-9, 9, 40).astype(float)
    near, far = (
        bc.solve(bc.Problem(X + c, y + c, fit_intercept=True), 0.5, tol=1e-13) for c in (0, 1e12)
    )
    assert far.theta.shape == (8,)
    assert np.ndim(far.intercept) == 0
    np.testing.assert_allclose(far.theta, near.theta, atol=1e-9)


def test_each_block_column_converges_in_its_own_units():
    rng = np.random.default_rng(2)
    X, y = rng.standard_normal((20, 30)), rng.standard_normal(20)
    grid = bc.Partition([1] * 30, [1, 1])
    problem = bc.Problem(X, np.column_stack([y, 1e-9 * y]), grid, weights=[[1, 1e-9]] * 30)
    theta = bc.solve(problem, 0.05).theta
    np.testing.assert_allclose(1e9 * theta[:, 1], theta[:, 0], atol=1e-6)


def test_missing_the_tolerance_warns_and_shows_in_the_status():
    problem = random_instance(3, bc.LInf()).problem()
    with pytest.warns(bc.ConvergenceWarning, match="max_iter"):
        solution = bc.solve(problem, 0.01 * problem.lambda_max, max_iter=1)
    assert solution.status is bc.Status.NOT_CONVERGED
    assert solution.gap == pytest.approx(problem.gap(solution.theta, solution.lam), rel=1e-6)
