"""The cause of a failure. Each wrong answer comes from a solver with that fault."""

import json
import re
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Lasso

import blockcvx as bc
from blockcvx.testing import Cause

from . import faulty
from .faulty import proximal_gradient

GROUPED = replace(
    faulty.setting(3, "squared", grouped=True, weighted=True), penalty=bc.L2(), prox=faulty.prox_l2
)
GROUPED = replace(GROUPED, lam=0.03 * GROUPED.problem.lambda_max)


def few_steps(s, rng):
    return proximal_gradient(s, 10, accelerated=False)


def audit(s, theta):
    return bc.audit(s.problem, s.lam, theta)


@pytest.mark.parametrize("loss", faulty.LOSSES)
@pytest.mark.parametrize(
    "fault",
    [
        few_steps,
        faulty.skipped_group,
        faulty.groups_counted_from_one,
        faulty.shifted_weights,
        faulty.added_ridge,
        faulty.other_lam,
        faulty.noise,
        faulty.corrupted_entry,
    ],
)
def test_each_cause_under_each_loss(fault, loss):
    s = faulty.setting(3, loss, grouped=True, weighted=True)
    s = replace(s, lam=0.15 * s.problem.lambda_max)
    expected = faulty.FAULTS[faulty.few_gradient_steps if fault is few_steps else fault][0]
    assert faulty.audited(fault, 0, s).cause == expected


@pytest.mark.parametrize("fault", faulty.FAULTS)
def test_no_wrong_cause_is_named(fault):
    assert faulty.audited(fault, 1).cause in (None, faulty.FAULTS[fault][0], Cause.UNKNOWN)


def test_only_a_failure_has_a_cause():
    report = audit(GROUPED, proximal_gradient(GROUPED))
    assert (report.optimal, report.cause, report.to_dict()["cause"]) == (True, None, None)
    report = audit(GROUPED, GROUPED.zero() * np.nan)
    assert json.loads(json.dumps(report.to_dict()))["cause"] == "unknown"


@pytest.mark.filterwarnings("ignore:Objective did not converge")
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_scikit_learns_epochs_are_counted(form):
    X, y = GROUPED.X + 1, GROUPED.Y[:, 0] + 5
    theta = Lasso(0.02, max_iter=3).fit(X, y).coef_
    report = bc.audit(bc.Problem(form(X), y, fit_intercept=True), 0.02, theta)
    assert report.cause is Cause.STOPPED_EARLY
    assert "coordinate descent from zero passes through Θ at about iteration 3" in report.hints[0]


def test_the_skipped_block_is_named():
    problem = bc.Problem(np.eye(3), [9, 6, 1], feature_names=["age", "\x1bdose", "site"])
    report = bc.audit(problem, 1.0, [6, 0, 0])
    assert report.cause is Cause.SCREENED_WRONGLY
    assert "conditions: \\x1bdose." in report.hints[0]


def test_a_sign_constraint_is_not_called_screening():
    report = bc.audit(bc.Problem(np.eye(5), [9, 8, -7, -8, -9]), 1.0, [4, 3, 0, 0, 0])
    assert report.cause is Cause.UNKNOWN
    assert "sign constraint" in report.hints[0]


@pytest.mark.parametrize("mu", [0.01, 0.3, 10])
@pytest.mark.parametrize("first_weight", [1, 0])
def test_the_size_of_a_ridge_term_is_given(mu, first_weight):
    s = replace(GROUPED, weights=np.r_[first_weight, GROUPED.weights[1:]])
    report = audit(s, proximal_gradient(replace(s, ridge=mu)))
    assert report.cause is Cause.RIDGE_TERM
    assert float(re.search(r"μ = ([\d.]*\d)", report.hints[0])[1]) == pytest.approx(mu, rel=1e-3)


def test_an_elastic_nets_ratio_is_given():
    # With X = I, each entry is (y − 3λα)/(1 + 3λ(1 − α)).
    y = np.array([9.0, 7, 5, 4, 3])
    report = bc.audit(bc.Problem(np.eye(5), y), 0.6, (y - 3 * 0.8) / (1 + 3 * 0.2))
    assert report.cause is Cause.RIDGE_TERM
    assert "l1_ratio 0.8." in report.hints[0]


def test_one_entry_cannot_tell_a_ridge_term_from_another_lambda():
    report = bc.audit(bc.Problem(np.eye(3), [9, 1, 1]), 1.0, [6 / 1.1, 0, 0])
    assert report.cause is Cause.UNKNOWN
    assert "not known" in report.hints[-1]


def test_slips_of_indexing_are_put_into_words():
    groups, weights = GROUPED.groups, GROUPED.weights
    order = np.random.default_rng(0).permutation(GROUPED.X.shape[1])
    moved = [np.append(groups[0], groups[1][0]), groups[1][1:], *groups[2:]]
    merged = {"groups": [np.concatenate(groups[:2]), *groups[2:]], "weights": weights[1:]}
    for words, changes in {
        "the groups 0 and 1 merged": merged,
        "the boundary between the groups 0 and 1 off by one": {"groups": moved},
        "short of its last member": {"groups": [group[:-1] for group in groups]},
        "the weights permuted": {"weights": np.random.default_rng(0).permutation(weights)},
        "the members of the groups permuted": {"groups": [order[group] for group in groups]},
        "the weights in reverse order": {"weights": weights[::-1]},
        "the weight of the previous one": {"weights": np.roll(weights, 1)},
    }.items():
        report = audit(GROUPED, proximal_gradient(replace(GROUPED, **changes)))
        assert report.cause is Cause.MISINDEXED_GROUP, words
        assert words in report.hints[0]


def test_scattered_groups_taken_as_consecutive_or_left_in_their_order():
    X, Y = GROUPED.X[:, :12], GROUPED.Y
    labels = np.array(list("abcabccabbca"))
    problem = bc.Problem(X, Y, bc.Partition.from_labels(labels), bc.L2())
    s = replace(GROUPED, X=X, groups=np.split(np.arange(12), 3), weights=np.ones(3))
    by_group = replace(s, X=X[:, labels.argsort(kind="stable")])
    for words, solved in (("consecutive", s), ("in the order of the groups", by_group)):
        report = bc.audit(problem, s.lam, proximal_gradient(solved))
        assert report.cause is Cause.MISINDEXED_GROUP
        assert words in report.hints[0]


def test_weights_of_block_columns_out_of_step():
    Y = np.array([[9.0, 8, 7], [7, 9, 8]])
    problem = bc.Problem(np.eye(2), Y, bc.Partition([1, 1], [1, 1, 1]), weights=[[1, 2, 3]] * 2)
    report = bc.audit(problem, 1.0, Y - 2 * np.array([2, 3, 1]))
    assert report.cause is Cause.MISINDEXED_GROUP
    assert "among the responses" in report.hints[0]


def test_a_model_shows_another_lambda_or_nothing():
    theta, y = cp.Variable(4), np.array([9.0, 7, 5, 4])
    model = bc.Model(theta, cp.sum_squares(theta - y) / 2)
    assert bc.audit(model, 1, y - 2).cause is Cause.CONVENTION
    report = bc.audit(model, 1, y - [1, 2, 1, 3])
    assert report.cause is Cause.UNKNOWN
    assert "not known" in report.hints[0]
