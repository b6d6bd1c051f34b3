"""Each form of the Newton system, against its definition in dense matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from blockcvx.core.partition import Axis
from blockcvx.solvers.newton_system import Jacobian, PatternSystem, solve_on_samples

AXIS = Axis(np.array([1, 3, 2, 1, 4]))
SHAPE = K, R = AXIS.length, 6


def by_definition(grams, jacobian, right):
    """B(I + BᵀGB)⁻¹Bᵀ·right, with Θ flattened response after response."""
    roots, direction = jacobian
    rank_one = [(direction * (AXIS.owner == i)[:, None]).T.ravel() for i in range(len(AXIS))]
    B = np.column_stack([np.diag(roots.T.ravel()), *rank_one])
    G = np.zeros((R, K, R, K))
    G[range(R), :, range(R)] = grams
    system = np.eye(B.shape[1]) + B.T @ G.reshape(R * K, -1) @ B
    return (B @ np.linalg.solve(system, B.T @ right.T.ravel())).reshape(R, K).T


def random_jacobian(rng, kind):
    if kind == "alike":
        return Jacobian(np.tile(rng.uniform(0.1, 3, (K, 1)), R), rng.standard_normal(SHAPE))
    is_free = rng.random(SHAPE) < 0.5
    is_free[:, 0] = False
    signs = rng.choice([-1.0, 1.0], SHAPE) * (kind == "tied")
    return Jacobian(
        2.0 * is_free, signs * ~is_free * rng.uniform(1, 2, len(AXIS))[AXIS.owner, None]
    )


@pytest.mark.parametrize("kind", ["alike", "tied", "diagonal"])
@pytest.mark.parametrize("seed", range(3))
def test_on_the_rows_and_on_the_samples(kind, seed):
    rng = np.random.default_rng(seed)
    X, fitted = rng.standard_normal((7, K)), rng.standard_normal((7, R))
    jacobian = random_jacobian(rng, kind)
    expected = by_definition(X.T @ X, jacobian, X.T @ fitted)
    system = PatternSystem(X.T @ X, AXIS)
    system.factor(jacobian)
    assert_allclose(system.solve(X.T @ fitted), expected, atol=1e-10)
    assert_allclose(solve_on_samples(X.T, AXIS, jacobian, fitted), expected, atol=1e-10)


@pytest.mark.parametrize("n_grams", [1, R])
def test_factors_are_renewed_for_the_responses_that_change(n_grams):
    rng = np.random.default_rng(3)
    X, right = rng.standard_normal((n_grams, 7, K)), rng.standard_normal(SHAPE)
    grams = X.mT @ X
    system = PatternSystem(grams[0] if n_grams == 1 else grams, AXIS)
    is_free, signs = rng.random(SHAPE) < 0.2, rng.choice([-1.0, 1.0], SHAPE)
    for n_changes in [0, 1, 1, 0, 2, 30, 1, 2, 1]:
        is_free[rng.integers(K, size=n_changes), rng.integers(R, size=n_changes)] ^= True
        scales = rng.uniform(1, 2, len(AXIS))[AXIS.owner, None]
        jacobian = Jacobian(3.0 * is_free, signs * ~is_free * scales)
        system.factor(jacobian)
        assert_allclose(system.solve(right), by_definition(grams, jacobian, right), atol=1e-10)


def test_a_row_that_is_nearly_zero_keeps_its_curvature():
    rng = np.random.default_rng(4)
    X, right = rng.standard_normal((20, K)), rng.standard_normal(SHAPE)
    jacobian = random_jacobian(rng, "alike")
    jacobian.roots[0] = 1e-10
    system = PatternSystem(X.T @ X, AXIS)
    system.factor(jacobian)
    assert_allclose(system.solve(right), by_definition(X.T @ X, jacobian, right), atol=1e-10)
