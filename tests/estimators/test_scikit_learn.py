"""The estimators, against scikit-learn's own and its checks."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import blockcvx as bc

TIGHT = {"tol": 1e-14, "max_iter": 10**6}


def regression(seed=0, d=50, p=12, r=3):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((d, p)) + 0.5 * rng.standard_normal((d, 1)) + 1
    return X, X[:, :4] @ rng.uniform(0.5, 2, (4, r)) + 2 + 0.3 * rng.standard_normal((d, r))


@pytest.mark.parametrize(
    "estimator",
    [
        bc.BlockLasso(),
        bc.BlockLasso(0.01, penalty=bc.L2(), standardize=True, refit=True),
        bc.BlockLasso(0.01, penalty=bc.SparseGroup()),
        bc.BlockLasso(0.01, penalty=bc.Dirty()),
        bc.BlockLasso(0.01, penalty=bc.Nonnegative(), refit=True),
        bc.BlockLassoCV(5, cv=3),
        bc.BlockLassoClassifier(),
        bc.BlockLassoClassifierCV(3, cv=2, eps=0.05),
    ],
    ids=repr,
)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    skipped = {result["check_name"] for result in results if result["status"] != "passed"}
    assert skipped <= {"check_array_api_input"}  # it needs an environment variable of SciPy's


@settings(max_examples=40)
@given(st.integers(0, 9999), st.sampled_from([12, 90]), st.sampled_from([0.5, 0.05]), st.booleans())
def test_defaults_match_scikit_learn(seed, p, alpha, intercept):
    X, Y = regression(seed, p=p)
    for penalty, peer in (bc.L2(), linear_model.MultiTaskLasso), (bc.L1(), linear_model.Lasso):
        ours = bc.BlockLasso(alpha, penalty=penalty, fit_intercept=intercept).fit(X, Y)
        theirs = peer(alpha, fit_intercept=intercept, **TIGHT).fit(X, Y)
        assert_allclose(ours.coef_, theirs.coef_, rtol=0, atol=1e-6)
        assert_allclose(ours.intercept_, theirs.intercept_, rtol=0, atol=1e-6)


def test_sparse_and_weighted_data_match_lasso():
    X, Y = regression()
    X, s = sparse.csr_array(X * (X > 0.5)), np.linspace(0, 3, 50)
    ours = bc.BlockLasso(0.1).fit(X, Y[:, 0], s)
    theirs = linear_model.Lasso(0.1, **TIGHT).fit(X, Y[:, 0], s)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-6)


def test_cross_validation_matches_multi_task_lasso_cv():
    (X, Y), alphas = regression(), np.geomspace(3, 0.003, 12)
    ours = bc.BlockLassoCV(alphas, penalty=bc.L2(), cv=KFold(5), tol=1e-8).fit(X, Y)
    theirs = linear_model.MultiTaskLassoCV(alphas=alphas, **TIGHT).fit(X, Y)
    assert_allclose(ours.mse_path_, theirs.mse_path_, rtol=1e-4)
    assert ours.alpha_ == ours.cv_result_.lam == theirs.alpha_
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)


def test_the_refit_is_least_squares_in_each_block_column():
    X, Y = regression()
    labels = np.array(list("abacdedfeghh"))
    model = bc.BlockLasso(0.8, labels, ["u", "v", "u"], refit=True).fit(X, Y)
    for chosen, tasks in zip(model.support_.T, ([0, 2], [1]), strict=True):
        used = np.isin(labels, np.array(list("abcdefgh"))[chosen])
        assert 0 < used.sum() < 12
        expected = linear_model.LinearRegression().fit(X[:, used], Y[:, tasks])
        assert_allclose(model.coef_[tasks][:, used], expected.coef_)
        assert_allclose(model.intercept_[tasks], expected.intercept_)
        assert not model.coef_[tasks][:, ~used].any()


def test_a_grid_search_over_a_pipeline_leads_to_a_certificate():
    X, Y = regression(d=100)
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(12)])
    groups = {f"x{j}": f"g{j // 4}" for j in reversed(range(12))}
    scaler = StandardScaler().set_output(transform="pandas")
    grid = {"blocklasso__alpha": [0.9, 90], "blocklasso__penalty": [bc.L2(), bc.LInf()]}
    search = GridSearchCV(make_pipeline(scaler, bc.BlockLasso(groups=groups)), grid, cv=2)
    certificate = search.fit(frame, Y).best_estimator_[-1].certify()
    assert (certificate.verdict, certificate.lam) == (bc.Verdict.SUCCESS, 0.9)
    assert list(certificate.problem.names_of(certificate.support)) == ["g0"]


def test_a_certificate_is_only_about_the_data_of_the_fit():
    X, Y = regression(d=500)
    model = bc.BlockLasso(0.5, 4, refit=True).fit(X, Y)
    saved = pickle.dumps(model)
    assert len(saved) < X.nbytes / 4
    with pytest.raises(bc.InputError, match=r"certify\(X, y\)"):
        pickle.loads(saved).certify()
    assert_array_equal(pickle.loads(saved).certify(X, Y).support, model.support_)
    X[:, -1] = 50 * Y[:, 0]
    with pytest.raises(bc.InputError, match="differ from those of the fit"):
        model.certify()


def test_rows_are_grouped_for_the_splitter():
    (X, Y), subjects = regression(), np.arange(50) % 3
    pairs = list(GroupKFold(3).split(X, groups=subjects))
    model = bc.BlockLassoCV([1, 0.1], cv=GroupKFold(3)).fit(X, Y, groups=subjects)
    assert_array_equal(model.mse_path_, bc.BlockLassoCV([1, 0.1], cv=pairs).fit(X, Y).mse_path_)


def test_x_is_copied_once():
    X, Y = regression(d=400, p=6000)
    bc.BlockLasso(2.0).fit(*regression())
    tracemalloc.start()
    bc.BlockLasso(2.0).fit(X, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.4 * X.nbytes


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (bc.BlockLasso(-1), "alpha is -1"),
        (bc.BlockLasso(groups=5), "groups is 5, which does not divide 12"),
        (bc.BlockLasso(groups=[4, 8]), "a label for each of 12"),
        (bc.BlockLasso(groups={"a": 1}), "have no names"),
        (bc.BlockLasso(task_groups=[1, None, 2]), "task_groups is empty or has a missing"),
        (bc.BlockLasso(penalty="l2"), "penalty object"),
        (bc.BlockLassoCV(cv=1), "cv is 1"),
        (bc.BlockLassoCV(eps=2), "eps is 2"),
        (bc.BlockLassoCV([1, -1]), r"alphas\[1\]"),
    ],
)
def test_bad_parameters_are_named(estimator, message):
    with pytest.raises(bc.InputError, match=message):
        estimator.fit(*regression())


def test_masked_entries_are_refused():
    X, Y = regression()
    for pair in (np.ma.masked_greater(X, 3), Y), (X, np.ma.masked_greater(Y, 3)):
        with pytest.raises(bc.InputError, match="masked"):
            bc.BlockLasso().fit(*pair)


def test_shuffled_responses_are_refused():
    X, Y = map(pd.DataFrame, regression())
    with pytest.raises(bc.InputError, match="different orders"):
        bc.BlockLasso().fit(X, Y[::-1])
