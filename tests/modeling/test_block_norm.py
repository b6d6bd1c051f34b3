"""`block_norm` in users' own models."""

import cvxpy as cp
import numpy as np
import pytest

import blockcvx as bc

RNG = np.random.default_rng(0)
GRID = bc.Partition.from_labels(list("abacbcad"), list("xyx"))
X, Y = RNG.standard_normal((20, 8)), RNG.standard_normal((20, 3))
PENALTIES = [bc.LInf(), bc.L2(), bc.L1(), bc.SparseGroup(), bc.Dirty(0.3), bc.Nonnegative()]


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
@pytest.mark.parametrize("grid", [GRID, bc.Partition(range(1, 12), [1, 2, 5])], ids=["few", "many"])
def test_value_is_the_weighted_sum(penalty, grid):
    rng = np.random.default_rng(1)
    theta, weights = (
        rng.random((grid.row_axis.length, grid.col_axis.length)),
        rng.random(grid.shape),
    )
    expected = (weights * grid.per_block(penalty.value, theta)).sum()
    assert bc.block_norm(theta, grid, penalty, weights).value == pytest.approx(expected)


def test_a_custom_penalty_sees_each_block_in_its_shape():
    theta, first_row = X[:8, :3], bc.Custom(lambda b: cp.sum(cp.abs(b[0])))
    assert bc.block_norm(theta, GRID, first_row).value == pytest.approx(
        np.abs(theta[[0, 1, 3, 7]]).sum()
    )


@pytest.mark.parametrize("penalty", [*PENALTIES, bc.Custom(cp.normNuc)], ids=repr)
def test_parameters_follow_dpp(penalty):
    theta, lam = cp.Variable((8, 3)), cp.Parameter(nonneg=True)
    thresholds, weights = (
        cp.Parameter(GRID.shape, nonneg=True),
        0.5 + np.arange(8).reshape(4, 2) / 8,
    )
    loss, problem = cp.sum_squares(Y - X @ theta) / 40, bc.Problem(X, Y, GRID, penalty, weights)
    for term in (
        lam * bc.block_norm(theta, GRID, penalty, weights),
        bc.block_norm(theta, GRID, penalty, thresholds),
    ):
        model = cp.Problem(cp.Minimize(loss + term))
        for lam.value in (0.3, 0.05):
            thresholds.value = lam.value * weights
            expected = bc.solve(problem, lam.value).objective
            assert model.solve("CLARABEL", enforce_dpp=True) == pytest.approx(expected, rel=1e-7)


def test_infinite_and_zero_weights_on_a_vector():
    theta, grid = cp.Variable(4), bc.Partition([1, 2, 1])
    for penalty, expected in ((bc.LInf(), [0, 2, 1, -4]), (bc.Nonnegative(), [0, 2, 1, 0])):
        term = bc.block_norm(theta, grid, penalty, [np.inf, 1, 0])
        cp.Problem(cp.Minimize(cp.sum_squares(theta - [5, 3, 1, -4]) / 2 + term)).solve("CLARABEL")
        np.testing.assert_allclose(theta.value, expected, atol=1e-6)


def test_thousands_of_uneven_blocks_make_a_small_model():
    grid = bc.Partition(np.random.default_rng(0).integers(1, 13, 1000), [1, 2, 3, 4])
    theta = cp.Variable((grid.row_axis.length, 10))
    model = cp.Problem(cp.Minimize(cp.sum_squares(theta - 1) + bc.block_norm(theta, grid)))
    data, *_ = model.get_problem_data("CLARABEL")
    assert len(data["param_prob"].constraints) < 80
    assert data["A"].nnz < 10 * theta.size


@pytest.mark.parametrize(
    "options",
    [
        {"blocks": [4, 4]},
        {"blocks": bc.Partition([3])},
        {"penalty": "linf"},
        {"weights": -np.ones((4, 2))},
        {"weights": np.ones(3)},
        {"weights": cp.Parameter((4, 2))},
    ],
)
def test_bad_arguments_are_refused(options):
    with pytest.raises(bc.InputError):
        bc.block_norm(cp.Variable((8, 3)), **{"blocks": GRID} | options)
