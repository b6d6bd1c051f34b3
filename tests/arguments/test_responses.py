"""Labels, missing responses and tasks, in the forms that users hold them."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import blockcvx as bc
from tests.solvers.generalised import random_instance

X = np.random.default_rng(0).standard_normal((4, 2))
LABELS = ["yes", "no", None, "yes"]


@pytest.mark.parametrize(
    "y",
    [
        LABELS,
        np.array(LABELS),
        pd.Series(LABELS),
        pd.Series(LABELS, dtype="string"),
        pd.Series(LABELS, dtype="category"),
        pd.Categorical(LABELS),
        pd.DataFrame({"answer": LABELS}),
        pd.Series([True, False, None, True], dtype="boolean"),
        pd.Series([1, 0, None, 1], dtype="Int64"),
        pd.array([1, 0, None, 1], dtype="Float64"),
        [1, 0, None, 1],
        np.ma.array([1, 0, 7, 1], mask=[0, 0, 1, 0]),
        np.ma.array(["yes", "no", "?", "yes"], mask=[0, 0, 1, 0]),
    ],
    ids=lambda y: type(y).__name__,
)
def test_labels_with_one_missing(y):
    two = bc.Problem(X, y, loss=bc.Logistic(), missing="skip")
    np.testing.assert_array_equal(two.Y[:, 0], [1, 0, np.nan, 1])
    many = bc.Problem(X, y, loss=bc.Multinomial(), missing="skip")
    np.testing.assert_array_equal(many.Y, [[0, 1], [1, 0], [np.nan] * 2, [0, 1]])
    for loss in (bc.Logistic(), bc.Multinomial()):
        with pytest.raises(bc.InputError, match=r"missing|masked|no value"):
            bc.Problem(X, y, loss=loss)


VALUES = np.array([[1, 2], [np.nan, 3], [4, np.nan], [5, 6]])


@pytest.mark.parametrize(
    "Y",
    [
        VALUES.astype(np.float32),
        [[1, 2], [None, 3], [4, None], [5, 6]],
        np.ma.array(np.nan_to_num(VALUES).astype(int), mask=np.isnan(VALUES)),
        pd.DataFrame(VALUES),
        pd.DataFrame(VALUES).astype("Int64"),
        pd.DataFrame(VALUES).astype({0: "Float64"}),
    ],
    ids=lambda Y: type(Y).__name__,
)
def test_missing_numbers(Y):
    problem = bc.Problem(X, Y, missing="skip")
    np.testing.assert_array_equal(problem.Y, VALUES)
    assert (problem.n_missing, problem.rounding) == (2, None)


@pytest.mark.parametrize("y", [pd.Series(["1", "a", None, "2"]), pd.Series([1j, 2, 3, 4])])
def test_skipping_refuses_what_is_no_real_number(y):
    with pytest.raises(bc.InputError):
        bc.Problem(X, y, missing="skip")


def test_a_masked_task_is_missing():
    with pytest.raises(bc.InputError, match=r"missing|masked"):
        bc.Problem(X, X[:, 0], task=np.ma.array([0, 0, 1, 1], mask=[0, 0, 1, 0]))


def test_tables_of_tasks_are_paired_by_label():
    first = pd.DataFrame(X, columns=["u", "v"], index=list("abcd"))
    y = pd.Series(["no", "yes", "yes", "no"], index=first.index)
    problem = bc.Problem.from_tasks(
        {"west": first, "east": first[["v", "u"]]},
        {"east": y.iloc[[1, 0, 2, 3]], "west": y},
        loss=bc.Logistic(),
    )
    assert (problem.feature_names, problem.response_names) == (("u", "v"), ("west", "east"))
    np.testing.assert_array_equal(problem.X, np.tile(X, (2, 1)))
    assert problem.Y.ravel().tolist() == [0, 1, 1, 0] * 2

    task = pd.Series(["q", "q", "p", "p"], index=first.index)
    whole = bc.Problem(first, y, loss=bc.Logistic(), task=task.iloc[::-1])
    assert (whole.response_names, whole.task.tolist()) == (("p", "q"), [1, 1, 0, 0])


def test_tasks_may_be_sparse_masked_or_share_labels():
    ys = [np.ma.array(["a", "b", "?", "a"], mask=[0, 0, 1, 0]), ["b"] * 4]
    problem = bc.Problem.from_tasks(
        [sparse.csr_array(X), X], ys, loss=bc.Logistic(), missing="skip"
    )
    np.testing.assert_array_equal(problem.Y[:, 0], [0, 1, np.nan, 0, 1, 1, 1, 1])
    np.testing.assert_array_equal(problem.X.toarray(), np.tile(X, (2, 1)))


@pytest.mark.parametrize("seed", range(10, 20))
def test_solving_leaves_the_inputs_and_survives_pickling(seed):
    instance = random_instance(seed)
    instance.weights[instance.weights == 0] = 1
    before = copy.deepcopy(instance)
    problem = instance.problem()
    solution = bc.solve(problem, 0.3 * problem.lambda_max)
    for name in ("X", "Y", "weights", "sample_weight"):
        np.testing.assert_array_equal(getattr(instance, name), getattr(before, name))
    np.testing.assert_array_equal(problem.Y, before.problem().Y)
    assert (problem.X != before.problem().X).sum() == 0
    restored = pickle.loads(pickle.dumps(solution))
    np.testing.assert_allclose(bc.solve(restored.problem, solution.lam).theta, solution.theta)
