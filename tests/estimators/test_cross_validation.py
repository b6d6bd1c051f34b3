"""Cross-validation and the refit, against loops over independent solvers."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.linear_model import LinearRegression, MultiTaskLasso
from sklearn.model_selection import KFold

import blockcvx as bc
from blockcvx.cli import main
from blockcvx.estimators.refitting import refit


def drifting(seed=0, d=60, p=8):
    """Means and scales drift along the rows, so that a leak from held-out rows would show."""
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((d, p)) + 1) * np.linspace(1, 4, d)[:, None]
    X[rng.random((d, p)) < 0.3] = 0
    return X, X[:, :3] @ rng.standard_normal((3, 2)) + 5 + rng.standard_normal((d, 2))


def errors_by_scikit_learn(X, Y, repeats, lams, intercept, standardize, refits):
    for train, test in KFold(3).split(X):
        train, test = train.repeat(repeats[train]), test.repeat(repeats[test])
        Z = X / X[train].std(axis=0) if standardize else X
        for lam in lams:
            model = MultiTaskLasso(lam, fit_intercept=intercept, tol=1e-13, max_iter=10**5)
            used = np.ones(X.shape[1], bool)
            model.fit(Z[train], Y[train])
            if refits and model.coef_.any():
                used = model.coef_.any(axis=0)
                model = LinearRegression(fit_intercept=intercept).fit(Z[train][:, used], Y[train])
            yield np.mean((Y[test] - model.predict(Z[test][:, used])) ** 2)


@settings(max_examples=30)
@given(st.integers(0, 999), st.sampled_from(["dense", "sparse", "tall"]), *[st.booleans()] * 3)
def test_errors_are_those_of_a_plain_loop(seed, kind, intercept, standardize, refits):
    X, Y = drifting(seed, *((3000, 20) if kind == "tall" else ()))
    repeats, lams = np.random.default_rng(seed).integers(0, 4, len(X)), [0.3, 90.0, 1.5]
    data = sparse.csr_array(X) if kind == "sparse" else X
    problem = bc.Problem(data, Y, None, bc.L2(), None, intercept, standardize, repeats)
    found = bc.cross_validate(problem, lams, 3, refit=refits, shuffle=False, tol=1e-12)
    expected = list(errors_by_scikit_learn(X, Y, repeats, lams, intercept, standardize, refits))
    assert_allclose(found.errors.ravel(), expected, rtol=1e-5)


def test_block_columns_add_up():
    X, Y = drifting()
    both = bc.Problem(X, Y, bc.Partition([2] * 4, [1, 1]), fit_intercept=True)
    each = [bc.Problem(X, y, bc.Partition([2] * 4), fit_intercept=True) for y in Y.T]
    apart = [bc.cross_validate(problem, [1, 0.1], refit=True).errors for problem in each]
    assert_allclose(bc.cross_validate(both, [1, 0.1], refit=True).errors, np.mean(apart, axis=0))


def test_the_rules():
    errors = np.array([[9, 3.5, 1, 2, 4], [9, 2.4, 3, 2, 4]])
    result = bc.CrossValidation(np.array([16.0, 8, 4, 2, 1]), errors, errors > 0, "1se")
    assert_allclose(result.standard_error, [0, 0.55, 1, 0, 0])
    assert (result.lam_min, result.lam_1se, result.lam) == (4, 8, 8)


def test_the_default_grid_goes_on_until_the_error_turns():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 30))
    problem = bc.Problem(X, X[:, :2] @ [1000, 1] + 0.1 * rng.standard_normal(80))
    result = bc.cross_validate(problem, n_lams=10)
    assert result.mean.min() < 0.03  # the noise alone gives 0.01
    assert result.lam > result.lams.min()
    assert "smaller one may be better" in repr(bc.cross_validate(problem, n_lams=4, min_ratio=0.1))


def test_exact_refits_tie_in_favour_of_the_fewest_blocks():
    errors = np.array([[1, 3e-30, 2e-30]] * 2)
    assert bc.CrossValidation(np.array([4.0, 2, 1]), errors, errors > 0).lam == 2


def test_unconverged_folds_give_one_warning_with_their_number():
    problem = bc.Problem(*drifting())
    with pytest.warns(bc.ConvergenceWarning, match="5 of 10 .* in 5 of 5 folds") as caught:
        result = bc.cross_validate(problem, [1e6, 0.01], max_iter=1, n_jobs=2)
    assert len(caught) == 1
    assert_array_equal(result.converged, [[True, False]] * 5)


def test_workers_change_no_digit():
    problem = bc.Problem(*drifting(p=90), fit_intercept=True)
    one, two = (bc.cross_validate(problem, n_lams=8, seed=3, n_jobs=n) for n in (None, 2))
    assert_array_equal(one.errors, two.errors)


def test_a_fold_that_holds_out_no_weight_is_left_out():
    problem = bc.Problem(*drifting(), sample_weight=np.arange(60) >= 12)
    assert bc.cross_validate(problem, [1.0], shuffle=False).errors.shape == (4, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "at least 2"),
        ({"folds": 61}, "n_samples=60"),
        ({"folds": 2.5}, "a splitter"),
        ({"folds": []}, "empty"),
        ({"folds": [([0, 1], [1, 2])]}, "trains and tests on row 1"),
        ({"folds": [([0, 1], [60])]}, "from 0 to 59"),
        ({"folds": [([0, 1], [2])], "rule": "1se"}, "no standard error"),
        ({"groups": np.arange(60)}, "GroupKFold"),
        ({"shuffle": False, "seed": 1}, "not shuffled"),
        ({"rule": "best"}, "min, 1se"),
        ({"lams": [1, -1]}, "non-negative"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(bc.InputError, match=message):
        bc.cross_validate(bc.Problem(*drifting()), **options)


def test_refit_keeps_unpenalised_blocks_and_drops_forbidden_ones():
    X, Y = drifting()
    problem = bc.Problem(X, Y, bc.Partition([2] * 4), weights=[0, 1, np.inf, 1], fit_intercept=True)
    found, expected = refit(problem, [0, 1, 1, 0]), LinearRegression().fit(X[:, :4], Y)
    assert_allclose(found.theta, np.vstack([expected.coef_.T, np.zeros((4, 2))]))
    assert_allclose(found.intercept, expected.intercept_)


def test_a_nonnegative_refit_keeps_the_constraint():
    X, Y = drifting()
    y = Y[:, 0] - 5 * X[:, 1] + 4 * X[:, 0]
    problem = bc.Problem(X, y, bc.Partition([4, 4]), bc.Nonnegative(), standardize=True)
    expected = optimize.lsq_linear(X[:, :4], y, (0, np.inf), "bvls").x
    assert 0 < np.count_nonzero(expected) < 4
    assert_allclose(refit(problem, [1, 0]).theta, np.r_[expected, np.zeros(4)], atol=1e-10)


def solve_command(folder, X, Y, *options):
    np.save(folder / "X.npy", X)
    np.save(folder / "Y.npy", Y)
    with pytest.raises(SystemExit) as stop:
        main(["solve", str(folder / "X.npy"), str(folder / "Y.npy"), *options])
    return stop.value.code


@pytest.mark.parametrize("chunk", [100, 10**6])
def test_the_command_cross_validates_and_refits(tmp_path, capsys, monkeypatch, chunk):
    monkeypatch.setattr("blockcvx.core.streaming.rows.CHUNK_ENTRIES", chunk)
    X, Y = drifting()
    options = "--cv --folds 3 --no-shuffle --rule 1se --refit --intercept --penalty l2 --json"
    assert solve_command(tmp_path, X, Y, *options.split()) == 0
    printed = capsys.readouterr()
    record = json.loads(printed.out)
    assert ("reduced chunk by chunk" in printed.err) == (chunk == 100)
    (error,) = np.array(record["cv"]["mean"])[np.equal(record["cv"]["lams"], record["lam"])]
    expected = errors_by_scikit_learn(X, Y, np.ones(60, int), [record["lam"]], True, False, True)
    assert error == pytest.approx(np.mean(list(expected)))
    assert record["lam"] == record["cv"]["lam_1se"]
    used = np.ravel(record["support"])
    assert_allclose(np.array(record["theta"])[used].T, LinearRegression().fit(X[:, used], Y).coef_)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--cv", 0, "chose λ"),
        ("--cv --max-iter 1", 3, "cross-validation solves"),
        ("--cv --lam 0", 2, "exactly one of"),
        ("", 2, "exactly one of"),
        ("--lam 1 --folds 3", 2, "belong to --cv"),
    ],
)
@pytest.mark.filterwarnings("default::blockcvx.errors.ConvergenceWarning")
def test_the_commands_statuses(tmp_path, capsys, options, status, message):
    assert solve_command(tmp_path, *drifting(), *options.split()) == status
    assert message in "".join(capsys.readouterr())
