"""`Model` through every function that takes one."""

import copy
import json
import pickle

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.covariance import graphical_lasso
from sklearn.linear_model import QuantileRegressor

import blockcvx as bc

RNG = np.random.default_rng(0)
GRID = bc.Partition([2, 3, 1, 2, 3, 1])
SUPPORT = np.array([True, False, True, False, False, False])
TRUTH = SUPPORT.repeat(GRID.rows) * np.linspace(1, 2, 12)
X = RNG.standard_normal((80, 12))
Y = X @ TRUTH + 0.3 * RNG.standard_normal(80)


def blocks_of(theta):
    return [theta[GRID.row_axis.block(i)] for i in range(6)]


def by_hand(loss, theta, lam, constraints=()):
    objective = loss + lam * sum(cp.norm(block) for block in blocks_of(theta))
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    return problem.solve(cp.CLARABEL), theta.value.copy()


def logistic():
    labels = np.random.default_rng(1).random(80) < 1 / (1 + np.exp(-1 - X @ TRUTH))
    theta, intercept = cp.Variable(12), cp.Variable()
    z = X @ theta + intercept
    loss = cp.sum(cp.logistic(z) - cp.multiply(labels, z)) / 80
    return bc.Model(theta, loss, GRID, bc.L2()), intercept, labels


def nonnegative(target, scale=1.0, **options):
    """X = I₂ under Θ ≥ 0: a block is zero for λ ≥ target/2."""
    theta = cp.Variable(2)
    loss = cp.sum_squares(theta - scale * np.array(target)) / 4
    return bc.Model(theta, loss, constraints=[theta >= 0], **options)


def test_a_logistic_model_has_exact_zeros_and_sets_the_users_variables():
    model, intercept, labels = logistic()
    gradient = X.T @ (labels - labels.mean()) / 80
    assert model.lambda_max == pytest.approx(
        max(map(np.linalg.norm, blocks_of(gradient))), rel=1e-6
    )
    lam = 0.4 * model.lambda_max
    objective, expected = by_hand(model.loss, model.theta, lam)
    expected_intercept = intercept.value
    model.theta.value = intercept.value = None

    solution = bc.solve(model, lam)
    assert type(solution) is bc.Solution
    assert solution.converged
    assert solution.objective == pytest.approx(objective, rel=1e-7)
    assert (solution.support == GRID.support_of(np.abs(expected) > 1e-5)).all()
    assert 0 < solution.support.sum() < 6
    assert (model.theta.value == solution.theta).all()
    np.testing.assert_allclose(solution.theta, expected, atol=1e-4)
    assert intercept.value == solution.variables[intercept]
    assert intercept.value == pytest.approx(expected_intercept, abs=1e-4)
    assert np.isnan(solution.intercept)
    mean = 1 / (1 + np.exp(-X @ solution.theta - intercept.value))
    np.testing.assert_allclose(solution.subgradient, X.T @ (labels - mean) / (80 * lam), atol=1e-5)
    assert model.objective(solution, lam) == pytest.approx(objective, rel=1e-7)
    assert not bc.solve(model, model.lambda_max).support.any()


def test_a_path_compiles_nothing_more_than_one_solve(monkeypatch):
    model, intercept, _ = logistic()
    bc.solve(model, 0.1)
    monkeypatch.setattr(cp.Problem, "get_problem_data", None)
    path = bc.solve_path(model, n_lams=8)
    assert type(path) is bc.Path
    assert path.converged.all()
    assert path.n_blocks[0] == 0
    assert path.n_blocks[-1] == 6
    assert (model.theta.value == path[-1].theta).all()
    assert path[3].variables[intercept] != intercept.value


def test_a_changed_parameter_counts_and_a_changed_array_does_not():
    theta, target, array = cp.Variable(2), cp.Parameter(2), np.ones(2)
    model = bc.Model(theta, cp.sum_squares(theta - target - array) / 2)
    with pytest.raises(bc.InputError, match="has no value"):
        bc.solve(model, 1)
    for value in (2.0, 4.0):
        target.value = np.array([value, -1])
        assert model.lambda_max == pytest.approx(value + 1)
        assert bc.solve(model, 1).theta == pytest.approx([value, 0])
    fixed = bc.Model(theta, cp.sum_squares(theta - array) / 2)
    array *= 5
    assert fixed.lambda_max == pytest.approx(1)


@pytest.mark.parametrize("solver", ["auto", "clarabel", "scs"])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_the_best_multiplier_decides(solver, scale):
    """τ* is 0, though the residual scores 5."""
    model = nonnegative([3, -5], scale)
    certificate = bc.certify(model, 0.5 * scale, [True, False], solver=solver)
    assert certificate.verdict is bc.Verdict.SUCCESS
    assert certificate.margin == pytest.approx(1, abs=2e-3)
    assert certificate.theta / scale == pytest.approx([2, 0])
    assert certificate.exact_recovery
    assert not certificate.rigorous
    assert "numerical, not proved" in str(certificate)
    assert model.lambda_max == pytest.approx(1.5 * scale, rel=1e-4)


def test_a_failure_comes_with_a_better_theta_and_names_only_its_blocks():
    theta = cp.Variable(3)
    model = bc.Model(theta, cp.sum_squares(theta - [3, 2, -1.5]) / 2, constraints=theta >= 0)
    certificate = bc.certify(model, 1, [True, False, False])
    assert certificate.verdict is bc.Verdict.FAILURE
    assert certificate.exact_recovery is False
    assert certificate.estimate == pytest.approx([2, 1, 0])
    assert certificate.improvement == pytest.approx(0.5)
    assert [violation.block for violation in certificate.violations] == [(1, 0)]
    assert certificate.margin == pytest.approx(-1, abs=1e-3)
    assert theta.value is None


@pytest.mark.parametrize("offset", [0, 1e-9, -1e-9, 1e-7])
def test_a_tie_is_undecided(offset):
    model = nonnegative([3, 1 + offset])
    assert bc.certify(model, 0.5, [True, False]).verdict is bc.Verdict.UNDECIDED
    own = bc.certify(model, 0.5)
    assert own.support.all()
    assert own.tied[1, 0]
    assert not own.nonzero[1, 0]


def test_a_support_that_the_constraints_exclude_is_a_failure():
    theta = cp.Variable(2)
    model = bc.Model(theta, cp.sum_squares(theta), constraints=[theta[1] >= 1])
    certificate = bc.certify(model, 1, [True, False])
    assert certificate.verdict is bc.Verdict.FAILURE
    assert certificate.improvement == np.inf
    assert np.isnan(certificate.theta).all()
    assert "cannot be met" in str(certificate)
    assert model.lambda_max == np.inf
    with pytest.raises(bc.InputError, match=r"λ_max is infinite.*lams"):
        bc.solve_path(model)
    assert bc.solve_path(model, [2, 1]).n_blocks.tolist() == [1, 1]
    with pytest.raises(bc.InputError, match="infeasible on this support"):
        bc.solve(model, 1, support=[True, False])
    with pytest.raises(bc.InputError, match="max_lam"):
        bc.recovery_window(model, [False, True])
    window = bc.recovery_window(model, [False, True], max_lam=1, resolution=1, min_ratio=0.1)
    assert len(window.success) == 1
    assert window.undecided[-1][1] == np.inf


def test_equal_columns_are_not_called_nonzero():
    theta = cp.Variable(3)
    model = bc.Model(theta, cp.sum_squares(np.array([[1, 1, 0], [0, 0, 1]]) @ theta - 3) / 2)
    certificate = bc.certify(model, 1, [True, True, True])
    assert certificate.nonzero.ravel().tolist() == [False, False, True]
    assert certificate.exact_recovery is None
    assert bc.certify(model, 1, [True, False, True]).verdict is bc.Verdict.UNDECIDED


@pytest.mark.parametrize("lam", [0, 1e-9, 0.05])
def test_a_penalty_across_blocks_gives_exact_zeros(lam):
    """Sorted ℓ1 over the groups, as a term of the loss."""
    theta = cp.Variable(12)
    norms = cp.hstack([cp.norm(block) for block in blocks_of(theta)])
    loss = (
        cp.sum_squares(Y - X @ theta) / 160 + 0.2 * cp.sum(norms) + 0.1 * cp.sum_largest(norms, 2)
    )
    model = bc.Model(theta, loss, GRID, bc.L2())
    _, expected = by_hand(loss, theta, lam)
    solution = bc.solve(model, lam)
    np.testing.assert_allclose(solution.theta, expected, atol=1e-4)
    assert (solution.support.ravel() == SUPPORT).all()
    certificate = bc.certify(model, lam, truth=TRUTH)
    assert certificate.verdict is bc.Verdict.SUCCESS
    assert certificate.exact_recovery
    assert (certificate.false_positives, certificate.false_negatives) == (0, 0)
    assert bc.certify(model, lam, SUPPORT & [1, 0, 0, 0, 0, 0]).verdict is bc.Verdict.FAILURE


def test_a_flat_direction_of_the_penalty_is_no_success():
    """Total variation is zero on a constant block, and this loss ignores the block's mean."""
    theta = cp.Variable(4)
    loss = cp.sum_squares(theta[:2] - [3, 1]) + cp.square(theta[2] - theta[3] - 0.01)
    variation = bc.Custom(lambda block: cp.sum(cp.abs(cp.diff(block, axis=0))))
    flat = bc.Model(theta, loss, bc.Partition([2, 2]), variation)
    assert bc.certify(flat, 1, [True, False]).verdict is bc.Verdict.UNDECIDED
    held = bc.Model(theta, loss + cp.sum(theta[2:]), flat.blocks, variation, constraints=theta >= 0)
    assert bc.certify(held, 1, [True, False]).verdict is bc.Verdict.SUCCESS


@pytest.mark.parametrize("n_samples", [5, 60])
@pytest.mark.parametrize("unit", [1, 1e6])
def test_the_graphical_lasso_matches_scikit_learn(n_samples, unit):
    """On five samples the model is unbounded at λ = 0, and so at a small τ."""
    samples = np.random.default_rng(3).standard_normal((n_samples, 7)).cumsum(axis=1)
    covariance = np.corrcoef(samples.T)
    _, expected = graphical_lasso(covariance, 0.35, tol=1e-10, enet_tol=1e-12, max_iter=2000)
    precision = cp.Variable((7, 7), symmetric=True)
    loss = cp.trace(unit * covariance @ precision) - cp.log_det(precision)
    model = bc.Model(precision, loss, bc.Partition([1] * 7, [1] * 7), weights=1 - np.eye(7))
    solution = bc.solve(model, 0.35 * unit)
    np.testing.assert_allclose(unit * solution.theta, expected, atol=1e-5)
    assert (solution.support == (expected != 0)).all()
    assert bc.certify(model, 0.35 * unit, expected != 0).verdict is bc.Verdict.SUCCESS
    assert bc.certify(model, 0.35 * unit, np.eye(7)).verdict is bc.Verdict.FAILURE
    assert model.lambda_max / unit == pytest.approx(np.abs(np.triu(covariance, 1)).max(), rel=1e-4)
    assert bc.Model(precision, loss, model.blocks).lambda_max == np.inf


def test_quantile_regression_matches_scikit_learn():
    theta, intercept = cp.Variable(12), cp.Variable()
    residual = Y - X @ theta - intercept
    model = bc.Model(theta, cp.sum(cp.maximum(0.7 * residual, -0.3 * residual)) / 80)
    expected = QuantileRegressor(quantile=0.7, alpha=0.05).fit(X, Y).coef_
    solution = bc.solve(model, 0.05)
    np.testing.assert_allclose(solution.theta, expected, atol=1e-7)
    assert ((solution.theta != 0) == (expected != 0)).all()


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [10, 80])
def test_from_problem_has_the_problems_solutions(kind, n_rows):
    problem = bc.Problem(
        kind(X[:n_rows] * np.geomspace(1e-3, 1e3, 12)),
        np.column_stack([Y + 1e4, -Y, X[:, 3]])[:n_rows],
        bc.Partition.from_labels("abcabcddeeff", [0, 1, 0]),
        weights=[[1, 0], [np.inf, 1], [1, 2], [1, 1], [1, 1], [0.5, 1]],
        fit_intercept=True,
        standardize=True,
        sample_weight=np.linspace(1, 2, n_rows),
    )
    model = bc.Model.from_problem(problem)
    assert model.lambda_max == pytest.approx(problem.lambda_max, rel=1e-7)
    lam = 0.2 * problem.lambda_max
    found, expected = bc.solve(model, lam), bc.solve(problem, lam, tol=1e-13)
    assert (found.support == expected.support).all()
    assert found.objective == pytest.approx(expected.objective, rel=1e-8)
    for name in ("theta", "intercept", "subgradient"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), 1e-4, 1e-6)
    assert model.loss.value == pytest.approx(problem.loss_at(expected), rel=1e-6)


def test_a_large_model_grows_from_a_working_set(monkeypatch):
    monkeypatch.setattr("blockcvx.modeling.numerical.minimum.WHOLE_MODEL_COEFFICIENTS", 0)
    monkeypatch.setattr("blockcvx.modeling.numerical.minimum.FIRST_BLOCKS", 1)
    theta = cp.Variable(12)
    loss = cp.norm(Y - X @ theta) / 9
    for constraints in ([], [theta >= 0], [theta >= 0, cp.sum(theta) == 1]):
        objective, expected = by_hand(loss, theta, 0.3, constraints)
        model = bc.Model(theta, loss, GRID, bc.L2(), constraints=constraints)
        solution = bc.solve(model, 0.3)
        assert solution.objective == pytest.approx(objective, rel=1e-7)
        assert (solution.support == GRID.support_of(np.abs(expected) > 1e-5)).all()
        assert bc.certify(model, 0.3, solution.support).verdict is bc.Verdict.SUCCESS


def test_a_path_on_working_sets_takes_repeated_distant_and_zero_lams(monkeypatch):
    monkeypatch.setattr("blockcvx.modeling.numerical.minimum.WHOLE_MODEL_COEFFICIENTS", 0)
    monkeypatch.setattr("blockcvx.modeling.numerical.minimum.FIRST_BLOCKS", 1)
    problem = bc.Problem(X, Y, GRID, bc.L2(), [1, 0, 2, np.inf, 1, 0.1])
    lams = problem.lambda_max * np.array([2, 0.9, 0.8, 0.8, 0.7, 0.01, 0])
    paths = (
        bc.solve_path(stated, lams, 1e-9) for stated in (bc.Model.from_problem(problem), problem)
    )
    for found, expected in zip(*paths, strict=True):
        assert found.objective == pytest.approx(expected.objective, rel=1e-7)
        assert (found.support == expected.support).all()


def test_the_window_of_a_model():
    window = bc.recovery_window(nonnegative([3, 1]), [True, False], resolution=0.5, min_ratio=0.1)
    assert type(window) is bc.Window
    np.testing.assert_allclose(window.exact, [(0.5, 1.5)], rtol=1e-3)
    np.testing.assert_allclose(window.success, [(0.5, np.inf)], rtol=1e-3)


def test_the_audit_of_a_model():
    model = nonnegative([3, -5])
    for theta in ([2, 0], [2 + 1e-5, -1e-9]):
        report = bc.audit(model, 0.5, theta)
        assert type(report) is bc.AuditReport
        assert report.optimal
        assert report.support_matches
    report = bc.audit(model, 0.5, [1, 0])
    assert report.optimal is False
    assert report.suboptimality == pytest.approx(0.25)
    assert report.implied_lam == pytest.approx(1, rel=1e-5)
    assert bc.audit(model, 0.5, [0, 0]).wrongly_zero.ravel().tolist() == [True, False]
    assert bc.audit(model, 0.5, [2, 1]).wrongly_nonzero.ravel().tolist() == [False, True]
    assert "breaks a constraint" in bc.audit(model, 0.5, [2, -4]).hints[0]
    assert "NaN" in bc.audit(model, 0.5, [2, np.nan]).hints[0]
    assert bc.audit(model, 2, [0, 0]).optimal


def test_a_constant_in_the_loss_does_not_widen_an_audit():
    theta = cp.Variable(1)
    for loss in (cp.sum_squares(theta - 3) + 1e9, cp.sum_squares(cp.hstack([theta - 3, [1e3]]))):
        assert not bc.audit(bc.Model(theta, loss), 2, [1.9]).optimal


def test_penalties_are_compared_on_a_model():
    theta = cp.Variable(12)
    model = bc.Model(theta, cp.sum(cp.huber(Y - X @ theta)) / 80, GRID, bc.L2())
    table = bc.compare_penalties([bc.L2(), bc.L1()], model, truth=TRUTH, lam_ratios=[0.4])
    assert table.verdict[0] == "success"
    assert table.recovered[0]
    assert not table.rigorous.any()
    bc.solve(model, table.lam[0])
    assert table.loss[0] == pytest.approx(model.loss.value)
    ridge = bc.Custom(cp.sum_squares)
    with pytest.raises(bc.InputError, match="lams"):
        bc.compare_penalties([ridge], model)
    assert bc.compare_penalties([ridge], model, lams=[0.1]).n_blocks[0] == 6


def test_results_print_plot_and_turn_into_json(tmp_path):
    model = nonnegative([3, 1], feature_names=["dose", "age"])
    solution = bc.solve(model, 1)
    failure = bc.certify(model, 0.1, [True, False])
    window = bc.recovery_window(model, [True, False], resolution=1, min_ratio=0.2)
    path = bc.solve_path(model, n_lams=3)
    for result in (solution, failure, window, path, bc.audit(model, 1, [0, 0])):
        json.dumps(result.to_dict(), allow_nan=False)
        assert "dose" in str(result) or result is path
    assert "1 of 2 blocks" in bc.plot.theta(solution).get_title()
    assert "not proved" in bc.plot.witness(failure).get_title()
    assert "2 of 2 blocks" in bc.plot.path(path).get_title()
    assert bc.plot.window(window).get_title() == "Recovery window"
    with pytest.raises(bc.InputError, match="numerical"):
        failure.save(tmp_path / "proof.npz")


def test_a_penalty_keeps_its_constraint_on_unpenalised_blocks():
    theta = cp.Variable(2)
    model = bc.Model(theta, cp.sum_squares(theta - [3, -5]), None, bc.Nonnegative(), [1, 0])
    assert bc.solve(model, 0).theta.tolist() == [pytest.approx(3), 0]


V = cp.Variable(2, name="v")
SQUARES = cp.sum_squares(V)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((V, -SQUARES), "loss is not convex"),
        ((V, V[0] * V[1]), "loss is not convex"),
        ((V, SQUARES, None, None, None, [SQUARES >= 1]), r"constraints\[0\] is not convex"),
        ((V, SQUARES + cp.Variable(integer=True)), "integer or boolean"),
        ((V, cp.sum_squares(cp.Variable(2))), "does not contain the variable v"),
        ((V, cp.square(V)), "one real scalar"),
        ((V, cp.Maximize(-SQUARES)), "loss is a Maximize"),
        ((2 * V, SQUARES), "pass a cvxpy.Variable"),
        ((cp.Variable(), SQUARES), "real p×r matrix"),
        ((V, SQUARES, None, None, None, [True]), r"constraints\[0\] is a bool"),
        ((V, SQUARES, bc.Partition([3])), "add up to 3"),
        ((V, cp.sum_squares(V - np.array([np.nan, 1]))), "NaN"),
    ],
)
def test_a_bad_model_is_refused(arguments, message):
    with pytest.raises(bc.InputError, match=message):
        bc.Model(*arguments)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: bc.Model(V, SQUARES, constraints=[V >= 1, V <= 0]), "infeasible"),
        (lambda: bc.Model(V, SQUARES + cp.Variable()), "unbounded"),
        (lambda: bc.Model(V, SQUARES - cp.log(cp.Variable())), "unbounded"),
    ],
)
def test_a_model_without_a_solution_is_refused_by_every_function(model, message):
    for call in (
        lambda m: m.lambda_max,
        lambda m: bc.solve(m, 1),
        bc.solve_path,
        lambda m: bc.certify(m, 1),
        lambda m: bc.certify(m, 1, [True, False]),
        lambda m: bc.recovery_window(m, [True, False]),
        lambda m: bc.audit(m, 1, [0, 0]),
    ):
        with pytest.raises(bc.InputError, match=message):
            call(model())


def test_what_needs_least_squares_says_so():
    model = nonnegative([3, 1])
    for call in (
        bc.cross_validate,
        lambda m: bc.refit(m, [1, 0]),
        lambda m: bc.solve(m, 1, "prox"),
    ):
        with pytest.raises(bc.InputError, match="Model"):
            call(model)


@pytest.mark.parametrize("outlier", [1e3, 99999, 1e6])
@pytest.mark.parametrize("loss", [cp.huber, cp.abs])
def test_an_outlier_changes_nothing_under_a_robust_loss(loss, outlier):
    theta = cp.Variable(12)

    def with_first(value):
        return cp.mean(loss(np.append(value, Y[1:]) - X @ theta))

    _, expected = by_hand(with_first(50), theta, 0.3)
    model = bc.Model(theta, with_first(outlier), GRID, bc.L2())
    residual = np.append(outlier, Y[1:])
    slopes = np.sign(residual) if loss is cp.abs else 2 * np.clip(residual, -1, 1)
    assert model.lambda_max == pytest.approx(max(map(np.linalg.norm, blocks_of(X.T @ slopes / 80))))
    np.testing.assert_allclose(bc.solve(model, 0.3).theta, expected, atol=1e-4)
    assert bc.certify(model, 0.3, SUPPORT).verdict is bc.Verdict.SUCCESS


def test_a_huge_intercept_changes_nothing():
    theta = cp.Variable(12)
    model = bc.Model(theta, cp.sum_squares(Y + 1e10 - X @ theta - cp.Variable()) / 160, GRID)
    expected = bc.solve(bc.Problem(X, Y, GRID, fit_intercept=True), 0.3)
    np.testing.assert_allclose(bc.solve(model, 0.3).theta, expected.theta, atol=1e-4)


@pytest.mark.parametrize("unit", [1e-3, 1e-9])
def test_a_large_response_does_not_hide_a_small_one(unit):
    grid = bc.Partition.from_labels(GRID.row_axis.owner, ["large", "small", "large"])
    weights = np.ones((6, 1)) * [1, unit]
    problem = bc.Problem(X, np.outer(Y, [1, unit, -1]), grid, weights=weights)
    model = bc.Model.from_problem(problem)
    expected = bc.solve(problem, 0.5, tol=1e-13)
    np.testing.assert_allclose(bc.solve(model, 0.5).theta, expected.theta, rtol=1e-5)
    assert bc.certify(model, 0.5, expected.support).exact_recovery
    assert bc.audit(model, 0.5, expected).optimal
    report = bc.audit(model, 0.5, expected.theta * [1, 0, 1])
    assert report.optimal is False
    assert (report.wrongly_zero == expected.support & [False, True]).all()


def test_an_optimum_of_zero_converges():
    theta = cp.Variable(12)
    hinge = cp.mean(cp.pos(1 - cp.multiply(np.sign(X[:, 0]), X @ theta)))
    model = bc.Model(theta, hinge, weights=np.arange(12) > 0)
    assert bc.solve(model, 0.1).objective == pytest.approx(0, abs=1e-12)
    assert model.lambda_max == 0


def test_an_interior_point_solvers_zeros_pass_the_audit():
    model, _, _ = logistic()
    _, answer = by_hand(model.loss, model.theta, 1.5 * model.lambda_max)
    assert answer.all()
    assert bc.audit(model, 1.5 * model.lambda_max, answer).optimal


def test_a_used_model_and_its_results_can_be_pickled_and_copied():
    model = nonnegative([3, 1])
    solution = pickle.loads(pickle.dumps(bc.solve(model, 1)))
    for other in (solution.problem, copy.deepcopy(model)):
        assert bc.solve(other, 0.25).theta == pytest.approx([2.5, 0.5])


def test_a_plot_shows_no_ratio_where_there_is_none():
    theta = cp.Variable(2)
    model = bc.Model(theta, cp.sum_squares(theta - [3, 0.98]) / 2 + cp.norm1(theta))
    ax = bc.plot.witness(bc.certify(model, 0, [True, False]))
    assert "success" in ax.get_title()
    assert ax.get_legend_handles_labels()[1] == ["no finite ratio (2)"]
    assert not ax.texts


@pytest.mark.parametrize("penalised", [0, 1])
def test_a_diagonal_variable_can_be_used_again(penalised):
    variables = cp.Variable((2, 2)), cp.Variable((2, 2), diag=True)
    loss = sum(cp.sum_squares(variable - np.diag([3, 2])) / 2 for variable in variables)
    for _ in range(2):
        bc.solve(bc.Model(variables[penalised], loss), 1)
        assert variables[penalised].value.diagonal() == pytest.approx([2, 1])
        assert variables[1 - penalised].value.diagonal() == pytest.approx([3, 2])
