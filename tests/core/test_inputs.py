"""Partitions, names, the generator, and one clear error for each kind of bad input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import blockcvx as bc

X, Y = np.arange(12.0).reshape(4, 3) ** 2, np.arange(8.0).reshape(4, 2)
PROBLEM = bc.Problem(X, Y)


def spoiled(array, value):
    array = array.astype(type(value))
    array[2, 1] = value
    return array


BAD_INPUTS = [
    (lambda: bc.Partition.from_labels({"a", "b"}), "rows is a set"),
    (lambda: bc.Partition.from_labels(pd.DataFrame({"group": [1, 1]})), "rows is a DataFrame"),
    (lambda: bc.datasets.make_block_regression(10**6, 10**6), "past the limit"),
    (lambda: bc.testing.planted_problem(n_samples=10**9), "past the limit"),
    (lambda: bc.Problem(spoiled(X, np.nan), Y), r"X\[2, 1\] is NaN"),
    (lambda: bc.Problem(sparse.csr_array(spoiled(X, np.inf)), Y), r"X\[2, 1\] is inf"),
    (lambda: bc.Problem(X, spoiled(Y, -np.inf)), r"Y\[2, 1\] is -inf"),
    (lambda: bc.Problem(spoiled(X, 1j), Y), "X holds complex"),
    (lambda: bc.Problem(sparse.csr_array(spoiled(X, 1j)), Y), "X holds complex"),
    (lambda: bc.Problem(pd.DataFrame({"a": list("wxyz")}), Y), "real numbers"),
    (lambda: bc.Problem(np.ma.masked_equal(X, 4), Y), "masked"),
    (lambda: bc.Problem([[1, 2], [3]], Y), "rectangular"),
    (lambda: bc.Problem(X[:, 0], Y), r"X has shape \(4,\)"),
    (lambda: bc.Problem(X[:, :0], Y), "X is empty"),
    (lambda: bc.Problem(X, Y[:3]), "X has 4 rows but Y has 3"),
    (lambda: bc.Problem(X * 1e200, Y), "change its units"),
    (lambda: bc.Problem(X, Y * [1, 1e-200]), r"Y\[:, 1\]"),
    (lambda: bc.Problem(pd.DataFrame(X), pd.DataFrame(Y)[::-1]), "different orders"),
    (lambda: bc.Problem(X, Y, bc.Partition([2, 2])), "add up to 4, but there are 3"),
    (lambda: bc.Problem(X, Y, bc.Partition([3], [3])), "add up to 3, but there are 2"),
    (lambda: bc.Problem(X, Y, [1, 2]), "Partition"),
    (lambda: bc.Problem(X, Y, penalty="linf"), "penalty object"),
    (lambda: bc.Problem(X, Y, weights=[1, -1, 1]), r"weights\[1, 0\] is -1"),
    (lambda: bc.Problem(X, Y, weights=[1, np.nan, 1]), r"weights\[1, 0\] is nan"),
    (lambda: bc.Problem(X, Y, weights=[1, 1]), r"weights has shape \(2,\)"),
    (lambda: bc.Problem(X, Y, sample_weight=[1, 1, -2, 1]), r"sample_weight\[2\] is -2"),
    (lambda: bc.Problem(X, Y, sample_weight=[0] * 4), "zero for every row"),
    (lambda: bc.Problem(X, Y, fit_intercept="no"), "True or False"),
    (lambda: bc.Partition([2, 0]), "size 0"),
    (lambda: bc.Partition([1.5]), "size 1.5"),
    (lambda: bc.Partition([]), "non-empty"),
    (lambda: bc.Partition.uniform((7, 4), (2, 2)), "do not divide 7"),
    (lambda: bc.Partition.from_labels(["a", np.nan]), "missing"),
    (lambda: bc.solve(PROBLEM, -1), "lam is -1"),
    (lambda: bc.solve(PROBLEM, np.nan), "lam is nan"),
    (lambda: bc.solve(PROBLEM, [1, 2]), "one real number"),
    (lambda: bc.solve(PROBLEM, 1, solver="osqp"), "choose one of"),
    (lambda: bc.solve(PROBLEM, 1, tol=-1), "tol is -1"),
    (lambda: bc.solve(PROBLEM, 1, n_jobs=0), "n_jobs is 0"),
    (lambda: bc.solve(PROBLEM, 1, support=np.ones((3, 2))), r"support has shape \(3, 2\)"),
    (lambda: bc.solve(PROBLEM, 1, support=[0, 1, 2]), "support holds 2"),
    (lambda: bc.solve(X, 1), "Problem"),
    (lambda: bc.solve_path(PROBLEM, [1, -1]), r"lams\[1\]"),
    (lambda: bc.solve_path(PROBLEM, n_lams=10**7), "limit"),
    (lambda: bc.certify(PROBLEM, 0), "lam is 0"),
    (lambda: bc.certify(PROBLEM, 1, truth=np.ones((2, 3))), "transpose"),
    (lambda: bc.restricted_model(PROBLEM, 0, [1, 1, 1]), "lam is 0"),
    (lambda: bc.datasets.make_block_regression(n_active=101), "only 100"),
    (
        lambda: bc.datasets.make_block_regression(5, 5, covariance=-np.eye(5), n_active=1),
        "semidefinite",
    ),
]


@pytest.mark.parametrize(("call", "message"), BAD_INPUTS)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(bc.InputError, match=message):
        call()


def test_a_model_that_would_exhaust_memory_is_refused():
    problem = bc.Problem(np.eye(400, 2000), np.ones((400, 40)))
    with pytest.raises(bc.SizeLimitError, match="prox"):
        bc.solve(problem, 1e-3, "clarabel")


def test_labels_make_blocks_in_order_of_first_appearance():
    blocks = bc.Partition.from_labels(["b", "a", "b", "c"], [7, 3, 7])
    assert (blocks.rows, blocks.cols, blocks.shape) == ((2, 1, 1), (2, 1), (3, 2))
    theta = np.zeros((4, 3))
    theta[2, 1] = theta[1, 2] = 1e-300
    assert blocks.support_of(theta).tolist() == [[False, True], [True, False], [False, False]]
    assert bc.Partition.uniform((4, 6), (2, 3)) == bc.Partition([2, 2], [3, 3])


def test_names_reach_the_summary_as_plain_text():
    frame = pd.DataFrame(np.eye(3), columns=["gene", "\x1b[2Jevil", "idle"])
    solution = bc.solve(bc.Problem(frame, pd.Series([3.0, 3, 0])), 0.1)
    assert "2 of 3 blocks: gene, \\x1b[2Jevil" in repr(solution)
    assert repr(pickle.loads(pickle.dumps(solution))) == repr(solution)


def test_named_weights_are_matched_by_name():
    frame = pd.DataFrame(X, columns=list("abc"))
    problem = bc.Problem(frame, Y, weights=pd.Series({"c": 3, "a": 1, "b": 2}))
    assert problem.weights[:, 0].tolist() == [1, 2, 3]


def test_generator_follows_section_four():
    data = bc.datasets.make_block_regression(300, 2000, 25, 5, 10, seed=0)
    assert data.support.sum(axis=0).tolist() == [10] * 5
    assert (data.blocks.support_of(data.theta) == data.support).all()
    assert np.count_nonzero(np.abs(data.theta) == 0.3) == np.count_nonzero(data.theta) == 50 * 25
    assert (data.Y - data.X @ data.theta).std() == pytest.approx(0.5, rel=0.05)
    assert data.lam == pytest.approx(2.2 * np.sqrt((5**4 + 5**2 * np.log(400)) / 300))


@pytest.mark.parametrize("as_matrix", [False, True])
def test_generator_takes_uneven_blocks_and_a_covariance(as_matrix):
    covariance = 0.7 ** np.abs(np.subtract.outer(np.arange(6), np.arange(6)))
    data = bc.datasets.make_block_regression(
        40_000,
        n_active=2,
        blocks=bc.Partition([1, 2, 3], [1, 3]),
        covariance=covariance if as_matrix else 0.7,
        seed=1,
    )
    assert data.theta.shape == (6, 4)
    np.testing.assert_allclose(np.cov(data.X.T), covariance, atol=0.03)
