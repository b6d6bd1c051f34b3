"""Other losses, tasks and missing responses, against scikit-learn's fits and metrics."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model, metrics
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold

import blockcvx as bc
from blockcvx.estimators.cross_validation.splits import make_splits
from blockcvx.estimators.refitting import UndeterminedRefitError

RNG = np.random.default_rng(0)
X = RNG.standard_normal((90, 4)) + 0.5
SIGNAL = X[:, 0] - X[:, 1]
NOISY = SIGNAL + 1.5 * RNG.standard_normal(90)
TWO = np.where(NOISY > 0, "yes", "no")
THREE = np.array(["low", "mid", "top"])[np.digitize(NOISY, [-1, 1])]
COUNTS = RNG.poisson(np.exp(SIGNAL / 2))
TASK = np.array(["b", "c", "a"])[np.arange(90) % 3]
WEIGHTS = RNG.uniform(0.5, 2, 90)
PAIRS = list(KFold(3, shuffle=True, random_state=0).split(X))
NEWTON = {"solver": "newton-cholesky", "tol": 1e-12}


def lasso(rows, y, lam):
    return linear_model.Lasso(lam, tol=1e-14).fit(X[rows], y[rows])


def splits_of(problem, folds, shuffle=True):
    return make_splits(problem, folds, groups=None, shuffle=shuffle, seed=None)


@pytest.mark.parametrize(
    ("loss", "y"), [(bc.Logistic(), TWO), (bc.Multinomial(), THREE), (bc.Poisson(), COUNTS)]
)
@pytest.mark.parametrize("refit", [False, True])
def test_held_out_deviance_of_the_unpenalised_fit(loss, y, refit):
    problem = bc.Problem(X, y, None, None, None, True, True, WEIGHTS, loss=loss)
    result = bc.cross_validate(problem, [1e-6 if refit else 0], PAIRS, refit=refit, tol=1e-11)
    for error, (train, test) in zip(result.errors[:, 0], PAIRS, strict=True):
        weights = {"sample_weight": WEIGHTS[test]}
        if loss.has_classes:
            peer = linear_model.LogisticRegression(C=1e14, tol=1e-12, max_iter=1000)
            peer.fit(X[train], y[train], WEIGHTS[train])
            expected = 2 * metrics.log_loss(y[test], peer.predict_proba(X[test]), **weights)
        else:
            peer = linear_model.PoissonRegressor(alpha=0, **NEWTON)
            peer.fit(X[train], y[train], WEIGHTS[train])
            expected = metrics.mean_poisson_deviance(y[test], peer.predict(X[test]), **weights)
        assert error == pytest.approx(expected, rel=1e-5)
    assert result.measure == "deviance"


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("columns", [[3], [1, 2]])
def test_tasks_under_the_l1_penalty_are_separate_lassos(kind, columns):
    blocks = bc.Partition([1] * 4, columns)
    problem = bc.Problem(kind(X), NOISY, blocks, bc.L1(), fit_intercept=True, task=TASK)
    result = bc.cross_validate(problem, [0.1], PAIRS, tol=1e-12)
    for error, (train, test) in zip(result.errors[:, 0], PAIRS, strict=True):
        total = 0
        for task in "abc":
            own, held = train[TASK[train] == task], test[TASK[test] == task]
            peer = lasso(own, NOISY, 0.1 * len(train) / 3 / len(own))
            total += np.square(NOISY[held] - peer.predict(X[held])).sum()
        assert error == pytest.approx(total / len(test), rel=1e-5)


def test_missing_responses_are_left_out_of_the_error_and_the_score():
    Y = np.column_stack([NOISY, COUNTS])
    Y[::4, 0] = Y[1::3, 1] = np.nan
    has = ~np.isnan(Y)
    model = bc.BlockLassoCV([0.1], penalty=bc.L1(), tol=1e-12, cv=PAIRS[:1], missing="skip")
    model.fit(X, pd.DataFrame(Y).astype("Float64"))
    train, test = PAIRS[0]
    total = 0
    for y, present in zip(Y.T, has.T, strict=True):
        own, held = train[present[train]], test[present[test]]
        peer = lasso(own, y, 0.1 * has[train].sum() / 2 / len(own))
        total += np.square(y[held] - peer.predict(X[held])).sum()
    assert model.mse_path_[0, 0] == pytest.approx(total / has[test].sum(), rel=1e-5)
    scores = [metrics.r2_score(Y[has[:, c], c], model.predict(X)[has[:, c], c]) for c in (0, 1)]
    assert model.score(X, Y) == pytest.approx(np.mean(scores))


def test_unshuffled_folds_are_consecutive_within_each_class():
    y = np.repeat([0, 1], [6, 3])
    problem = bc.Problem(X[:9], y, loss=bc.Logistic())
    tests = [split.test.tolist() for split in splits_of(problem, 3, shuffle=False)]
    assert tests == [[0, 1, 6], [2, 3, 7], [4, 5, 8]]


@pytest.mark.parametrize("seed", range(20))
def test_folds_keep_both_classes_of_every_response(seed):
    rng = np.random.default_rng(seed)
    Y = np.zeros((14, 6))
    for y in Y.T:
        rows = rng.permutation(14)
        y[rows[: rng.integers(1, 4)]] = 1
        y[rows[8:]] = np.nan
    problem = bc.Problem(X[:14], Y, loss=bc.Logistic(), missing="skip")
    for split in splits_of(problem, 2):
        kept = np.delete(Y, split.test, axis=0)
        assert (kept == 0).any(axis=0).all()
        assert (kept == 1).any(axis=0).all()


def test_only_the_rows_that_alone_carry_a_task_or_a_count_are_never_held_out():
    counts = [3, 0, 0, 2, 1, 1, 0, 4]
    problem = bc.Problem(X[:8], counts, loss=bc.Poisson(), task=list("abbbcccc"))
    held = np.concatenate([split.test for split in splits_of(problem, 2)])
    assert sorted(held) == [1, 2, 4, 5, 6, 7]


def test_a_users_folds_must_keep_every_task_and_class():
    by_task = [PAIRS[0], (TASK != "c", TASK == "c")]
    with pytest.raises(bc.InputError, match="fold 1 trains on no row of task 'c'"):
        bc.cross_validate(bc.Problem(X, NOISY, task=TASK), folds=by_task)
    problem = bc.Problem(X, THREE, loss=bc.Multinomial())
    with pytest.raises(bc.InputError, match="fold 0 trains on no row of class 'mid'"):
        bc.cross_validate(problem, folds=[(THREE != "mid", THREE == "mid")])
    tests = [split.test for split in splits_of(problem, StratifiedKFold(3))]
    for ours, (_, theirs) in zip(tests, StratifiedKFold(3).split(X, THREE), strict=True):
        assert_array_equal(ours, theirs)


def test_the_grid_ends_once_the_classes_are_separated():
    wide_apart = X + 3 * np.sign(SIGNAL)[:, None]
    result = bc.cross_validate(bc.Problem(wide_apart, SIGNAL > 0, loss=bc.Logistic()), n_lams=10)
    assert result.lams[-1] > 1e-5 * result.lams[0]
    assert result.mean[-1] < 0.01 * result.mean[0]


def test_a_refit_has_its_intercept_and_is_refused_where_it_is_undetermined():
    fit = bc.refit(bc.Problem(X, TWO, fit_intercept=True, loss=bc.Logistic()), [1, 1, 0, 0])
    peer = linear_model.LogisticRegression(C=1e14, **NEWTON).fit(X[:, :2], TWO)
    assert_allclose(fit.theta, [*peer.coef_[0], 0, 0], atol=1e-7)
    assert_allclose(fit.intercept, peer.intercept_[0], atol=1e-7)
    with pytest.raises(UndeterminedRefitError, match="separate the classes"):
        bc.refit(bc.Problem(X, SIGNAL > 0, loss=bc.Logistic()), [1, 1, 0, 0])
    task = np.where(np.arange(90) < 3, "small", "large")
    with pytest.raises(UndeterminedRefitError, match="4 columns for 3 rows of task 'small'"):
        bc.refit(bc.Problem(X, NOISY, task=task), [1, 1, 1, 1])
    with pytest.raises(bc.InputError, match="solve at a small"):
        bc.refit(bc.Problem(X, COUNTS, None, bc.Nonnegative(), loss=bc.Poisson()), [1, 1, 0, 0])


@pytest.mark.parametrize("y", [TWO, THREE])
def test_the_classifier_matches_logistic_regression(y):
    ours = bc.BlockLassoClassifier(0.02, penalty=bc.ElasticNet(0.5, bc.L1()), tol=1e-13).fit(X, y)
    peer = linear_model.LogisticRegression(
        C=1 / (0.02 * 90), l1_ratio=0.5, solver="saga", tol=1e-12, max_iter=10**5
    )
    if "penalty" in peer.get_params() and peer.penalty == "l2":  # before scikit-learn 1.8
        peer.set_params(penalty="elasticnet")
    peer.fit(X, y)
    assert_array_equal(ours.classes_, peer.classes_)
    assert (ours.coef_.shape, ours.intercept_.shape) == (peer.coef_.shape, peer.intercept_.shape)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-5)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-5)
    assert_array_equal(ours.predict(X), peer.predict(X))
    assert ours.score(X, y) == peer.score(X, y)


def test_tasks_predict_the_mean_response_and_are_paired_by_label():
    frame = pd.DataFrame(X, [f"row {k}" for k in range(90)])
    task = pd.Series(TASK, frame.index)[::-1]
    model = bc.BlockLasso(0, loss=bc.Poisson()).fit(
        frame, pd.Series(COUNTS, frame.index), task=task
    )
    assert model.tasks_.tolist() == ["a", "b", "c"]
    rows = TASK == "b"
    peer = linear_model.PoissonRegressor(alpha=0, **NEWTON).fit(X[rows], COUNTS[rows])
    assert_allclose(model.predict(frame, task=task)[rows], peer.predict(X[rows]), rtol=1e-6)
    with pytest.raises(bc.InputError, match="3 tasks, but task is not given"):
        model.predict(X)
    with pytest.raises(bc.InputError, match="task holds 'd'"):
        model.predict(X[:1], task=["d"])
    with pytest.raises(bc.InputError, match="tasks can have only two"):
        bc.BlockLassoClassifier().fit(X, THREE, task=TASK)


@pytest.mark.parametrize("model", [bc.BlockLassoClassifier(), bc.BlockLassoClassifierCV(4, cv=2)])
def test_tasks_are_routed_through_a_search(model):
    train, test = PAIRS[0]
    fitted = sklearn.clone(model).fit(X[train], TWO[train], task=TASK[train])
    expected = np.mean(fitted.predict(X[test], task=TASK[test]) == TWO[test])
    with sklearn.config_context(enable_metadata_routing=True):
        model = sklearn.clone(model).set_fit_request(task=True).set_score_request(task=True)
        search = GridSearchCV(model, {}, cv=PAIRS[:1]).fit(X, TWO, task=TASK)
    assert search.best_score_ == expected
    assert search.best_estimator_.coef_.shape == (3, 4)


def test_data_outside_memory_is_loaded_for_other_losses():
    array = pytest.importorskip("dask.array")
    lazy = array.from_array(X, chunks=(30, 4))
    expected = bc.BlockLasso(0.1).fit(X, NOISY, task=TASK).predict(X, task=TASK)
    assert_allclose(
        bc.BlockLasso(0.1).fit(lazy, NOISY, task=TASK).predict(lazy, task=TASK), expected
    )
    expected = bc.BlockLassoClassifier().fit(X, THREE).predict_proba(X)
    assert_allclose(bc.BlockLassoClassifier().fit(lazy, THREE).predict_proba(lazy), expected)


@pytest.mark.parametrize(("y", "task"), [(THREE, None), (TWO, TASK)])
def test_a_classifier_is_certified_on_its_own_data_alone(y, task):
    model = pickle.loads(pickle.dumps(bc.BlockLassoClassifier(0.1).fit(X, y, task=task)))
    assert model.certify(X, y, task=task).verdict is bc.Verdict.SUCCESS
    with pytest.raises(bc.InputError, match="differ from those of the fit"):
        model.certify(X, y[::-1], task=task)
