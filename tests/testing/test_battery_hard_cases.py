"""Each hard case has the property that it is named for, whatever the penalty and the seed."""

from functools import cache
from itertools import pairwise

import cvxpy as cp
import numpy as np
import pytest

import blockcvx as bc
from blockcvx.penalties import BUILT_IN
from blockcvx.testing import battery, check_solver

SCOPES = [
    *((name, None, seed) for seed, name in enumerate(BUILT_IN)),
    ("l1", (), 0),
    ("l2", ("groups",), 7),
    ("linf", ("multi_response",), 8),
]


@cache
def cases_of(penalty, supports=None, seed=0):
    made = battery(penalty, supports, seed=seed)
    return {case.name.removeprefix(f"{penalty}-"): case for case in made}


@pytest.fixture(params=SCOPES, ids=str)
def cases(request):
    return cases_of(*request.param)


def dual_norms(case, theta):
    """The dual norm of each block of Xᵀ(Y − XΘ)/d."""
    X, Y, blocks = case.problem.X, case.problem.Y, case.problem.blocks
    return blocks.per_block(case.problem.penalty.dual_norm, X.T @ (Y - X @ theta) / len(X))


def support(case):
    return case.problem.blocks.support_of(case.theta)


def at_zero(case):
    return dual_norms(case, 0 * case.theta)


def test_every_solution_has_no_gap(cases):
    for case in cases.values():
        for point in case.points or [case]:
            objective = point.problem.objective(point.theta, point.lam)
            assert point.problem.gap(point.theta, point.lam) <= 1e-10 * objective, point


def test_a_suppressor_is_selected_though_uncorrelated_with_y(cases):
    case = cases["suppressor"]
    assert (support(case) & (at_zero(case) < 1e-12)).any(axis=0).all()


def test_the_basic_strong_rule_discards_a_selected_block(cases):
    case = cases["strong_rule"]
    discarded = at_zero(case) < 2 * case.lam - at_zero(case).max() - 0.1
    assert (support(case) & discarded).any(axis=0).all()


def test_the_sequential_strong_rule_discards_a_selected_block(cases):
    points = cases["path_strong_rule"].points
    mistakes = [
        support(now) & (dual_norms(last, last.theta) < 2 * now.lam - last.lam - 0.01)
        for last, now in pairwise(points)
    ]
    assert np.any(mistakes, axis=(0, 1)).all()


def test_late_blocks_take_a_working_set_twelve_rounds(cases):
    case = cases["late_entry"]
    kept, theta = np.zeros(support(case).shape, bool), 0 * case.theta
    for _ in range(11):
        kept |= dual_norms(case, theta) > case.lam
        theta = bc.solve(case.problem, case.lam, "prox", support=kept).theta
    assert (support(case) & ~kept).sum(axis=0).tolist() == [1] * kept.shape[1]


def test_the_first_block_to_enter_leaves(cases):
    case = cases["leaving"]
    assert not support(case)[at_zero(case)[:, 0].argmax()].any()
    path = cases["path_leaving"]
    first = at_zero(path)[:, 0].argmax()
    comes_back = not path.problem.penalty.constrains
    history = [support(point)[first].all() for point in path.points]
    assert history == [False, True, True, True, False, comes_back]
    rows = path.problem.blocks.row_axis.block(first)
    assert (np.vdot(path.points[1].theta[rows], path.theta[rows]) < 0) == comes_back


def test_the_selected_columns_are_ill_conditioned(cases):
    case = cases["ill_conditioned_support"]
    for selected in support(case).T:
        columns = case.problem.blocks.row_axis.members(np.flatnonzero(selected))
        assert np.linalg.cond(case.problem.X[:, columns]) > 40


def test_an_ill_conditioned_design_has_a_narrow_margin(cases):
    case = cases["ill_conditioned_margin"]
    assert np.linalg.cond(case.problem.X) == pytest.approx(100)
    assert dual_norms(case, case.theta)[~support(case)].max() == pytest.approx(0.99 * case.lam)


def test_designs_are_as_named(cases):
    assert np.corrcoef(cases["correlated"].problem.X.T).min() > 0.7
    norms = np.linalg.norm(cases["uneven_columns"].problem.X, axis=0)
    assert norms.max() > 50 * norms.min()
    assert len(cases["tall"].problem.X) > 1024
    d, p = cases["very_wide"].problem.X.shape
    assert p > max(20 * d, 1024)
    assert support(cases["large_support"]).sum() > 128


def test_columns_are_correlated_in_groups_and_hardly_between_them():
    problem = cases_of("linf")["correlated_in_groups"].problem
    owner = problem.blocks.row_axis.owner
    assert np.array_equal(np.abs(np.corrcoef(problem.X.T)) > 0.7, owner[:, None] == owner)


def test_responses_and_magnitudes_are_equal_to_the_last_bit():
    Y = cases_of("linf")["equal_responses"].problem.Y
    assert Y[:, 0].tolist() == Y[:, 2].tolist() != Y[:, 1].tolist()
    # The first block is (3, −3; −3, 2). Clipping it at 8/3 takes off 1 = λ in all.
    expected = np.array([[8, -8], [-8, 6]]) / 3
    assert cases_of("linf")["equal_magnitudes"].theta[:2] == pytest.approx(expected)


def test_options_come_together():
    problem = cases_of("linf")["combined"].problem
    assert (problem.fit_intercept, problem.standardize) == (True, True)
    assert min(np.ptp(problem.sample_weight), np.ptp(problem.weights)) > 1
    problem = cases_of("linf")["mostly_zeros"].problem
    assert problem.fit_intercept
    assert problem.X.nnz < 0.2 * np.prod(problem.X.shape)
    assert np.diff(problem.X.indptr).min() == 0


def test_options_and_blocks_are_extreme():
    cases = cases_of("linf")
    small, large = cases["small_weights"], cases["large_weights"]
    assert support(small).any()
    assert at_zero(small).max() < small.lam  # without the weights, no block would be selected
    assert (dual_norms(large, large.theta)[~support(large)] > large.lam).all()
    assert np.ptp(cases["constant_column"].problem.X[:, -1]) == 0
    X = cases["large_means"].problem.X
    assert (X.mean(axis=0) > 1e7 * X.std(axis=0)).all()
    assert cases["zero_sample_weight"].problem.sample_weight.min() == 0
    problem = cases["ignored_outlier"].problem
    assert (problem.X.mean(axis=0) > 2 + problem.sample_weight @ problem.X).all()
    d, r = cases["many_responses"].problem.Y.shape
    assert r > d
    problem = cases["large_groups"].problem
    assert min(problem.blocks.rows) > len(problem.X)


def test_a_path_is_judged_at_every_lambda():
    case = cases_of("l2")["path_leaving"]
    thetas = [point.theta for point in case.points]
    assert case.run(lambda problem, lam: case.theta).result == "skipped"
    case.check(lambda problem, lam, lams=None: bc.solve_path(problem, lams))
    case.check(lambda problem, lam, lams=None: np.array(thetas))
    stale = case.judge([*thetas[:3], thetas[2], *thetas[4:]])
    assert (stale.name, stale.result) == ("l2-path_leaving", "failed")
    assert stale.reason.startswith("at λ = 0.5: not optimal")
    for answer in (thetas[1:], case.theta, None, np.array(1.0)):
        assert "sequence of 6 Θ" in case.judge(answer).reason


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_seed_changes_the_data_and_not_the_names(loss):
    first, again, other = (battery("l1", [], losses=loss, seed=seed) for seed in (1, 1, 2))
    assert [*map(str, first)] == [*map(str, other)]
    assert np.array_equal(first[1].problem.X, again[1].problem.X)
    assert not np.allclose(first[1].problem.X, other[1].problem.X)
    seen = []
    check_solver(lambda problem, lam: seen.append(problem.X), "l1", [], losses=loss, seed=1)
    assert np.array_equal(seen[1], first[1].problem.X)
    with pytest.raises(bc.InputError, match="seed is -1"):
        battery(seed=-1)


def weighted_l1(block):
    return cp.sum(cp.multiply(np.arange(1, block.size + 1).reshape(block.shape), cp.abs(block)))


def weighted_soft_threshold(block, t):
    thresholds = t * np.arange(1, block.size + 1).reshape(block.shape)
    return block - np.clip(block, -thresholds, thresholds)


def test_a_custom_norm_that_treats_its_entries_unequally_gets_every_case():
    penalty = bc.Custom(weighted_l1, weighted_soft_threshold)
    made = battery(penalty, ["multi_response"])
    assert len(made) == len(battery("l1", ["multi_response"]))
    for case in made:
        for point in case.points or [case]:
            X, Y, theta = point.problem.X, point.problem.Y, point.theta
            S = X.T @ (Y - X @ theta) / (len(X) * point.lam * np.arange(1, Y.shape[1] + 1))
            assert np.abs(S).max() <= 1 + 1e-9, point
            assert S[theta != 0] == pytest.approx(np.sign(theta[theta != 0])), point


def test_a_custom_norm_needs_no_prox():
    made = battery(bc.Custom(lambda block: cp.norm(block, "fro")), ["groups"])
    assert len(made) == len(battery("l2", ["groups"]))
    for case in made:
        for point in case.points or [case]:
            assert bc.audit(
                point.problem.with_penalty(bc.L2()), point.lam, point.theta, 1e-9
            ).optimal
    (case,) = (case for case in made if case.name == "custom-suppressor")
    case.check(lambda problem, lam: bc.solve(problem.with_penalty(bc.L2()), lam).theta)
    assert case.judge(0.99 * case.theta).result == "failed"


def test_a_custom_penalty_that_is_no_norm_is_refused():
    with pytest.raises(bc.InputError, match="the battery needs a norm"):
        battery(bc.Custom(cp.sum_squares))
