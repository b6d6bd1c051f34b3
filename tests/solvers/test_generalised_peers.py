"""Other losses, the elastic net and tasks against glmnet, scikit-learn and equivalent problems."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag
from sklearn.linear_model import ElasticNet, MultiTaskElasticNet

import blockcvx as bc
from tests.solvers.generalised import LOSSES, draw_responses

# From glmnet 4.1-6 with thresh=1e-20: λ_max, λ, the objective, and the columns counted from 1.
GLMNET = {
    "binomial": (0.240476233, 0.05, 0.5154761417, [2, 3, 4, 5, 6, 8, 9, 10, 22, 23, 25, 26, 29]),
    "poisson": (12.226388402, 1, 3.7862315169, [1, 2, 3, 4, 5, 12]),
    "multinomial": (0.305259633, 0.05, 0.9008549161, [1, 2, 3, 4, 5, 6, 8, 9, 10, 13, 28]),
}


def selected_as_by_glmnet(folder, suffix, loss, lambda_max, lam, objective):
    X, y = (pd.read_csv(folder / f"{name}{suffix}.csv") for name in "Xy")
    problem = bc.Problem(X, y, penalty=bc.L2(), fit_intercept=True, standardize=True, loss=loss)
    solution = bc.solve(problem, lam, tol=1e-10)
    assert problem.lambda_max == pytest.approx(lambda_max, abs=1e-8)
    assert solution.objective == pytest.approx(objective, abs=1e-8)
    return (np.flatnonzero(solution.support) + 1).tolist()


@pytest.mark.parametrize(("family", "loss"), list(zip(GLMNET, LOSSES[2:], strict=True)))
def test_glmnet_examples(data_dir, family, loss):
    *values, columns = GLMNET[family]
    assert selected_as_by_glmnet(data_dir / f"glmnet_{family}", "", loss, *values) == columns


def test_glmnet_on_srbct(data_dir):
    values = 0.497613509, 0.2, 1.0025029441
    genes = selected_as_by_glmnet(data_dir / "srbct", "_train", bc.Multinomial(), *values)
    assert (len(genes), genes[:3], genes[-2:]) == (21, [1, 107, 174], [2046, 2050])


@pytest.mark.parametrize(("peer", "norm"), [(MultiTaskElasticNet, bc.L2()), (ElasticNet, bc.L1())])
@pytest.mark.parametrize("p", [10, 80])
def test_scikit_learn_elastic_nets(peer, norm, p):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (40, p))
    Y = X[:, :4] @ rng.standard_normal((4, 3)) + rng.normal(3, 1, (40, 3))
    expected = peer(alpha=0.2, l1_ratio=0.7, tol=1e-14, max_iter=10**5).fit(X, Y)
    problem = bc.Problem(X, Y, penalty=bc.ElasticNet(0.7, norm), fit_intercept=True)
    solution = bc.solve(problem, 0.2, tol=1e-13)
    np.testing.assert_allclose(solution.theta, expected.coef_.T, atol=1e-6)
    np.testing.assert_allclose(solution.intercept, expected.intercept_, atol=1e-5)


@pytest.mark.parametrize("loss", LOSSES[:4], ids=repr)
def test_tasks_are_one_response_on_the_block_diagonal_design(loss):
    rng = np.random.default_rng(1)
    Xs = [rng.standard_normal((d, 5)) for d in (9, 30, 17)]
    ys = [draw_responses(rng, loss, X[:, 0]) for X in Xs]
    tasks = bc.Problem.from_tasks(Xs, ys, penalty=bc.L2(), loss=loss)
    blocks = bc.Partition.from_labels(np.tile(np.arange(5), 3))
    stacked = bc.Problem(block_diag(*Xs), np.concatenate(ys), blocks, bc.L2(), loss=loss)
    assert tasks.lambda_max == pytest.approx(3 * stacked.lambda_max)
    lam = 0.3 * tasks.lambda_max
    expected = bc.solve(stacked, lam / 3, tol=1e-13).theta.reshape(3, 5).T
    np.testing.assert_allclose(bc.solve(tasks, lam, tol=1e-13).theta, expected, atol=1e-6)


@pytest.mark.parametrize("loss", LOSSES[:4], ids=repr)
def test_missing_responses_are_the_tasks_that_they_leave(loss):
    rng = np.random.default_rng(2)
    X = rng.normal(1, 2, (40, 6))
    Y, is_kept = draw_responses(rng, loss, X[:, :3] / 3), rng.random((40, 3)) < 0.7
    options = {"penalty": bc.L2(), "fit_intercept": True, "standardize": True, "loss": loss}
    missing = bc.Problem(X, np.where(is_kept, Y, np.nan), missing="skip", **options)
    tasks = bc.Problem.from_tasks(
        [X[rows] for rows in is_kept.T], [Y[is_kept[:, c], c] for c in range(3)], **options
    )
    first, second = (bc.solve(p, 0.2 * tasks.lambda_max, tol=1e-13) for p in (missing, tasks))
    np.testing.assert_allclose(first.theta, second.theta, atol=1e-6)
    np.testing.assert_allclose(first.intercept, second.intercept, atol=1e-5)


def test_memory_does_not_grow_with_rows_times_tasks():
    rng = np.random.default_rng(3)

    def solve(n_tasks):
        X = rng.standard_normal((5 * n_tasks, 4))
        y, task = X[:, 0] + rng.standard_normal(len(X)), np.arange(len(X)) % n_tasks
        problem = bc.Problem(X, y, None, bc.L2(), None, True, task=task, loss=bc.Huber())
        solution = bc.solve(problem, 0.5 * problem.lambda_max)
        assert solution.converged
        assert problem.gap(solution, solution.lam) < 1e-6 * solution.objective

    solve(3)  # for the imports and the compiler
    tracemalloc.start()
    try:
        solve(3000)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 20e6  # rows times tasks would be 45 MB even of single bytes
