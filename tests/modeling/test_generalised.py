"""What was built for least squares and a norm is right for other problems too, or refuses them."""

import cvxpy as cp
import numpy as np
import pytest

import blockcvx as bc
from tests.solvers.generalised import by_rows, penalty_value

X = np.random.default_rng(0).standard_normal((40, 4))
y = (X[:, 0] + np.random.default_rng(1).standard_normal(40) > 0).astype(float)
NET = bc.ElasticNet(0.5)


@pytest.mark.parametrize(
    "problem",
    [
        bc.Problem(X, y, loss=bc.Logistic()),
        bc.Problem(X, y, task=np.arange(40) % 2),
        bc.Problem(X, np.where(X[:, 1] > 1, np.nan, y), missing="skip"),
    ],
    ids=["loss", "tasks", "missing"],
)
def test_the_restricted_model_names_its_alternative(problem):
    with pytest.raises(bc.InputError, match=r"Model\.from_problem"):
        bc.restricted_model(problem, 0.1)


def test_the_ridge_term_is_kept_by_models_and_reduced_rows():
    Y = X[:, :2] + 1
    expected = pytest.approx(by_rows(X, Y, bc.Squared(), NET).reference(0.1), rel=1e-7)
    assert bc.restricted_model(bc.Problem(X, Y, penalty=NET), 0.1).solve().value == expected
    assert bc.solve(bc.reduce_rows(X, Y, penalty=NET), 0.1).objective == expected


def test_a_block_weight_multiplies_the_ridge_term_once():
    atom = bc.block_norm(cp.Constant(X), bc.Partition([1] * 40), NET, weights=np.full(40, 3.0))
    assert atom.value == pytest.approx(3 * sum(penalty_value(NET, row) for row in X))


def test_identification_refuses_the_elastic_net():
    with pytest.raises(bc.InputError, match="pass its base"):
        bc.sysid.identify(X, penalty=NET)


def test_a_comparison_of_penalties_keeps_the_loss():
    problem = bc.Problem(X, y, loss=bc.Logistic())
    table = bc.compare_penalties(data=problem, penalties=[bc.L2(), NET], lams=[10])
    np.testing.assert_allclose(table["loss"], np.log(2))  # at Θ = 0
