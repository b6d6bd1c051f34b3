"""Responses that a loss cannot fit, and data for which no solution exists."""

import numpy as np
import pytest

import blockcvx as bc
from blockcvx.errors import SeparationError

X = np.column_stack([[-2.0, -1, 0, 0, 1, 2], [1, 0, 1, 1, 0, 2]])


@pytest.mark.parametrize(
    ("loss", "Y", "message"),
    [
        (bc.Logistic(), [0, 1, -1, 1, 0, 1], r"Y\[2\] is -1.*0 or 1"),
        (bc.Logistic(), list("abcabc"), "multinomial"),
        (bc.Poisson(), [0, 1, 2, -3, 4, 5], r"Y\[3\] is -3.*negative"),
        (bc.Multinomial(), [0.5, 1, 2, 0, 1, 2], "labels of classes"),
        (bc.Multinomial(), np.ones((6, 2)), "exactly one class"),
        (bc.Multinomial(), ["a"] * 6, "one class"),
        (bc.Huber(), [0, 1, np.nan, 1, 0, 1], "skip"),
        ("logistic", [0, 1] * 3, r"Logistic\(\)"),
    ],
)
def test_responses_out_of_range(loss, Y, message):
    with pytest.raises(bc.InputError, match=message):
        bc.Problem(X, Y, loss=loss)


@pytest.mark.parametrize(
    ("loss", "Y", "options", "message"),
    [
        (bc.Logistic(), [1] * 6, {}, "class 0 is absent"),
        (bc.Logistic(), [0, 1, 0, 0, 0, 0], {"task": list("aaabbb")}, "absent from task 'b'"),
        (bc.Poisson(), [0] * 6, {}, "all counts in Y are 0"),
        (bc.Multinomial(), list("aabbbc"), {"sample_weight": [1] * 5 + [0]}, "'c' is absent"),
    ],
)
def test_an_absent_class(loss, Y, options, message):
    with pytest.raises(SeparationError, match=message):
        bc.Problem(X, Y, fit_intercept=True, loss=loss, **options)


@pytest.mark.parametrize(
    ("loss", "Y"),
    [
        (bc.Logistic(), [0, 0, 0, 0, 1, 1]),
        (bc.Logistic(), [0, 0, 0, 1, 1, 1]),  # quasi-complete: the two at 0 differ
        (bc.Multinomial(), list("aabbcc")),
        (bc.Multinomial(), list("ababac")),  # only one class is separated
        (bc.Poisson(), [0, 0, 0, 0, 0, 3]),
    ],
)
@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
@pytest.mark.parametrize("solver", ["prox", "clarabel"])
def test_separation_by_unpenalised_columns(loss, Y, unit, solver):
    options = {"fit_intercept": True, "loss": loss}
    with pytest.raises(SeparationError, match="unpenalised columns separate"):
        bc.solve(bc.Problem(unit * X, Y, weights=[0, 1], **options), 0.1, solver)
    with pytest.raises(SeparationError, match="unpenalised columns separate"):
        bc.solve(bc.Problem(unit * X, Y, **options), 0, solver)


def test_separation_in_one_task_or_by_missing_responses():
    x, y = np.tile(X, (2, 1)), np.array([0, 1, 0, 1, 0, 1, 0, 0, 0, 1, 1, 1.0])
    tasks = bc.Problem(x, y, weights=[0, 1], loss=bc.Logistic(), task=np.arange(12) // 6)
    Y = np.column_stack([y[:6], [0, np.nan, 0, 1, np.nan, 1]])
    missing = bc.Problem(X, Y, weights=[0, 1], loss=bc.Logistic(), missing="skip")
    for problem in (tasks, missing):
        with pytest.raises(SeparationError, match="separate the classes"):
            bc.solve(problem, 0.1)


@pytest.mark.parametrize("overlap", [1e-2, 1e-5, 1e-8])
def test_nearly_separated_classes_still_solve(overlap):
    # With one point at −ε on the wrong side, the slope t solves 1/(1 + eᵗ) = ε/(1 + e^(−εt)).
    problem = bc.Problem([[1], [-overlap]], [1, 1], loss=bc.Logistic())
    solution = bc.solve(problem, 0)
    (t,) = solution.theta
    assert solution.converged
    assert 1 / (1 + np.exp(t)) == pytest.approx(overlap / (1 + np.exp(-overlap * t)), rel=1e-3)


def test_a_task_with_no_rows():
    with pytest.raises(bc.InputError, match=r"'b'.*no rows"):
        bc.Problem.from_tasks({"a": X, "b": X[:0]}, {"a": X[:, 0], "b": []})
    with pytest.raises(bc.InputError, match="'b' has no rows of positive weight"):
        bc.Problem(X, X[:, 0], sample_weight=[1, 1, 1, 0, 0, 0], task=list("aaabbb"))
    with pytest.raises(bc.InputError, match="response 1 has no rows"):
        bc.Problem(X, X * [1, np.nan], missing="skip")


def test_classes_cannot_be_tasks_or_block_columns():
    with pytest.raises(bc.InputError, match="cannot be tasks"):
        bc.Problem(X, [0, 1] * 3, loss=bc.Multinomial(), task=list("aaabbb"))
    with pytest.raises(bc.InputError, match="one block column"):
        bc.Problem(X, [0, 1] * 3, bc.Partition([1, 1], [1, 1]), loss=bc.Multinomial())


@pytest.mark.parametrize("loss", [bc.Logistic(), bc.Poisson()], ids=repr)
def test_separation_of_a_row_with_little_weight(loss):
    x, y = [[0], [0], [0], [1]], [0, 1, 1, 0]
    problem = bc.Problem(x, y, fit_intercept=True, sample_weight=[1, 1, 1, 1e-9], loss=loss)
    with pytest.raises(SeparationError, match="separate"):
        bc.solve(problem, 0)


@pytest.mark.parametrize("far", [1e3, 1e6])
def test_a_far_point_does_not_separate_the_classes(far):
    # It is fitted perfectly, and leaves the others the odds 1/2 at x = 0 and 2 at x = 1.
    x, y = np.c_[[0, 0, 0, 1, 1, 1, far]], [0, 0, 1, 0, 1, 1, 1]
    solution = bc.solve(bc.Problem(x, y, fit_intercept=True, loss=bc.Logistic()), 0)
    assert solution.theta[0] == pytest.approx(np.log(4), rel=1e-4)


def test_a_point_too_far_for_double_precision_gives_a_warning_and_no_claim_of_separation():
    x, y = np.c_[[0, 0, 0, 1, 1, 1, 1e9]], [0, 0, 1, 0, 1, 1, 1]
    with pytest.warns(bc.ConvergenceWarning):
        bc.solve(bc.Problem(x, y, fit_intercept=True, loss=bc.Logistic()), 0)
