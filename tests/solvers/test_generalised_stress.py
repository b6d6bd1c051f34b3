"""Hard data under default settings. Each answer is checked against the optimality conditions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special

import blockcvx as bc
from tests.solvers.generalised import LOSSES, by_rows, draw_responses

SQUARED, HUBER, LOGISTIC, POISSON, MULTINOMIAL = LOSSES


def drawn(rng, loss, d=60, p=20, r=3, signal=1.0, offset=0.0, density=1.0):
    X = rng.standard_normal((d, p)) * (rng.random((d, p)) < density)
    Y = draw_responses(rng, loss, signal * X[:, :3] @ rng.standard_normal((3, r)) + offset)
    Y[:r] = np.eye(r) if loss.has_classes else Y[:r] + 1
    return by_rows(X, Y, loss, bc.L2(), fit_intercept=True, is_sparse=density < 1)


def huber(rng, delta, outlier=0.0, unit=1.0):
    instance = drawn(rng, HUBER)
    Y = instance.Y + outlier * (rng.random(instance.Y.shape) < 0.05)
    return replace(instance, Y=unit * Y, loss=bc.Huber(unit * delta))


def poisson(rng, rate=1.0, unit=1.0, **options):
    instance = drawn(rng, POISSON)
    Y = unit * rng.poisson(rate * np.exp(instance.X[:, :3]))
    Y[0] += unit
    return replace(instance, Y=Y, **options)


def with_columns(rng, loss, change, **options):
    instance = drawn(rng, loss)
    return replace(instance, X=change(instance.X), **options)


def small_tasks(rng, loss):
    instance = drawn(rng, loss, r=12, p=6)
    task = np.append(np.arange(12), rng.integers(4, size=48))  # eight of them have one row
    Y = np.where(task[:, None] == np.arange(12), instance.Y, np.nan)
    return replace(instance, Y=Y, task=task, fit_intercept=not loss.has_classes)


COLUMNS = {
    "offsets": lambda X: X * np.geomspace(1e-2, 1e2, 20) + 1e4,
    "duplicates": lambda X: np.column_stack([X[:, :9], X[:, :9], 0 * X[:, :2]]),
    "tiny": lambda X: 1e-8 * X,
    "huge": lambda X: 1e8 * X,
}
CASES = {
    "narrow huber": lambda rng: huber(rng, 1e-3),
    "very narrow huber": lambda rng: huber(rng, 1e-4),
    "wide huber": lambda rng: huber(rng, 1e6),
    "outliers": lambda rng: huber(rng, 1.0, outlier=1e9),
    "huge outliers": lambda rng: huber(rng, 1.0, outlier=1e20),
    "tiny huber units": lambda rng: huber(rng, 1.0, unit=1e-8),
    "huge huber units": lambda rng: huber(rng, 1.0, unit=1e8),
    "huge counts": lambda rng: poisson(rng, rate=1e9),
    "huge counts, no intercept": lambda rng: poisson(rng, rate=1e6, fit_intercept=False),
    "many zeros": lambda rng: poisson(rng, rate=0.03),
    "tiny rates": lambda rng: poisson(rng, unit=1e-8),
    "tiny rates, no intercept": lambda rng: poisson(rng, unit=1e-8, fit_intercept=False),
    "separable": lambda rng: drawn(rng, LOGISTIC, signal=100),
    "separable classes": lambda rng: drawn(rng, MULTINOMIAL, signal=100),
    "rare": lambda rng: drawn(rng, LOGISTIC, d=400, offset=-9),
    "rare classes": lambda rng: drawn(rng, MULTINOMIAL, d=400, offset=np.array([0, 0, -12])),
    "many classes": lambda rng: drawn(rng, MULTINOMIAL, d=90, p=8, r=25),
}
for loss in LOSSES[1:]:
    for name, change in COLUMNS.items():
        CASES[f"{name} {loss.name}"] = lambda rng, a=loss, b=change: with_columns(rng, a, b)
    CASES[f"sparse {loss.name}"] = lambda rng, a=loss: drawn(rng, a, p=400, density=0.04)
for loss in LOSSES[:4]:
    CASES[f"small tasks {loss.name}"] = lambda rng, a=loss: small_tasks(rng, a)


def residual(loss, Y, z):
    match loss.name:
        case "huber":
            return (Y - z).clip(-loss.delta, loss.delta)
        case "logistic":
            return Y - special.expit(z)
        case "poisson":
            return Y - np.exp(np.where(np.isnan(Y), 0, z))
        case "multinomial":
            return Y - special.softmax(z, axis=1)
    return Y - z


def check_stationary(instance, solution):
    """S is in the dual ball of the Frobenius norm, and attains the norm of each row of Θ."""
    assert solution.converged
    X, theta = instance.X, solution.theta
    R = instance.shares * np.nan_to_num(
        residual(instance.loss, instance.Y, X @ theta + solution.intercept)
    )
    if instance.fit_intercept:
        assert np.abs(R.sum(axis=0)).max() <= 1e-3 * np.abs(R).sum()
        X = X - X.mean(axis=0)
    S = X.T @ R / solution.lam
    assert np.linalg.norm(S, axis=1).max() <= 1.01
    assert np.vdot(S, theta) >= 0.99 * np.linalg.norm(theta, axis=1).sum()


@pytest.mark.parametrize("name", CASES)
def test_hard_data_converge_along_a_path_and_from_cold(name):
    instance = CASES[name](np.random.default_rng(0))
    problem = instance.problem()
    lams = problem.lambda_max * np.geomspace(1, 1e-4, 6)
    for solution in (*bc.solve_path(problem, lams=lams), bc.solve(problem, lams[-2])):
        check_stationary(instance, solution)
