"""Each shortcut of the prox solver is taken on purpose here, and checked against CVXPY."""

import _thread
import inspect
import os
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import blockcvx as bc
from blockcvx.core.preprocessing import Design
from blockcvx.solvers.prox import costs, full_gradient, interpreted_steps, kernels, newton, pattern
from tests.instances import BASIC_PENALTIES, correlated_design, random_instance

every_penalty = pytest.mark.parametrize("penalty", BASIC_PENALTIES, ids=repr)
QUADRATIC = list(inspect.signature(kernels.descend.__wrapped__.py_func).parameters).index(
    "quadratic"
)


@pytest.fixture
def spy(monkeypatch):
    def watch(owner, name):
        calls, original = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or original(*args))
        return calls

    return watch


def regression(seed, d, p, r, rho=0.0):
    rng = np.random.default_rng(seed)
    X = correlated_design(rng, d, p, rho)
    return X, X[:, :: p // 5] @ rng.standard_normal((5, r)) + rng.standard_normal((d, r))


def assert_matches_cvxpy(problem, solution):
    """Clarabel's own answer on a wider support, which the whole gap shows to be wide enough."""
    dual_norms = problem.blocks.per_block(problem.penalty.dual_norm, solution.subgradient)
    model = bc.restricted_model(
        problem, solution.lam, dual_norms > 0.9 * problem.weights.clip(max=1e9)
    )
    reference = problem.objective(model.solve().theta, solution.lam)
    assert solution.objective == pytest.approx(reference, rel=1e-8)
    assert problem.gap(solution.theta, solution.lam) <= 1.1e-8 * reference


@every_penalty
@pytest.mark.parametrize(("size", "r"), [(1, 5), (20, 1), (10, 6)])
def test_working_sets_too_wide_for_a_gram_matrix(spy, penalty, size, r):
    problem = bc.Problem(*regression(0, 8, 200, r), bc.Partition([size] * (200 // size)), penalty)
    calls = spy(kernels, "descend")
    assert_matches_cvxpy(
        problem, bc.solve(problem, 0.05 * problem.lambda_max, start=np.ones((200, r)))
    )
    assert kernels.DENSE in {call[QUADRATIC].form for call in calls}


@every_penalty
@pytest.mark.parametrize("size", [1, 3])
def test_sparse_design_with_intercept_and_unpenalised_block(spy, penalty, size):
    rng = np.random.default_rng(1)
    X = sparse.random_array((200, 600), density=0.015, rng=rng, format="lil")
    X[:, 7] = 1e9 + rng.integers(0, 2, (200, 1))
    Y, weights = rng.normal(5, 1, (200, 2)), np.append(0, np.ones(600 // size - 1))
    options = (bc.Partition([size] * (600 // size)), penalty, weights, True, True, rng.random(200))
    problem, dense = bc.Problem(X, Y, *options), bc.Problem(X.toarray(), Y, *options)
    calls = spy(kernels, "descend")
    solution = bc.solve(problem, 0.1 * problem.lambda_max)
    assert kernels.SPARSE in {call[QUADRATIC].form for call in calls}
    assert_matches_cvxpy(dense, solution)


@every_penalty
@pytest.mark.parametrize("size", [1, 5])
def test_newton_finish_on_collinear_columns(spy, penalty, size):
    problem = bc.Problem(
        *regression(2, 60, 100, 3, 0.9999), bc.Partition([size] * (100 // size)), penalty
    )
    steps = spy(newton.Newton, "step")
    assert_matches_cvxpy(problem, bc.solve(problem, 1e-4 * problem.lambda_max))
    assert steps


@every_penalty
@pytest.mark.parametrize("unit", [1, 1e-25, 1e25])
def test_single_precision_passes(spy, penalty, unit):
    X, Y = regression(3, 60, 4000, 3)
    problem = bc.Problem(X * unit, Y, penalty=penalty)
    calls = spy(full_gradient.FullGradient, "correlate")
    assert_matches_cvxpy(problem, bc.solve(problem, 0.3 * problem.lambda_max))
    assert any(call[2] for call in calls) == (unit == 1)


def test_a_violation_that_single_precision_cannot_see():
    # Column 0 correlates with y only through digits that single precision drops.
    X = np.zeros((4, 60_000))
    X[:2, 0], X[2, 1] = [1e9 + 8, -1e9], 1
    solution = bc.solve(bc.Problem(X, [1, 1, 8, 0]), 1.0, tol=1e-12)
    assert solution.support[:3, 0].tolist() == [True, True, False]


@every_penalty
@pytest.mark.parametrize("duplicate", [False, True])
def test_tall_design_is_compressed_once(spy, penalty, duplicate):
    X, Y = regression(4, 3000, 30, 4, 0.5)
    X[:, 1] = X[:, 0] if duplicate else X[:, 1]
    problem = bc.Problem(X, Y, bc.Partition([3] * 10, [1, 3]), penalty, fit_intercept=True)
    calls = spy(Design, "compressed")
    for solution in bc.solve_path(problem, n_lams=4):
        assert_matches_cvxpy(problem, solution)
    assert len(calls) == 1


@pytest.mark.parametrize("solver", ["prox", "clarabel"])
def test_path_in_any_order_matches_single_solves(solver):
    problem = random_instance(5, bc.LInf()).problem()
    lams = problem.lambda_max * np.array([0.1, 2, 0, 0.5, 0.1, 0.01])
    path = bc.solve_path(problem, lams, solver=solver)
    assert [point.lam for point in path] == path.lams.tolist() == lams.tolist()
    expected = [bc.solve(problem, lam, "scs").objective for lam in lams]
    assert [point.objective for point in path] == pytest.approx(expected, rel=1e-8)
    assert path[1::2][-1].lam == lams[-1]
    ever, norms = path.block_norms()
    grid = problem.blocks.per_block(
        problem.penalty.value, problem.preprocessed.design.from_user_units(path[3].theta)
    )
    np.testing.assert_allclose(norms[3], grid[ever])


@every_penalty
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shares_passes", [False, True])
def test_compiled_rounds_match_cvxpy(spy, monkeypatch, penalty, order, shares_passes):
    monkeypatch.setattr(costs, "MAX_OWN_PASS_COST", 0 if shares_passes else np.inf)
    X, Y = regression(11, 50, 100, 5, 0.3)
    labels = np.random.default_rng(11).integers(0, 60, 100)
    blocks = bc.Partition.from_labels(labels, [0, 1, 1, 0, 1])
    weights = np.random.default_rng(12).uniform(0.5, 2, blocks.shape)
    weights[3], weights[5, 0] = 0, np.inf
    problem = bc.Problem(np.asarray(X, order=order), Y, blocks, penalty, weights)
    interpreted = spy(interpreted_steps.InterpretedSteps, "minimise")
    path = bc.solve_path(problem, n_lams=8, min_ratio=0.2)
    assert not interpreted
    for solution in path[1::3]:
        assert_matches_cvxpy(problem, solution)


@every_penalty
@pytest.mark.parametrize(("rho", "rows"), [(0.999, 100), (0.0, 12)], ids=["slow", "full"])
def test_compiled_rounds_hand_a_path_over(spy, monkeypatch, penalty, rho, rows):
    monkeypatch.setattr(costs, "compiled_capacity", lambda *_: rows)
    problem = bc.Problem(*regression(13, 60, 100, 3, rho), penalty=penalty, fit_intercept=True)
    interpreted = spy(interpreted_steps.InterpretedSteps, "minimise")
    path = bc.solve_path(problem, n_lams=30, min_ratio=1e-3)
    assert interpreted
    for solution in path:
        assert problem.gap(solution, solution.lam) <= 1.1e-8 * solution.objective
    assert_matches_cvxpy(problem, path[-1])


@every_penalty
@pytest.mark.parametrize("layout", [np.asarray, sparse.csc_array])
def test_blocks_too_large_for_their_own_gram_matrix(spy, penalty, layout):
    X, Y = regression(14, 12, 600, 2, 0.9)
    problem = bc.Problem(layout(X), Y, bc.Partition([280, 1, 4, 300, 15]), penalty, "size")
    on_samples = spy(pattern, "solve_on_samples")
    assert_matches_cvxpy(problem, bc.solve(problem, 0.003 * problem.lambda_max))
    assert not on_samples or layout is np.asarray


@every_penalty
def test_memory_is_linear_in_the_rows_of_a_block(penalty):
    X, Y = regression(15, 20, 40_000, 2)
    problem = bc.Problem(X, Y, bc.Partition([20_000] * 2), penalty)
    assert peak_bytes(lambda: bc.solve(problem, 0.3 * problem.lambda_max)) < 8 * X.nbytes


def test_unconverged_path_warns_once_with_the_count():
    problem = bc.Problem(*regression(6, 30, 50, 2, 0.9))
    with pytest.warns(bc.ConvergenceWarning, match="4 of the path's 5") as caught:
        bc.solve_path(problem, n_lams=5, max_iter=1)
    assert len(caught) == 1


def test_threads_give_identical_results():
    X, Y = regression(7, 80, 300, 160, 0.5)
    problem = bc.Problem(X, Y, bc.Partition([3] * 100, [4] * 40))
    one, two = (bc.solve(problem, 0.1 * problem.lambda_max, n_jobs=n).theta for n in (1, 2))
    assert np.array_equal(one, two)


def peak_bytes(function):
    bc.solve(bc.Problem(*regression(0, 10, 10, 1)), 0.1)
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("copy_X", [False, True])
def test_wide_problem_takes_at_most_one_copy_of_x_besides_its_own(centred, copy_X):
    X, Y = regression(8, 300, 10_000, 2)

    def solve():
        problem = bc.Problem(X, Y, fit_intercept=centred, standardize=centred, copy_X=copy_X)
        bc.solve(problem, 0.3 * problem.lambda_max)

    assert peak_bytes(solve) < (copy_X + (1.15 if centred else 0.65)) * X.nbytes


def test_sparse_path_holds_neither_dense_x_nor_dense_thetas():
    rng = np.random.default_rng(9)
    X = sparse.random_array((2000, 30_000), density=0.002, rng=rng, format="csc")
    problem = bc.Problem(X, rng.standard_normal((2000, 4)), fit_intercept=True)
    assert (
        peak_bytes(lambda: bc.solve_path(problem, n_lams=60, min_ratio=0.7)) < 15 * 30_000 * 4 * 8
    )


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_interrupt_stops_a_solve_that_would_not_end(monkeypatch, n_jobs):
    original, once = kernels.descend, threading.Lock()

    def never_good_enough(*arguments):
        if once.acquire(blocking=False):
            _thread.interrupt_main()
        return original(*arguments)[0], 1.0

    monkeypatch.setattr(kernels, "descend", never_good_enough)
    problem = bc.Problem(*regression(10, 40, 60, 4), bc.Partition([1] * 60, [2, 2]))
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        bc.solve(problem, 0.01, tol=0, max_iter=10**12, n_jobs=n_jobs)
    for worker in set(threading.enumerate()) - before:
        worker.join(60)
        assert not worker.is_alive()


@pytest.mark.skipif("NUMBA_BOUNDSCHECK" in os.environ, reason="this is the checked run")
def test_kernels_stay_in_bounds(tmp_path):
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    selection = "too_wide or sparse_design or collinear or any_order or compiled_rounds_match"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        __file__,
        "-k",
        selection,
    ]
    run = subprocess.run(command, env=checked, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_a_certificate_on_large_blocks_forms_no_rational_gram_matrix(monkeypatch):
    monkeypatch.delattr("blockcvx.core.rational.RationalColumn._gram")
    X = np.tile(np.eye(2), 20)  # each row of Y is fitted by 20 equal columns of one block
    certificate = bc.certify(bc.Problem(X, [4, 2], bc.Partition([40])), 10, solver="prox")
    # The cap τ solves 20·(4 − 20τ)/2 = λ, so τ = 0.15 and the second row has room to spare.
    assert certificate.theta[::2] == pytest.approx(0.15)
    assert certificate.verdict is bc.Verdict.SUCCESS
    assert certificate.unique is False
