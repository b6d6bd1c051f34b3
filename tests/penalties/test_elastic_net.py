"""The elastic net's formulas, over every built-in norm."""

import cvxpy as cp
import numpy as np
import pytest

import blockcvx as bc
from tests.instances import reference_norm
from tests.solvers.generalised import NORMS, penalty_value


@pytest.mark.parametrize("norm", NORMS, ids=repr)
def test_value_and_prox_match_the_definition(norm):
    penalty, point = bc.ElasticNet(0.7, norm), np.random.default_rng(0).normal(1, 2, (2, 3))
    block, constraints = cp.Variable(point.shape), []
    value = 0.7 * reference_norm(norm, block, constraints) + 0.15 * cp.sum_squares(block)
    cp.Problem(cp.Minimize(cp.sum_squares(block - point) / 2 + 1.5 * value), constraints).solve(
        "CLARABEL"
    )
    prox = penalty.prox(point, t=1.5)
    np.testing.assert_allclose(prox, block.value, atol=1e-4)
    assert penalty.value(prox) == pytest.approx(penalty_value(penalty, prox))


@pytest.mark.parametrize("norm", NORMS, ids=repr)
def test_jacobian_matches_finite_differences(norm):
    penalty, t = bc.ElasticNet(0.7, norm), 1.5
    for point, change in np.random.default_rng(1).normal(2, 2, (10, 2, 1, 2, 3)):
        theta = penalty.prox(point[0], t=t)[None]
        diagonal, u = penalty.jacobian(theta, (point - theta) / t, np.full((1, 1, 1), t))
        moved = penalty.prox((point + 1e-7 * change)[0], t=t)
        expected = diagonal * change + u * np.vdot(u, change)
        np.testing.assert_allclose((moved - theta) / 1e-7, expected, atol=1e-5)


def test_the_ends_of_the_ratio():
    assert bc.ElasticNet(1, bc.LInf()) == bc.LInf()
    with pytest.raises(bc.InputError, match="selects no blocks"):
        bc.ElasticNet(0)
    with pytest.raises(bc.InputError, match="at most 1"):
        bc.ElasticNet(1.5)
