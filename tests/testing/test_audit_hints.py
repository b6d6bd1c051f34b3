"""Diagnosis. Each wrong answer is made by solving the mistaken problem."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Lasso, MultiTaskLasso

import blockcvx as bc
from blockcvx.testing import assert_optimal
from blockcvx.testing.auditing import optimality

SIZES, D, LAM = np.array([2, 3, 5, 1, 4, 3]), 50, 0.3
BLOCKS, SPANS = bc.Partition(SIZES), np.split(np.arange(18), SIZES.cumsum()[:-1])


def data(seed=0, r=3):
    rng = np.random.default_rng(seed)
    X = (rng.normal(0.3, 1, (D, 18)) + 0.5 * rng.standard_normal((D, 1))) * rng.uniform(0.5, 2, 18)
    return X, X[:, :10] @ rng.standard_normal((10, r)) + rng.normal(2, 0.5, (D, r))


X, Y = data()
PROBLEM = bc.Problem(X, Y, BLOCKS, bc.L2())
MISTAKES = {
    "without 1/d": ({}, 1 / D),
    "without ½,": ({}, 1 / 2),
    "without ½ and 1/d": ({}, 1 / (2 * D)),
    "twice": ({}, 2),
    "averaged over the r responses": ({}, 3),
    "1.37 times": ({}, 1.37),
    "√size weights (sqrt of each block's number of rows": ({"weights": np.sqrt(SIZES)}, 1),
    "size weights (each block's number of entries": ({"weights": 3 * SIZES}, 1),
    "ℓ∞ norm": ({"penalty": bc.LInf()}, 1),
    "ℓ1 norm": ({"penalty": bc.L1()}, 1),
    "an intercept": ({"fit_intercept": True}, 1),
    "standardisation of X": ({"standardize": True}, 1),
    "an intercept; and with standardisation of X; and with a loss without 1/d": (
        {"fit_intercept": True, "standardize": True},
        1 / D,
    ),
}


@pytest.mark.parametrize("words", MISTAKES)
@settings(max_examples=4)
@given(seed=st.integers(0, 10**6), dtype=st.sampled_from([np.float64, np.float32]))
def test_each_convention_is_named(words, seed, dtype):
    options, factor = MISTAKES[words]
    other = bc.Problem(*data(seed), BLOCKS, **{"penalty": bc.L2()} | options)
    theta = bc.solve(other, factor * LAM).theta.astype(dtype)
    report = bc.audit(bc.Problem(*data(seed), BLOCKS, bc.L2()), LAM, theta)
    assert report.optimal is False
    assert len(report.hints) == 1
    assert words in report.hints[0]
    assert report.implied_lam == (None if options else pytest.approx(factor * LAM, rel=1e-4))


def test_steps_that_the_solver_left_out_are_named():
    shares = np.linspace(0.1, 2, D)
    rich = bc.Problem(X, Y, BLOCKS, bc.L2(), np.sqrt(SIZES), True, True, shares)
    (hint,) = bc.audit(rich, LAM, bc.solve(PROBLEM, LAM).theta).hints
    for words in ("unit weights", "no intercept", "no standardisation", "no sample weights"):
        assert words in hint


def test_theta_left_in_standardised_units_is_named():
    theta = bc.solve(bc.Problem(X / X.std(axis=0), Y, BLOCKS, bc.L2()), LAM).theta
    assert "left in the standardised units" in bc.audit(PROBLEM, LAM, theta).hints[0]


def test_equivalent_conventions_are_all_named():
    problem = bc.Problem(X[:, :16], Y[:, 0], bc.Partition([4] * 4), bc.L2())
    report = bc.audit(problem, LAM, bc.solve(problem, 2 * LAM).theta)
    assert report.implied_lam == 2 * LAM
    assert {"√size" in hint for hint in report.hints} == {True, False}


@pytest.mark.parametrize("r", [3, 18])
def test_a_transposed_answer_fails_and_is_named(r):
    problem = bc.Problem(*data(r=r), BLOCKS, bc.L2())
    report = bc.audit(problem, LAM, bc.solve(problem, LAM).theta.T)
    assert report.optimal is False
    assert "transposed" in report.hints[0]
    further = bc.audit(problem, LAM, bc.solve(problem, LAM / D).theta.T).hints
    assert "transposed" in further[0]
    assert "1/d" in further[1]


def test_the_wrong_storage_order_is_named():
    theta = bc.solve(PROBLEM, LAM).theta
    by_rows, by_columns = theta.ravel("F").reshape(18, 3), theta.ravel().reshape(18, 3, order="F")
    assert "stored by columns" in bc.audit(PROBLEM, LAM, by_rows).hints[0]
    assert "stored by rows" in bc.audit(PROBLEM, LAM, by_columns).hints[0]


def test_least_squares_implies_lambda_zero():
    assert bc.audit(PROBLEM, LAM, np.linalg.lstsq(X, Y)[0]).implied_lam == 0
    report = bc.audit(PROBLEM, 0.0, bc.solve(PROBLEM, LAM).theta)
    assert report.implied_lam == pytest.approx(LAM, rel=1e-5)


@given(st.integers(0, 10**6), st.floats(-2.5, 1))
@settings(max_examples=15)
def test_noise_gets_no_convention_and_few_solves(seed, power):
    theta, solves, solve = bc.solve(PROBLEM, LAM).theta, [], optimality.solve_sequence
    theta = theta * (1 + 10**power * np.random.default_rng(seed).standard_normal(theta.shape))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            optimality, "solve_sequence", lambda *a, **k: solves.append(a) or solve(*a, **k)
        )
        report = bc.audit(PROBLEM, LAM, theta)
        assert "passes" not in str(report)
    assert (report.optimal, report.implied_lam) == (False, None)
    assert len(solves) <= 10


def test_blocks_are_named_and_names_stay_text():
    frame = pd.DataFrame(np.eye(2), columns=["age", "\x1b[31mdose"])
    report = bc.audit(bc.Problem(frame, [3, 5]), 0.5, pd.Series({"\x1b[31mdose": 0, "age": 2}))
    assert [violation.name for violation in report.violations] == ["\\x1b[31mdose"]
    assert "\x1b" not in str(report)


@pytest.mark.parametrize("intercept", [False, True])
def test_scikit_learn_passes_at_tight_tolerance(intercept):
    options = {"alpha": LAM, "fit_intercept": intercept, "tol": 1e-12, "max_iter": 10**5}
    for model, y in ((Lasso, Y[:, 0]), (MultiTaskLasso, Y)):
        problem = bc.Problem(X, y, penalty=bc.L2(), fit_intercept=intercept)
        assert_optimal(problem, LAM, model(**options).fit(X, y).coef_.T, 1e-10, support=True)


# The five faults of published solvers, by construction.


def test_silent_zeros_are_flagged_and_no_convention_is_named():
    problem = bc.Problem(X, Y)
    # Zero would pass at twice this λ, among others.
    report = bc.audit(problem, 0.6 * problem.lambda_max, np.zeros((18, 3)))
    assert (report.optimal, report.support_matches, report.implied_lam) == (False, False, None)
    (hint,) = report.hints
    assert "Θ is zero" in hint


def proximal_gradient(Y, lam, prox, tol):
    theta, step = np.zeros((18, Y.shape[1])), D / np.linalg.norm(X, 2) ** 2
    while True:
        point = theta + step * X.T @ (Y - X @ theta) / D
        theta, old = np.vstack([prox(point[span], step * lam) for span in SPANS]), theta
        if np.abs(theta - old).max() < tol * step:
            return theta


def block_soft_threshold(block, t):
    return block * max(1 - t / np.linalg.norm(block), 0)


def test_a_gradient_of_half_its_size_is_twice_lambda():
    theta = proximal_gradient(Y, LAM, lambda block, t: block_soft_threshold(block, 2 * t), 1e-7)
    report = bc.audit(PROBLEM, LAM, theta)
    assert (report.optimal, report.implied_lam) == (False, 2 * LAM)
    assert "twice" in report.hints[0]


def test_a_prox_that_does_not_shrink_is_named():
    theta = proximal_gradient(
        Y, 10 * LAM, lambda block, t: block * block_soft_threshold(block, t).any(), 1e-7
    )
    report = bc.audit(PROBLEM, 10 * LAM, theta)
    assert report.optimal is False
    assert "never shrinks" in report.hints[0]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_spectral_norm_is_named_beside_other_conventions(dtype):
    theta = cp.Variable((18, 3))
    norms = sum(np.sqrt(len(span)) * cp.norm2(theta[span]) for span in SPANS)
    cp.Problem(cp.Minimize(cp.sum_squares(Y - X @ theta) / D + LAM * norms)).solve("CLARABEL")
    (hint,) = bc.audit(PROBLEM, LAM, theta.value.astype(dtype)).hints
    for words in ("spectral norm", "√size", "without ½"):
        assert words in hint


def test_an_absolute_tolerance_stops_early_in_small_units():
    assert_optimal(PROBLEM, LAM, proximal_gradient(Y, LAM, block_soft_threshold, 1e-4))
    theta = proximal_gradient(1e-3 * Y, 1e-3 * LAM, block_soft_threshold, 1e-4)
    report = bc.audit(bc.Problem(X, 1e-3 * Y, BLOCKS, bc.L2()), 1e-3 * LAM, theta)
    assert report.optimal is False
    (hint,) = report.hints
    assert "stopped early" in hint
