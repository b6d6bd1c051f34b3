"""The audit of a path. The answers are scikit-learn's, or in closed form."""

import json

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import enet_path, lasso_path

import blockcvx as bc
from blockcvx.testing import Cause, assert_optimal
from blockcvx.testing.auditing import optimality

from . import faulty

rng = np.random.default_rng(0)
X = rng.standard_normal((60, 12)) + rng.standard_normal((60, 1)) + 0.5
Y = X[:, :6] @ rng.standard_normal((6, 3)) + rng.normal(2, 0.5, (60, 3))
y = Y[:, 0]
LASSO = bc.Problem(X, y)
LAMS = LASSO.lambda_max * np.array([0.9, 0.5, 0.2, 0.1, 0.07, 0.03, 0.01])


def path(X=X, y=y, lams=LAMS, solver=lasso_path, **options):
    """With λ last."""
    return solver(X, y, alphas=lams, **{"tol": 1e-12, "max_iter": 10**5} | options)[1]


COEFS = path()


@pytest.mark.parametrize(
    "thetas",
    [COEFS, COEFS.T, list(COEFS.T), COEFS.T[:, :, None], sparse.csc_array(COEFS)],
    ids=["last", "first", "list", "matrices", "sparse"],
)
def test_each_form_of_a_right_path(thetas):
    report = assert_optimal(LASSO, LAMS, thetas, support=True)
    assert [point.lam for point in report] == report.lams.tolist() == LAMS.tolist()
    assert (report.first_failing_lam, report.cause, report.hints) == (None, None, ())


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2), (2, 1, 0)])
def test_several_responses_in_each_layout(axes):
    assert bc.audit(bc.Problem(X, Y, penalty=bc.L2()), LAMS, path(y=Y).transpose(axes)).optimal


def test_labels_are_paired():
    names = [f"x{k}" for k in range(12)]
    problem = bc.Problem(pd.DataFrame(X, columns=names), y)
    table = pd.DataFrame(COEFS, index=names)[::-1]
    assert bc.audit(problem, LAMS, table).optimal
    assert bc.audit(problem, LAMS, table.T).optimal
    xarray = pytest.importorskip("xarray")
    problem = bc.Problem(pd.DataFrame(X, columns=names), Y, penalty=bc.L2())
    array = xarray.DataArray(path(y=Y), {"x": names}, ["y", "x", "lam"])
    assert bc.audit(problem, LAMS, array[:, ::-1]).optimal


@pytest.mark.parametrize("loss", faulty.LOSSES)
def test_our_own_path_under_each_loss(loss):
    problem = faulty.setting(0, loss).problem
    own = bc.solve_path(problem, n_lams=4, min_ratio=0.2)
    assert_optimal(problem, own, support=True)
    assert bc.audit(problem, 2 * own.lams, own).cause is Cause.CONVENTION


def test_any_order_repeats_and_zero():
    lams = [LAMS[3], 0, LAMS[1], LAMS[3]]
    thetas = [COEFS[:, 3], np.linalg.lstsq(X, y)[0], COEFS[:, 1], COEFS[:, 2]]
    report = bc.audit(LASSO, lams, iter(thetas))
    assert [point.optimal for point in report] == [True, True, True, False]
    np.testing.assert_allclose(report[3].reference, COEFS[:, 3], atol=1e-8)


def test_a_model_and_latent_groups():
    theta, target = cp.Variable(3), np.array([9.0, 7, 5])
    model = bc.Model(theta, cp.sum_squares(theta - target) / 2)
    report = bc.audit(model, [4, 2], [target - 4, target - 1])
    assert (report.optimal, report.first_failing_lam) == (False, 2)
    latent = bc.LatentGroups(X[:, :3], y, [[0, 1], [1, 2]])
    thetas = np.array([solution.theta for solution in bc.solve_path(latent, LAMS[2:4])])
    assert bc.audit(latent, LAMS[2:4], thetas).optimal


def test_one_bad_point():
    coefs = COEFS.copy()
    coefs[0, 4] = np.nan
    report = bc.audit(LASSO, LAMS, coefs)
    assert (report.optimal, report.support_matches) == (False, False)
    assert (report.first_failing_lam, report.cause) == (LAMS[4], Cause.UNKNOWN)
    record = json.loads(json.dumps(report.to_dict()))
    assert [point["optimal"] for point in record["points"]] == [k != 4 for k in range(7)]
    with pytest.raises(AssertionError, match=r"(?s)Not optimal at 1 of 7.*NaN"):
        assert_optimal(LASSO, LAMS, coefs)
    with pytest.raises(TypeError, match="optimal"):
        bool(report)


@pytest.mark.parametrize(
    ("coefs", "cause", "words"),
    [
        (path(X - X.mean(axis=0), y - y.mean()), Cause.CONVENTION, "an intercept"),
        (path(lams=LAMS / 2), Cause.CONVENTION, "without ½"),
        (path(solver=enet_path, l1_ratio=0.8), Cause.RIDGE_TERM, "l1_ratio 0.8."),
    ],
)
def test_one_change_explains_every_point(coefs, cause, words):
    report = bc.audit(LASSO, LAMS, coefs)
    assert report.cause is cause
    assert words in report.hints[0]
    assert "every point" in report.hints[-1]


@pytest.mark.parametrize(
    ("lams", "coefs", "words"),
    [
        (LAMS[1:], COEFS[:, :-1], "the λ before"),
        (LAMS[:-1], COEFS[:, 1:], "the λ after"),
        (LAMS[::-1], COEFS, "reverse order"),
        (LAMS[[3, 0, 5, 1, 2, 6, 4]], COEFS, "decreasing λ"),
    ],
)
def test_points_out_of_step(lams, coefs, words):
    report = bc.audit(LASSO, lams, coefs)
    assert report.cause is Cause.MISALIGNED_PATH
    assert words in report.hints[0]


@pytest.mark.filterwarnings("ignore:Objective did not converge")
def test_early_stops_from_warm_starts():
    report = bc.audit(LASSO, LAMS, path(max_iter=3))
    assert report.cause is Cause.STOPPED_EARLY
    assert "from the previous point" in report[-1].hints[0]


def test_points_that_disagree_give_no_cause():
    coefs = COEFS.copy()
    coefs[:, 5] = path(lams=LAMS / 2)[:, 5]
    coefs[:, 6] = path(solver=enet_path, l1_ratio=0.8)[:, 6]
    report = bc.audit(LASSO, LAMS, coefs)
    assert [point.cause for point in report[5:]] == [Cause.CONVENTION, Cause.RIDGE_TERM]
    assert report.cause is Cause.UNKNOWN


def test_the_points_share_one_sequence_of_solves(monkeypatch):
    calls, solve = [], optimality.solve_sequence
    monkeypatch.setattr(
        optimality, "solve_sequence", lambda *a, **k: calls.append(a[1]) or solve(*a, **k)
    )
    assert bc.audit(LASSO, LAMS, COEFS).optimal
    assert bc.audit(LASSO, LAMS, 0.9 * COEFS, reference=COEFS).optimal is False
    assert calls == []
    assert bc.audit(LASSO, LAMS[::-1], 0.9 * COEFS[:, ::-1]).optimal is False
    assert calls == [LAMS.tolist()]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((LAMS,), "theta is missing"),
        (([], []), "non-empty"),
        (([1, -1], COEFS[:, :2]), r"lams\[1\] is -1"),
        ((LAMS, COEFS[:, :5]), r"shape \(12, 5\), but there are 7"),
        ((LAMS, list(COEFS)), "12 entries, but there are 7"),
        ((LAMS, 3.0), "theta is a float"),
        ((LAMS[:2], [COEFS[:, 0], COEFS[1:, 1]]), r"at lams\[1\], theta has shape"),
        ((np.arange(12), np.tri(12)), "order of its axes"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(bc.InputError, match=message):
        bc.audit(LASSO, *arguments)


def test_a_path_takes_no_second_theta():
    with pytest.raises(bc.InputError, match="tol="):
        bc.audit(LASSO, bc.solve_path(LASSO, LAMS), 1e-8)
