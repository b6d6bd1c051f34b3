"""Constant columns and numerical rank, judged against the rounding of the user's own values."""

import cvxpy as cp
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.io import savemat
from sklearn.linear_model import Lasso, LinearRegression

import blockcvx as bc
from blockcvx.core.streaming import reduce_rows, rows

ROUTES = {
    "dense": bc.Problem,
    "sparse": lambda X, y, **options: bc.Problem(sparse.csr_array(X), y, **options),
    "frame": lambda X, y, **options: bc.Problem(pd.DataFrame(X), y, **options),
    "reduced": reduce_rows,
}
each_route = pytest.mark.parametrize("build", ROUTES.values(), ids=ROUTES)
each_type = pytest.mark.parametrize("dtype", [np.float64, np.float32])


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(rows, "CHUNK_ENTRIES", 100)


def with_total(dtype=np.float64, d=60):
    """Three Gaussian columns, and the total of seven shares."""
    rng = np.random.default_rng(0)
    X, parts = rng.standard_normal((d, 3)).astype(dtype), rng.random((d, 7)).astype(dtype)
    total = (parts / parts.sum(axis=1, keepdims=True)).sum(axis=1)
    assert len(set(total)) > 1
    return np.column_stack([X, total]), X @ [2, -1, 0] + rng.standard_normal(d)


def celsius_and_kelvin(dtype=np.float64, d=30):
    rng = np.random.default_rng(1)
    X = rng.normal([15, 0, 0, 0], [5, 1, 1, 1], (d, 4)).astype(dtype)
    X[:, 1] = X[:, 0] + dtype(273.15)
    return X, X[:, [0, 2]] @ [2, 1] + rng.standard_normal(d)


def split_evenly(coefficients):
    """Of all the ways to share a coefficient between two equal columns, that of least norm."""
    return np.r_[coefficients[0] / 2, coefficients[0] / 2, coefficients[1:]]


@each_route
@each_type
def test_a_total_of_shares_is_left_out_and_named(build, dtype):
    X, y = with_total(dtype)
    names = ["a", "b", "c", "total"]
    problem = build(X, y, fit_intercept=True, standardize=True, feature_names=names)
    solution, others = bc.solve(problem, 0.01, tol=1e-13), X[:, :3].astype(float)
    expected = Lasso(0.01, tol=1e-14).fit(others / others.std(axis=0), y)
    assert_allclose(solution.theta[:3], expected.coef_ / others.std(axis=0), atol=1e-6)
    assert solution.theta[3] == bc.solve(problem, 0).theta[3] == 0
    assert_array_equal(problem.constant_columns, [False, False, False, True])
    assert "constant: total" in repr(problem)
    assert "only rounding varies: total" in repr(solution)


@pytest.mark.parametrize("container", [np.array, sparse.csc_array])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_the_problem_is_exactly_that_of_the_first_weighted_value(container, fit_intercept):
    (X, y), weights = with_total(), np.arange(60.0)
    X[0, 3] = 5  # of no weight
    replaced = X.copy()
    replaced[:, 3] = X[1, 3]
    options = {"fit_intercept": fit_intercept, "standardize": True, "sample_weight": weights}
    rounded, exact = (bc.Problem(container(x), y + 3, **options) for x in (X, replaced))
    assert rounded.constant_columns[3]
    assert not exact.constant_columns.any()
    assert_array_equal(sparse.csc_array(rounded.X).toarray(), X)
    found, expected = bc.solve(rounded, 0.1), bc.solve(exact, 0.1)
    assert_array_equal(found.theta, expected.theta)
    assert found.intercept == expected.intercept


def test_no_column_is_marked_where_it_would_not_matter():
    assert not bc.Problem(*with_total()).constant_columns.any()
    assert not reduce_rows(*with_total()).constant_columns.any()


@each_route
def test_small_but_real_variation_is_kept(build):
    rng = np.random.default_rng(0)
    signal = rng.standard_normal((50, 3))
    signal[:, 2] = np.arange(50) == 7
    X = signal * [1e-3, 1e-30, 1e-6] + [1e9, 0, 1]
    problem = build(X, signal.sum(axis=1), fit_intercept=True, standardize=True)
    assert not problem.constant_columns.any()
    assert_allclose(bc.solve(problem, 0).theta, [1e3, 1e30, 1e6], rtol=1e-3)


def test_a_sparse_column_with_one_zero_of_little_weight_has_its_true_scale():
    x, weights = np.r_[0.0, np.ones(49)], np.r_[1e-12, np.ones(49)]
    X, share = sparse.csc_array(x[:, None]), 1e-12 / weights.sum()
    problem = bc.Problem(X, 1 - x, standardize=True, sample_weight=weights)
    assert_allclose(problem.scale, np.sqrt(share * (1 - share)), rtol=1e-13)


def test_each_column_of_a_table_has_the_precision_of_its_own_type():
    X, y = with_total(np.float32)
    frame = pd.DataFrame({"a": X[:, 0], "total": X[:, 3], "fine": 1 + 1e-7 * y})
    model = bc.BlockLasso(0.01, standardize=True).fit(frame, y)
    assert model.coef_[1] == 0
    assert model.coef_[2] == pytest.approx(1e7, rel=0.02)
    for kind in "Float32", "float32[pyarrow]":
        problem = bc.Problem(frame.astype({"total": kind}), y, standardize=True)
        assert problem.list_constant_columns() == "total"


def test_the_precision_can_be_stated():
    X, y = with_total(np.float32)
    doubles = X.astype(float)
    assert not bc.Problem(doubles, y, standardize=True).constant_columns[3]
    assert bc.Problem(doubles, y, standardize=True, precision=1e-7).constant_columns[3]
    assert not bc.Problem(X, y, standardize=True, precision=0).constant_columns[3]
    for bad in -1, np.nan, 7, [0, 0]:
        with pytest.raises(bc.InputError, match="precision is"):
            bc.Problem(X, y, precision=bad)


@each_type
@pytest.mark.parametrize("lazy", [False, True])
def test_a_fold_judges_its_own_training_rows(dtype, lazy):
    X, y = with_total(dtype)
    X[-1, 3] = 0.9
    folds = [(np.arange(40), np.arange(40, 60))]
    data = da.from_array(X, (25, 4)) if lazy else X
    found = bc.BlockLassoCV([0.0], cv=folds, standardize=True).fit(data, y).mse_path_
    expected = LinearRegression().fit(X[:40, :3].astype(float), y[:40])
    assert_allclose(found, np.mean((y[40:] - expected.predict(X[40:, :3])) ** 2))


@each_route
@each_type
def test_a_column_plus_an_offset_gets_the_least_norm_split(build, dtype):
    X, y = celsius_and_kelvin(dtype)
    expected = split_evenly(LinearRegression().fit(X[:, [0, 2, 3]].astype(float), y).coef_)
    problem = build(X, y, fit_intercept=True)
    unpenalised = build(X, y, fit_intercept=True, weights=[0, 0, 0, 0])
    for found in bc.refit(problem, [1] * 4), bc.solve(problem, 0), bc.solve(unpenalised, 1):
        assert_allclose(found.theta, expected, rtol=1e3 * np.finfo(dtype).eps)
        assert_allclose(np.mean(X @ found.theta + found.intercept), y.mean())


@each_type
@pytest.mark.parametrize("container", [np.array, sparse.csc_array])
@pytest.mark.parametrize(
    ("penalty", "solver"),
    [
        (bc.LInf(), "prox"),
        (bc.LInf(), "clarabel"),
        (bc.Custom(cp.norm1), "clarabel"),
        (bc.Custom(cp.sum_squares), "clarabel"),
    ],
)
def test_no_solver_fits_the_rounding_of_unpenalised_columns(dtype, container, penalty, solver):
    X, y = celsius_and_kelvin(dtype)
    both = bc.Problem(container(X), y, None, penalty, [0, 0, 1, 1], fit_intercept=True)
    one = bc.Problem(X[:, [0, 2, 3]], y, None, penalty, [0, 1, 1], fit_intercept=True)
    found = bc.solve(both, 0.1, solver)
    assert found.converged
    assert_allclose(found.theta, split_evenly(bc.solve(one, 0.1, solver).theta), atol=1e-4)


def test_the_split_does_not_depend_on_the_units_of_another_column():
    X, y = celsius_and_kelvin(np.float32)
    X[:, 2] *= 1e-6
    theta = bc.refit(bc.Problem(X, y, fit_intercept=True), [1] * 4).theta
    assert theta[0] == pytest.approx(theta[1], rel=1e-4)


def test_many_shares_in_single_precision_are_dependent():
    rng = np.random.default_rng(0)
    shares, y = rng.dirichlet(np.ones(100), 400), rng.standard_normal(400)
    expected = np.linalg.lstsq(shares - shares.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    found = bc.solve(bc.Problem(shares.astype(np.float32), y, fit_intercept=True), 0).theta
    assert_allclose(found, expected, atol=1e-3)


def test_sorted_indicators_of_many_rows_are_dependent():
    level, y = np.arange(300_000) // 110_000, np.random.default_rng(0).standard_normal(300_000)
    means = np.bincount(level, y) / np.bincount(level)
    found = bc.solve(bc.Problem(np.eye(3)[level], y, fit_intercept=True), 0).theta
    assert_allclose(found, means - means.mean(), atol=1e-12)


def test_an_offset_that_hides_the_rank_is_refused():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 1)) + 0.05 * rng.standard_normal((40, 2)) + [0, 1e14]
    with pytest.raises(bc.InputError, match=r"column 1 of X .* subtract the offset"):
        bc.solve(bc.Problem(X, X[:, 0], fit_intercept=True), 0)


@settings(max_examples=150)
@given(
    seed=st.integers(0, 999),
    route=st.sampled_from(list(ROUTES)),
    dtype=st.sampled_from([np.float64, np.float32]),
    column=st.integers(0, 4),
    digits=st.floats(0, 1.1),
    lam=st.sampled_from([0, 0.1]),
    standardize=st.booleans(),
    unit=st.sampled_from([2.0**-30, 1.0, 2.0**30]),
)
def test_an_offset_changes_nothing_or_is_named(
    seed, route, dtype, column, digits, lam, standardize, unit
):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((40, 5)).astype(dtype)
    X[:, 1] = X[:, 0]
    y = X @ [1, 1, -2, 0, 1] + rng.standard_normal(40)
    offset = dtype(np.finfo(dtype).eps ** -digits)
    shifted = X.copy()
    shifted[:, column] += offset
    options = {"fit_intercept": True, "standardize": standardize, "weights": [0, 0, 1, 1, 1]}
    problem = ROUTES[route](unit * shifted, unit * y, **options)
    lost = offset * np.finfo(dtype).eps  # what the addition itself rounds away
    if problem.constant_columns[column] or np.ptp(shifted[:, column]) == 0:
        assert lost > 0.02
        return
    try:
        found = bc.solve(problem, lam * (unit if standardize else unit**2), tol=1e-12).theta
    except bc.InputError as error:
        found = str(error)
    if isinstance(found, str):
        assert f"column {column} of X varies so little beside its offset" in found
        assert lost > 0.01
    else:
        expected = bc.solve(bc.Problem(X, y, **options), lam, tol=1e-12).theta
        assert_allclose(found, expected, atol=1e-5 + 2 * lost)


@pytest.mark.parametrize("file", ["X.npy", "X.npz", "X.mat", "X.parquet"])
def test_a_file_keeps_the_precision_of_its_type(file, run_command):
    X, y = with_total(np.float32)
    np.save("y.npy", y)
    np.save("X.npy", X)
    np.savez("X.npz", X=X)
    savemat("X.mat", {"X": X})
    pd.DataFrame(X, columns=list("abcd")).astype({"a": float}).to_parquet("X.parquet")
    options = "--lam 0.01 --intercept --standardize --save proof.npz"
    status, output, _ = run_command(f"certify {file} y.npy {options}")
    assert status == 0
    assert f"taken as constant: {'d' if 'parquet' in file else 'column 3'}" in output
    assert run_command(f"verify proof.npz --data {file} y.npy")[0] == 0
