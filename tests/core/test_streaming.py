"""Reduced data must give what the whole data gives."""

import tracemalloc
from fractions import Fraction

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

import blockcvx as bc
from blockcvx.core.streaming import reduce_rows, rows
from blockcvx.estimators.refitting import refit


def tall(seed=0, d=600, p=6, r=2):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((d, p)) * rng.uniform(0.5, 4, p) + rng.uniform(-2, 2, p)
    return X, X[:, :2] @ rng.standard_normal((2, r)) + 3 + rng.standard_normal((d, r))


def mapped(folder, array):
    np.save(folder / "X.npy", array)
    return np.load(folder / "X.npy", mmap_mode="r")


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(rows, "CHUNK_ENTRIES", 1000)


@settings(max_examples=25)
@given(st.integers(0, 999), st.booleans(), st.booleans(), st.booleans(), st.integers(5, 150))
def test_objective_is_that_of_the_formula(seed, intercept, standardize, weighted, chunk):
    (X, Y), rng = tall(seed, d=120), np.random.default_rng(seed)
    X[:, 3] = 0.1
    s = rng.integers(0, 4, 120) * (np.arange(120) > 20) if weighted else None
    theta = rng.standard_normal((6, 2))
    residual = Y - X @ theta
    residual -= np.average(residual, 0, s) if intercept else 0
    scale = np.sqrt(np.average((X - np.average(X, 0, s)) ** 2, 0, s)) if standardize else np.ones(6)
    scale[3] = 1
    expected = np.average(residual**2, 0, s).sum() / 2 + 0.3 * scale @ np.abs(theta).max(axis=1)
    options = {"fit_intercept": intercept, "standardize": standardize, "sample_weight": s}
    reduced = reduce_rows(da.from_array(X, (chunk, 6)), da.from_array(Y, 50), **options)
    assert reduced.objective(theta, 0.3) == pytest.approx(expected, rel=1e-11)
    solution, whole = bc.solve(reduced, 0.1, tol=1e-11), bc.Problem(X, Y, **options)
    assert whole.gap(solution.theta, 0.1) <= 1e-8 * solution.objective
    best = np.average(Y - X @ solution.theta, 0, s) * intercept
    assert_allclose(solution.intercept, best, atol=1e-10)


def test_huge_offsets_cost_no_digits(small_chunks):
    X, Y = (np.round(64 * part) / 64 for part in tall())
    options = {"fit_intercept": True, "standardize": True}
    found = bc.solve(reduce_rows(X + 2.0**42, Y - 2.0**42, **options), 0).theta
    expected = np.linalg.lstsq(X - X.mean(axis=0), Y - Y.mean(axis=0))[0]
    assert_allclose(found, expected, atol=1e-12)


def test_ill_conditioned_columns_are_not_squared(small_chunks):
    """The normal equations lose every digit here; the exact answer comes from fractions."""
    rng = np.random.default_rng(1)
    X = rng.standard_normal((900, 1)) + 1e-9 * rng.standard_normal((900, 2))
    y = X @ [1.0, 2.0]
    a, b, t = (np.array([Fraction(v) for v in column]) for column in (*X.T, y))
    first = ((b @ b) * (a @ t) - (a @ b) * (b @ t)) / ((a @ a) * (b @ b) - (a @ b) ** 2)
    assert refit(reduce_rows(X, y), [1, 1]).theta[0] == pytest.approx(float(first), abs=1e-5)


def test_collinear_dummies_get_the_least_norm_refit(small_chunks):
    rng = np.random.default_rng(2)
    X, y = np.eye(3)[rng.integers(3, size=5000)], rng.standard_normal(5000)
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    found = refit(reduce_rows(X, y, fit_intercept=True), [1, 1, 1]).theta
    assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("cv", [3, TimeSeriesSplit(3), ShuffleSplit(3, random_state=0)])
def test_cross_validation_of_a_dask_array_is_that_of_the_array(cv):
    (X, Y), s = tall(), np.random.default_rng(0).integers(0, 3, 600)
    X[300:] += 2
    whole, lazy = (
        bc.BlockLassoCV(6, cv=cv, standardize=True, tol=1e-12).fit(x, Y, s)
        for x in (X, da.from_array(X, (70, 4)))
    )
    assert_allclose(lazy.mse_path_, whole.mse_path_, rtol=1e-6)
    assert_allclose(lazy.coef_, whole.coef_, atol=1e-6)


def test_a_mapped_file_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "CHUNK_ENTRIES", 20_000)
    X, Y = tall(d=40_000, p=40, r=1)
    X = mapped(tmp_path, X.astype(np.float32))
    expected = bc.BlockLasso(0.1, tol=1e-12).fit(np.array(X), Y)
    tracemalloc.start()
    model = bc.BlockLasso(0.1, tol=1e-12).fit(X, Y)
    predictions = model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3
    assert_allclose(predictions, expected.predict(np.array(X)), atol=1e-6)


def test_reduced_data_gets_no_certificate(monkeypatch):
    X, Y = tall()
    with pytest.raises(bc.InputError, match="reduced chunk by chunk"):
        bc.certify(reduce_rows(X, Y), 0.5)
    model = bc.BlockLasso(0.5).fit(da.from_array(X, (100, 6)), Y)
    assert_array_equal(model.certify().problem.X, X)
    monkeypatch.setattr(rows, "MAX_LOADED_BYTES", 100)
    with pytest.raises(bc.SizeLimitError, match="a proof needs its own numbers"):
        model.certify()
    assert model.certify(X, Y).verdict is bc.Verdict.SUCCESS


def test_dask_collections_of_unknown_length_and_with_names():
    import dask.dataframe as dd

    X, Y = tall()
    kept, lazy = X[:, 0] > 0, da.from_array(X, (100, 6))
    filtered = lazy[lazy[:, 0] > 0]
    model = bc.BlockLasso(0.1).fit(filtered, Y[kept])
    assert_allclose(model.coef_, bc.BlockLasso(0.1).fit(X[kept], Y[kept]).coef_, atol=1e-6)
    assert np.isnan(filtered.shape[0])
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(y=Y[:, 0])
    parts = dd.from_pandas(frame, npartitions=3)
    model = bc.BlockLasso(0.1).fit(parts.drop(columns="y"), parts["y"])
    assert list(model.feature_names_in_) == list("abcdef")
    expected = bc.BlockLasso(0.1).fit(X, Y[:, 0]).predict(X)
    assert_allclose(model.predict(parts.drop(columns="y")).compute(), expected, atol=1e-6)


def test_a_local_cluster_changes_no_digit():
    from dask.distributed import Client
    from joblib import parallel_config

    X, Y = tall()

    def errors(data, n_jobs):
        return bc.BlockLassoCV(4, cv=3, eps=0.1, n_jobs=n_jobs).fit(data, Y).mse_path_

    lazy = da.from_array(X, (50, 6))
    expected = errors(lazy, None), errors(X, None)
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with Client(processes=False, n_workers=2, **local):
        assert_array_equal(errors(lazy, None), expected[0])
        with parallel_config(backend="dask"):
            assert_array_equal(errors(X, 2), expected[1])


def test_bad_input_is_located():
    X, Y = tall()
    with pytest.raises(bc.InputError, match="600 rows but Y has 599"):
        reduce_rows(X, Y[1:])
    with pytest.raises(bc.SizeLimitError, match="columns"):
        reduce_rows(da.zeros((10**6, 20_000)), da.zeros(10**6))
    with pytest.raises(bc.SizeLimitError, match="not tall enough"):
        bc.BlockLasso().fit(da.zeros((10**4, 10**5)), np.zeros(10**4))
    X[205, 4] = np.nan
    with pytest.raises(bc.InputError, match=r"X\[200:300\]\[5, 4\] is NaN"):
        bc.BlockLasso().fit(da.from_array(X, (100, 6)), Y)


def test_no_certificate_is_compared_with_reduced_data(tmp_path):
    X, Y = tall()
    bc.certify(bc.Problem(X, Y), 0.5).save(tmp_path / "proof.npz")
    with pytest.raises(bc.InputError, match="reduced chunk by chunk"):
        bc.verify(tmp_path / "proof.npz", reduce_rows(X, Y))
