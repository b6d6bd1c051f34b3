"""The defaults of cross-validation, the weights and the refit, on data that misleads."""

import json
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, MultiTaskLassoCV
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import blockcvx as bc
from blockcvx.cli import main
from blockcvx.core.streaming import reduce_rows
from tests.instances import read_data


def sparse_truth(seed=0, d=100, p=20, noise=0.5):
    """y is the sum of the first four columns, and noise."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((d, p))
    return X, X[:, :4].sum(axis=1) + noise * rng.standard_normal(d)


def lead_field(n_sources=300, d=302):
    """Three dipoles at each source, seen from a hemisphere; the first three sources are active."""
    rng = np.random.default_rng(0)
    points = rng.standard_normal((d + n_sources, 3))
    points[:, 2] = np.abs(points[:, 2])
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    offsets = points[:d, None] - points[d:] * rng.uniform(0.6, 0.8, (n_sources, 1))
    X = (offsets / np.linalg.norm(offsets, axis=2, keepdims=True) ** 3).reshape(d, -1)
    theta = np.zeros((3 * n_sources, 4))
    theta[:9] = rng.standard_normal((9, 4))
    signal = X @ theta
    return X, signal + 0.2 * signal.std() * rng.standard_normal(signal.shape), theta


# The grid


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_unscaled_alzheimer_gets_past_its_plateau(data_dir):
    X, Y, _ = read_data(data_dir, "alzheimer")
    assert 25 <= bc.BlockLassoCV().fit(X, Y).support_.sum() <= 50
    ours = bc.BlockLassoCV(penalty=bc.L2(), cv=KFold(5)).fit(X, Y)
    highest = np.linalg.norm((X - X.mean(axis=0)).T @ Y, axis=1).max() / len(X)
    theirs = MultiTaskLassoCV(alphas=highest * np.geomspace(1, 1e-5, 21), max_iter=300).fit(X, Y)
    assert ours.cv_result_.mean.min() == pytest.approx(theirs.mse_path_.mean(axis=1).min(), 0.01)


@pytest.mark.parametrize(("penalty", "n_lams"), [(bc.L2(), 17), (bc.LInf(), 50)], ids=repr)
def test_unscaled_nir_gets_past_its_first_rise(data_dir, penalty, n_lams):
    """With consecutive folds the error rises by 23%, and then falls 2.4 times lower."""
    X, Y, _ = read_data(data_dir, "nir")
    problem = bc.Problem(X, Y, None, penalty, fit_intercept=True)
    result = bc.cross_validate(problem, n_lams=n_lams, shuffle=False)
    assert result.mean.min() < result.mean[: 3 * n_lams // 2].min() / 2


@pytest.mark.parametrize(("unit", "blocks"), [(1e3, None), (1e6, None), (1e3, bc.Partition([20]))])
def test_a_column_in_large_units_does_not_hide_the_others(unit, blocks):
    X, y = sparse_truth()
    X[:, 0] *= unit
    result = bc.cross_validate(bc.Problem(X, y, blocks, bc.L2()), n_lams=20)
    assert result.mean.min() < 0.4  # the noise alone gives 0.25, and the first column alone 3.25


def test_units_too_far_apart_for_the_tolerance_give_the_minimum_and_a_warning():
    X, y = sparse_truth()
    X[:, 0] *= 1e11
    with pytest.warns(bc.ConvergenceWarning):
        assert bc.cross_validate(bc.Problem(X, y), n_lams=10).mean.min() < 0.4


def test_the_grid_ends_soon_after_a_clear_minimum():
    result = bc.cross_validate(bc.Problem(*sparse_truth(p=60, noise=2)))
    assert result.lam / 100 < result.lams[-1] < result.lam / 2
    assert_allclose(result.lams, result.lams[0] * 0.01 ** (np.arange(len(result.lams)) / 49))


@pytest.mark.parametrize("penalty", [bc.LInf(), bc.Nonnegative()], ids=repr)
@pytest.mark.parametrize(("d", "p", "noise"), [(2000, 8, 1), (40, 200, 0.01), (40, 10, 0)])
def test_a_level_error_ends_the_grid_once_nothing_is_left_to_fit(penalty, d, p, noise):
    problem = bc.Problem(*sparse_truth(0, d, p, noise), penalty=penalty)
    assert bc.cross_validate(problem, n_lams=20).lams[-1] > 1e-8 * problem.lambda_max


def test_stages_give_the_errors_of_one_path():
    problem = bc.Problem(*sparse_truth(), fit_intercept=True, standardize=True)
    staged = bc.cross_validate(problem, tol=1e-13)
    assert_allclose(staged.errors, bc.cross_validate(problem, staged.lams, tol=1e-13).errors, 1e-5)


def test_given_values_are_all_tried():
    X, y = sparse_truth(p=60, noise=5)
    lams = np.geomspace(1e-4, 10, 80)
    assert_array_equal(bc.BlockLassoCV(lams).fit(X, y).alphas_, lams)
    assert len(bc.BlockLassoCV(70, eps=1e-4).fit(X, y).alphas_) == 70


# The folds


@pytest.mark.parametrize("cv", [None, 3])
def test_rows_sorted_by_the_response_do_not_mislead(cv):
    X, y = sparse_truth(d=200, noise=2)
    order = y.argsort()
    model = bc.BlockLassoCV(cv=cv, rule="1se")
    errors = model.fit(X[order], y[order]).mse_path_
    assert model.support_[:4].all()
    assert errors.mean(axis=1).min() == pytest.approx(4, rel=0.25)  # the noise
    assert_array_equal(model.fit(X[order], y[order]).mse_path_, errors)


def test_a_time_series_can_have_consecutive_folds():
    problem = bc.Problem(*sparse_truth())
    found = bc.cross_validate(problem, [0.1], shuffle=False)
    assert_array_equal(found.errors, bc.cross_validate(problem, [0.1], KFold(5)).errors)


# The weights


@pytest.mark.parametrize("seed", range(5))
def test_noise_factors_of_many_levels_are_not_selected(seed):
    rng = np.random.default_rng(seed)
    real = rng.standard_normal((300, 7))
    X = np.hstack([real, *(np.eye(30)[rng.integers(30, size=300)] for _ in range(3))])
    y = real @ np.linspace(0.6, 1.2, 7) + rng.standard_normal(300)
    groups = np.arange(10).repeat([1] * 7 + [30] * 3)
    model = bc.BlockLassoCV(groups=groups, rule="1se", refit=True).fit(X, y)
    assert_array_equal(model.support_.ravel(), np.arange(10) < 7)


ENTRIES = np.outer([2, 1, 4], [3, 2]) / 2


@pytest.mark.parametrize(
    ("penalty", "expected"),
    [
        (bc.LInf(), ENTRIES),
        (bc.L2(), np.sqrt(ENTRIES)),
        (bc.Nonnegative(bc.L2()), np.sqrt(ENTRIES)),
        (bc.Custom(cp.normNuc), np.sqrt(ENTRIES)),
        (bc.L1(), 1),
        (bc.Custom(cp.sum_squares), 1),
    ],
)
def test_size_weights_are_dual_norms_of_ones(penalty, expected):
    data = np.eye(7), np.ones((7, 5)), bc.Partition([2, 1, 4], [3, 2]), penalty
    assert_allclose(bc.Problem(*data, "size").weights, expected, rtol=1e-6)
    assert_allclose(reduce_rows(*data, "size").weights, expected, rtol=1e-6)
    assert (bc.Problem(*data).weights == 1).all()


def test_size_weights_reach_the_command_line(tmp_path, capsys):
    np.save(tmp_path / "X.npy", 2 * np.eye(4))
    np.save(tmp_path / "Y.npy", np.full(4, 10.0))
    options = "--rows 1,3 --lam 1 --weights size --json"
    with pytest.raises(SystemExit):
        main(["solve", str(tmp_path / "X.npy"), str(tmp_path / "Y.npy"), *options.split()])
    # Each entry gives up λ; with unit weights the three would share one λ.
    assert_allclose(json.loads(capsys.readouterr().out)["theta"], np.full((4, 1), 4))
    with pytest.raises(bc.InputError, match="weights is 'sizes'"):
        bc.Problem(np.eye(2), [1, 2], weights="sizes")


# The refit


@pytest.mark.parametrize("build", [bc.Problem, reduce_rows])
def test_a_refit_that_would_be_noise_is_refused(build):
    X, Y, theta = lead_field(150)
    problem = build(X, Y, bc.Partition([3] * 150), bc.L2())
    with pytest.raises(bc.InputError, match="438 columns for 302 rows"):
        bc.refit(problem, np.arange(150) < 146)
    for n_sources in 100, 80:
        with pytest.raises(bc.InputError, match="so correlated"):
            bc.refit(problem, np.arange(150) < n_sources)
    found = bc.refit(problem, np.arange(150) < 5).theta
    assert np.linalg.norm(found - theta) < 0.3 * np.linalg.norm(theta)


def test_correlated_columns_that_the_data_determine_are_refitted():
    X, _, theta = lead_field(80)
    assert_allclose(bc.refit(bc.Problem(X, X @ theta), [1] * 240).theta, theta, atol=1e-7)
    t = np.linspace(1, 2, 60)
    powers, y = t[:, None] ** np.arange(1, 6), np.random.default_rng(0).normal(t)
    found = bc.refit(bc.Problem(powers, y, fit_intercept=True), [1] * 5).theta
    assert_allclose(found, np.polyfit(t, y, 5)[-2::-1], rtol=1e-6)


def test_a_nonnegative_refit_does_not_fit_rounding():
    X, y = sparse_truth(d=30, p=4)
    both = np.column_stack([X, 273.15 - X[:, 0]])
    found = bc.refit(bc.Problem(both, y, None, bc.Nonnegative(), fit_intercept=True), [1] * 5)
    assert_allclose(found.theta, [*LinearRegression().fit(X, y).coef_, 0], atol=1e-9)


def test_cross_validation_never_chooses_a_refused_refit():
    X, y = sparse_truth(d=30, p=80)
    problem = bc.Problem(X, y, bc.Partition([4] * 20), bc.L2())
    result = bc.cross_validate(problem, [1, 1e-3], refit=True, rule="1se")
    assert (result.lam, result.mean[1]) == (1, np.inf)
    assert "do not determine the refit" in repr(result)
    with pytest.raises(bc.InputError, match="at every λ"):
        bc.cross_validate(problem, [1e-3], refit=True)


def test_the_chosen_refit_is_determined_on_all_the_rows_too():
    """The one fold trains on rows where 40 of the columns are zero, and never selects them."""
    X, y = sparse_truth(d=40, p=44, noise=0.01)
    X[:30, 4:] = 0
    problem = bc.Problem(X, y, bc.Partition([1, 1, 1, 1, 40]), bc.L2())
    folds = [(np.arange(30), np.arange(30, 40))]
    result = bc.cross_validate(problem, [0.9, 1e-5], folds, refit=True)
    assert bc.solve(problem, 1e-5).support.all()
    assert (result.lam, result.mean[1]) == (0.9, np.inf)


def test_the_estimator_refits_a_lead_field_to_usable_amplitudes():
    X, Y, theta = lead_field()
    model = bc.BlockLassoCV(20, 3, penalty=bc.L2(), tol=1e-4, refit=True, standardize=True)
    assert np.linalg.norm(model.fit(X, Y).coef_.T - theta) < 2 * np.linalg.norm(theta)


# scikit-learn and joblib


def test_metadata_routing_brings_groups_to_the_splitter():
    (X, y), subjects, weights = sparse_truth(), np.arange(100) % 6, np.linspace(1, 2, 100)
    pairs = list(GroupKFold(3).split(X, groups=subjects))
    expected = bc.BlockLassoCV([1, 0.1], cv=pairs).fit(X, y, weights).mse_path_
    with sklearn.config_context(enable_metadata_routing=True):
        model = bc.BlockLassoCV([1, 0.1], cv=GroupKFold(3)).set_fit_request(sample_weight=True)
        identity = StandardScaler(with_mean=False, with_std=False)
        pipeline = make_pipeline(identity.set_fit_request(sample_weight=False), model)
        pipeline.fit(X, y, groups=subjects, sample_weight=weights)
        assert_array_equal(model.mse_path_, expected)

        search = GridSearchCV(model, {"rule": ["min"]}, cv=GroupKFold(2), error_score="raise")
        assert search.fit(X, y, groups=subjects).best_score_ > 0.8

        model.set_params(cv=GroupKFold(3).set_split_request(groups="subject"))
        assert_array_equal(model.fit(X, y, weights, subject=subjects).mse_path_, expected)
        assert bc.BlockLassoCV([1, 0.1]).fit(X, y, weights).alpha_ == 0.1
        assert bc.BlockLassoCV([1, 0.1], cv=KFold(3)).fit(X, y).alpha_ == 0.1
    with pytest.raises(bc.InputError, match="enable_metadata_routing"):
        model.fit(X, y, subject=subjects)


def test_metadata_routing_serves_a_splitter_with_its_own_arguments():
    class ByYear(KFold):
        def split(self, X, y=None, groups=None, year=None):
            return [(np.flatnonzero(year < 3), np.flatnonzero(year == 3))]

    (X, y), year = sparse_truth(), np.arange(100) % 4
    expected = bc.BlockLassoCV([0.1], cv=ByYear().split(X, year=year)).fit(X, y).mse_path_
    with sklearn.config_context(enable_metadata_routing=True):
        model = bc.BlockLassoCV([0.1], cv=ByYear().set_split_request(year=True))
        assert_array_equal(model.fit(X, y, year=year).mse_path_, expected)


def test_joblibs_multiprocessing_back_end_changes_no_digit():
    # In a fresh process: this back end forks, and other tests leave threads behind.
    program = """
import joblib, numpy as np, blockcvx as bc
data = bc.datasets.make_block_regression(60, 20, 5, seed=0)
problem = bc.Problem(data.X, data.Y, data.blocks)
expected = bc.cross_validate(problem, n_lams=10).errors
with joblib.parallel_config(backend="multiprocessing"):
    assert np.array_equal(bc.cross_validate(problem, n_lams=10, n_jobs=2).errors, expected)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_large", [15, 40])
def test_noise_in_large_units_does_not_hide_signal_in_small_ones(seed, n_large):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((200, n_large + 3)) * ([1e3] * n_large + [1] * 3)
    model = bc.BlockLassoCV().fit(X, X[:, -3:].sum(axis=1) + 0.3 * rng.standard_normal(200))
    assert_allclose(model.coef_[-3:], 1, atol=0.15)
