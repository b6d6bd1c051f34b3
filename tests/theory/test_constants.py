"""The constants and the formulas of Theorems 1 to 4, against their definitions."""

import itertools
import re
from functools import partial
from math import exp, log, sqrt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

import blockcvx as bc
from blockcvx import theory

NAMES = ("incoherence", "sharp_incoherence", "min_eigenvalue", "q", "printed_q")


def design_with(gram):
    """A square X whose XᵀX/d is `gram`."""
    return np.linalg.cholesky(np.array(gram) * len(gram)).T


def by_definition(G, members, active):
    """The sharp constants are maxima over the extreme subgradients: one ±1 in each block."""
    A = np.concatenate([members[i] for i in active])
    inverse = np.linalg.inv(G[np.ix_(A, A)])
    Bs = [G[np.ix_(rows, A)] @ inverse for i, rows in enumerate(members) if i not in active]
    picks = [np.isin(A, pick) for pick in itertools.product(*(members[i] for i in active))]
    return (
        max(np.abs(B).sum() for B in Bs),
        max(np.abs(B[:, pick]).sum() for B in Bs for pick in picks),
        np.linalg.eigvalsh(G[np.ix_(A, A)])[0],
        max(np.abs(inverse[:, pick]).sum(axis=1).max() for pick in picks),
        np.abs(inverse).max(),
    )


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.lists(st.integers(1, 3), min_size=3, max_size=6))
def test_constants_follow_their_definitions(seed, sizes):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    members = [np.flatnonzero(labels == label) for label in dict.fromkeys(labels)]
    blocks = bc.Partition.from_labels(labels, ["u", "v", "u"])
    X = (rng.standard_normal((40, len(labels))) + rng.standard_normal((40, 1))) * (labels + 1)
    G = X.T @ X / 40
    actives = [rng.permutation(len(sizes))[:count] for count in (1, 2)]
    support = np.column_stack([np.isin(range(len(sizes)), active) for active in actives])
    expected = np.array([by_definition(G, members, active) for active in actives])
    worst = [*expected.max(axis=0)[:2], expected[:, 2].min(), *expected.max(axis=0)[3:]]
    own = [G[np.ix_(rows, rows)] for rows in members]
    for form, covariance in itertools.product((np.array, sparse.csr_array), (False, True)):
        matrix = form(G if covariance else X)
        found = theory.design_constants(matrix, blocks, support, covariance=covariance)
        table = [[getattr(column, name) for name in NAMES] for column in found.columns]
        np.testing.assert_allclose(table, expected, rtol=1e-9)
        np.testing.assert_allclose([getattr(found, name) for name in NAMES], worst, rtol=1e-9)
        assert found.kappa == pytest.approx(max(np.abs(g).sum() for g in own) / (2 * max(sizes)))
        assert found.max_variance == pytest.approx(max(np.linalg.norm(g, 2) for g in own))


def test_extremes_are_named_and_a_named_support_is_matched():
    gram = [[1, 0, 0.1, 0.5], [0, 0.5, 0, 0], [0.1, 0, 3, 0], [0.5, 0, 0, 1]]
    X = pd.DataFrame(design_with(gram), columns=["a", "b", "c", "d\x1b"])
    support = pd.Series({"d\x1b": 0, "c": 0, "b": 1, "a": 1})
    found = theory.design_constants(X, None, support)
    (column,) = found.columns
    named = column.incoherence_block, column.min_eigenvalue_block, column.q_block
    assert (*named, found.kappa_block) == ("d\x1b", "b", "b", "c")
    assert "0.5 at block d\\x1b" in repr(found)


def test_the_printed_error_bound_is_false_and_ours_is_attained():
    X = design_with([[1, -0.5], [-0.5, 1]])
    found = theory.design_constants(X, None, [1, 1])
    error = np.abs(bc.solve(bc.Problem(X, X @ [1, 1]), 0.1, tol=1e-12).theta - 1).max()
    assert (error, 0.1 * found.q, 0.1 * found.printed_q) == pytest.approx((0.2, 0.2, 0.4 / 3))


def test_fixed_design_formulas():
    # B = (.2, .1) for the inactive block, so (5) is .3 and the sharp form .2.
    X = design_with([[1, 0, 0.2], [0, 1, 0.1], [0.2, 0.1, 1]])
    blocks, support = bc.Partition([2, 1], [3, 1]), [[1, 1], [0, 0]]
    found = theory.fixed_design_guarantee(X, blocks, support, sigma=0.5, c1=2, c2=3)
    L, N = 6 + log(2), 12
    printed = sqrt(4 * 2 * 0.25 / 0.7**2 * (36 + 6 * log(2)) / 3)
    lam = printed * 0.7 / 0.8 * sqrt(0.5)
    noise = sqrt(4 * 3 * 0.25 * log(N) / 3)
    assert (found.theorem, found.applies) == (2, True)
    assert (found.lam, found.printed_lam) == pytest.approx((lam, printed))
    assert (found.error_bound, found.min_signal) == pytest.approx((noise + lam,) * 2)
    assert found.printed_error_bound == pytest.approx(noise + printed)
    assert found.failure == pytest.approx(2 * (2 * exp(-L) + 2 * N**-4))

    c = theory.fixed_design_guarantee(X, blocks, support, sigma=0.5, failure=0.01).c
    assert 4 * (exp(-(c["c1"] - 1) * L) + N ** (2 - 2 * c["c2"])) == pytest.approx(0.01)


def test_random_design_formulas():
    covariance = np.kron(np.eye(10), [[1, 0.5], [0.5, 1]])
    arguments = covariance, bc.Partition([2] * 10, [3]), np.arange(10) < 7
    found = theory.random_design_guarantee(*arguments, sigma=2, n_samples=10**7, failure=0.02)
    (c1, c2, c3), L, N, d = found.c.values(), 6 + log(10), 84, 10**7
    tails = 2 * exp(-(c1 - 1) * L) + 2 * exp(-(c2 - 1) * L) + 2 * N ** (2 - 2 * c3) + 6 * exp(-7)
    assert found.failure == pytest.approx(tails)
    assert found.failure <= 0.02
    assert found.min_samples == pytest.approx(72 * c2 * 1.5 * N * L / 0.5, abs=1)
    assert found.printed_min_samples == pytest.approx(found.min_samples / 1.5, abs=1)
    lam = sqrt(32 * c1 * 4 * 1.5 * (36 + 6 * log(10)) / d)
    error = sqrt(36 * c3 * 4 * log(N) / (0.5 * d)) + lam * (8 * 14 / 0.5 * sqrt(6 / d) + 4 / 3)
    assert (found.lam, found.error_bound) == pytest.approx((lam, error))
    assert found.printed_lam == pytest.approx(lam / sqrt(1.5))
    for shortfall in (0, 1):
        at = theory.random_design_guarantee(*arguments, 2, found.min_samples - shortfall, 0.02)
        assert (at.applies, at.min_samples) == (not shortfall, found.min_samples)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.floats(1e-6, 1e6), st.floats(1e-6, 1e6))
def test_guarantees_follow_the_units(seed, x_unit, y_unit):
    X = np.random.default_rng(seed).standard_normal((400, 6))
    blocks, support = bc.Partition([2, 1, 3], [2]), [1, 1, 0]
    base = theory.fixed_design_guarantee(X, blocks, support, sigma=1)
    scaled = theory.fixed_design_guarantee(X * x_unit, blocks, support, sigma=y_unit)
    assert scaled.lam / (x_unit * y_unit) == pytest.approx(base.lam)
    assert scaled.error_bound * x_unit / y_unit == pytest.approx(base.error_bound)


def failing_cases():
    fixed = partial(theory.fixed_design_guarantee, n_responses=1)
    random = partial(theory.random_design_guarantee, n_responses=1)
    X = np.random.default_rng(0).standard_normal((30, 3))
    yield fixed(X[:, [0, 1, 0]], None, [1, 1, 0], 1), "mutual incoherence"
    yield fixed(X[:, [0, 0, 1]], None, [1, 1, 0], 1), "minimum eigenvalue"
    yield fixed(X[:2], None, [1, 1, 1], 1), "minimum eigenvalue"
    yield fixed(X * [0, 1, 1], None, [1, 1, 0], 1), "minimum eigenvalue"
    yield fixed(X, None, [1, 0, 0], 1), "no bound"
    yield fixed(X, None, [1, 1, 0], 1, c1=1.01, c2=1.01), "too small"
    yield random(np.eye(20), None, np.arange(20) < 2, 1, 10**9), "gives no bound"
    yield random(np.eye(20), None, np.arange(20) < 8, 1, 10**9), "is 0.11, above the 0.05"
    yield random(np.eye(20), None, np.arange(20) < 12, 1, 100), "too few"
    yield random(np.eye(20), None, np.arange(20) < 12, 1, c1=1.01), "too small"


def test_no_figure_is_given_when_an_assumption_fails():
    for found, reason in failing_cases():
        assert found.applies is False
        assert (found.lam, found.error_bound, found.failure, found.min_signal) == (None,) * 4
        assert reason in repr(found)
        assert "λ" not in repr(found)
    X = np.random.default_rng(0).standard_normal((30, 2))[:, [0, 1, 0]]
    simulated = theory.simulated_lam(X, None, [1, 1, 0], 1, n_responses=1)
    assert (simulated.applies, simulated.lam) == (False, None)


def test_printed_values_need_the_printed_assumptions():
    long_columns = theory.fixed_design_guarantee(
        3 * np.eye(4), None, [1, 1, 0, 0], 1, n_responses=1
    )
    X = design_with([[1, 0, 0.6], [0, 1, 0.6], [0.6, 0.6, 1]])
    over_5 = theory.fixed_design_guarantee(X, bc.Partition([2, 1]), [1, 0], 1, n_responses=1)
    for found in (long_columns, over_5):
        assert (found.applies, found.printed_lam) == (True, None)


def test_an_empty_support_has_no_error():
    for guarantee in (theory.fixed_design_guarantee, theory.random_design_guarantee):
        found = guarantee(np.eye(5), None, np.zeros(5), sigma=1, n_responses=1)
        assert (found.applies, found.error_bound) == (True, 0)
        assert 0 < found.failure <= 0.05


def test_simulated_lam_is_just_above_a_known_quantile():
    # Each of the 8 inactive terms of X = √d·I is |N(0, σ²/d)|, in each of 2 block columns.
    X, blocks = sqrt(10) * np.eye(10), bc.Partition([1] * 10, [1, 1])
    support = np.tile(np.arange(10)[:, None] < 2, 2)
    exact = 3 / sqrt(10) * stats.halfnorm.ppf(0.95 ** (1 / 16))
    for matrix in (X, sparse.csr_array(X)):
        assert exact < theory.simulated_lam(matrix, blocks, support, 3, draws=50_000).lam
        assert theory.simulated_lam(matrix, blocks, support, 3, draws=50_000).lam < 1.02 * exact


@pytest.mark.parametrize(
    ("function", "changes", "message"),
    [
        ("fixed_design_guarantee", {"failure": 5}, "failure is 5"),
        ("fixed_design_guarantee", {"sigma": 0}, "sigma is 0"),
        ("fixed_design_guarantee", {"c1": 1}, "c1 is 1"),
        ("fixed_design_guarantee", {"support": [1, 1]}, "support has shape"),
        ("random_design_guarantee", {"matrix": np.ones((2, 3))}, "covariance has shape"),
        ("random_design_guarantee", {"matrix": np.tri(3)}, "not symmetric"),
        ("random_design_guarantee", {"matrix": 1 - np.eye(3)}, "negative eigenvalue"),
        ("random_design_guarantee", {"matrix": np.diag([1, 1, np.nan])}, "covariance[2, 2]"),
        ("simulated_lam", {"draws": 134}, "at least 135"),
        ("simulated_lam", {"failure": 1e-9}, "raise failure"),
    ],
)
def test_bad_input_is_named(function, changes, message):
    arguments = {"matrix": np.eye(3), "blocks": None, "support": [1, 1, 0], "sigma": 1}
    arguments |= {"n_responses": 1} | changes
    with pytest.raises(bc.InputError, match=re.escape(message)):
        getattr(theory, function)(arguments.pop("matrix"), **arguments)
