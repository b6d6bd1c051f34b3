"""Hints beyond least squares. Each answer is scikit-learn's, or that of the mistake in CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, MultiTaskElasticNet

import blockcvx as bc

from .by_hand import (
    LOSSES,
    D,
    P,
    data,
    mean_loss,
    minimiser,
    one_response_a_row,
    row_norms,
    solution,
    with_gaps,
)

LAM = 0.04
RATIO = 0.3


def stated(loss, X, Y, **options):
    return bc.Problem(X, Y, loss=LOSSES[loss], **{"penalty": bc.L2()} | options)


def assert_named(words, problem, theta, lam=LAM):
    report = bc.audit(problem, lam, theta)
    assert report.optimal is False
    # One difference explains it, so no hint may need a second.
    assert any(words in hint for hint in report.hints), report.hints
    assert not any("; and with" in hint for hint in report.hints), report.hints


@pytest.mark.parametrize(("loss", "r"), [("logistic", 1), ("multinomial", 3)])
def test_scikit_learns_C(loss, r):
    X, Y = data(loss, r)
    problem = stated(loss, X, Y, penalty=bc.L1())

    def fit(C):
        model = LogisticRegression(
            C=C, solver="saga", fit_intercept=False, tol=1e-10, max_iter=10**5, random_state=0
        )
        l1 = {"l1_ratio": 1.0} | ({"penalty": "elasticnet"} if model.l1_ratio is None else {})
        return model.set_params(**l1).fit(X, Y[:, 0] if r == 1 else Y.argmax(axis=1)).coef_.T

    assert_named("C set to the λ given", problem, fit(0.3), 0.3)
    assert_named("C = 1/λ", problem, fit(1 / 0.3), 0.3)
    assert bc.audit(problem, LAM, fit(1 / (D * LAM))).optimal


@pytest.mark.parametrize(
    ("loss", "factor", "words"),
    [
        ("logistic", 2, "as in the deviance, which"),
        ("multinomial", 2, "as in the deviance, which"),
        ("poisson", 2, "as in the deviance, which"),
        ("huber", 2, "as in cp.huber, which"),
        ("huber", 2 * D, "as in cp.huber, and without 1/d"),
        ("poisson", D, "a summed loss"),
    ],
)
def test_a_multiple_of_the_loss(loss, factor, words):
    X, Y = data(loss)
    theta = minimiser(lambda B: factor * mean_loss(loss, X, Y, B) + 0.1 * row_norms(B), 3)
    assert_named(words, stated(loss, X, Y), theta, 0.1)


def test_a_weighted_sum():
    X, Y = data("poisson")
    weights = np.linspace(0.05, 0.4, D)
    theta = solution("poisson", X, Y, 0.5, shares=np.tile(weights[:, None], 3))
    assert_named("a weighted sum", stated("poisson", X, Y, sample_weight=weights), theta, 0.5)


@pytest.mark.parametrize(
    ("loss", "used", "words"),
    [
        ("huber", "squared", "the squared loss"),
        ("poisson", "squared", "the squared loss"),
        ("logistic", "squared", "the squared loss on the 0/1 labels"),
        ("logistic", "poisson", "the Poisson loss"),
        ("multinomial", "logistic", "the logistic loss on each class against the rest"),
    ],
)
def test_another_loss(loss, used, words):
    X, Y = data(loss)
    assert_named(words, stated(loss, X, Y), solution(used, X, Y, LAM))


@pytest.mark.parametrize("used", ["logistic", "multinomial"])
def test_a_loss_of_classes_in_place_of_least_squares(used):
    X, Y = data(used)
    assert_named(f"the {used} loss", stated("squared", X, Y), solution(used, X, Y, LAM))


def test_other_readings_of_two_classes():
    X, y = data("logistic", 1)
    problem = stated("logistic", X, y)
    both = solution("multinomial", X, np.hstack([1 - y, y]), LAM)
    as_signs = minimiser(
        lambda B: cp.sum(cp.logistic(-cp.multiply(y, X @ B))) / D + LAM * row_norms(B), 1
    )
    assert_named("the classes swapped", problem, solution("logistic", X, 1 - y, LAM))
    assert_named("the squared loss on labels ±1", problem, solution("squared", X, 2 * y - 1, LAM))
    assert_named("labels 0/1 in the loss for labels ±1", problem, as_signs)
    assert_named("multinomial loss, where Θ is the column of class 1", problem, both[:, 1:])
    assert_named("multinomial loss, where Θ is the difference", problem, np.diff(both))


def test_the_logistic_loss_in_place_of_a_two_class_multinomial():
    X, y = data("logistic", 1)
    problem = stated("multinomial", X, np.hstack([1 - y, y]))
    beta = solution("logistic", X, y, LAM)
    assert_named("are the difference of Θ's columns", problem, beta * [-0.5, 0.5])
    assert_named("are Θ's second column", problem, beta * [-1, 1])


def test_a_reference_class():
    X, Y = data("multinomial")
    problem = stated("multinomial", X, Y)
    padded = np.eye(3)[1:]
    held = minimiser(lambda B: mean_loss("multinomial", X, Y, B @ padded) + LAM * row_norms(B), 2)
    assert_named("class 0 as a reference class", problem, held @ padded)
    theta = solution("multinomial", X, Y, LAM)
    assert_named("shifted after the fit", problem, theta - theta[:, :1])


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_other_averages_over_tasks(loss):
    X, Y = data(loss)
    task, Y = one_response_a_row(Y)
    is_observed = ~np.isnan(Y)
    problem = stated(loss, X, Y[is_observed], task=task)
    for words, counts in {
        "each task's loss averaged over its own rows": is_observed.sum(axis=0),
        "a mean over all rows": D,
    }.items():
        assert_named(words, problem, solution(loss, X, Y, LAM, shares=is_observed / counts))


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_other_readings_of_missing_responses(loss):
    X, Y = data(loss)
    Y = with_gaps(loss, Y)
    problem = stated(loss, X, Y, missing="skip")
    is_observed = ~np.isnan(Y)
    complete = is_observed.all(axis=1)
    for words, (rows, responses, shares) in {
        "incomplete rows dropped": (X[complete], Y[complete], None),
        "filled with zero": (X, np.nan_to_num(Y), None),
        "filled with their means": (X, np.where(is_observed, Y, np.nanmean(Y, axis=0)), None),
        "each response's loss averaged": (X, Y, is_observed / is_observed.sum(axis=0)),
        "divided by all rows": (X, Y, is_observed / D),
    }.items():
        assert_named(words, problem, solution(loss, rows, responses, 0.1, shares=shares), 0.1)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize(
    ("on_norm", "on_squares", "words"),
    [
        (RATIO, 0, "the ridge term left out"),
        (1, 0, "l1_ratio = 1"),
        (RATIO, 1 - RATIO, "a ridge term without ½"),
        (1 - RATIO, RATIO / 2, "l1_ratio reversed"),
    ],
)
def test_variants_of_the_elastic_net(loss, on_norm, on_squares, words):
    X, Y = data(loss)
    theta = solution(loss, X, Y, 0.1, lambda B: on_norm * row_norms(B) + on_squares * cp.sum(B**2))
    assert_named(words, stated(loss, X, Y, penalty=bc.ElasticNet(RATIO, bc.L2())), theta, 0.1)


def test_a_ridge_term_that_is_not_weighted():
    X, Y = data("squared")
    weights = np.linspace(0.5, 3, P)

    def penalty(B):
        return RATIO * weights @ cp.norm(B, 2, axis=1) + (1 - RATIO) / 2 * cp.sum(B**2)

    problem = stated("squared", X, Y, penalty=bc.ElasticNet(RATIO, bc.L2()), weights=weights)
    assert_named("not weighted", problem, solution("squared", X, Y, 0.3, penalty), 0.3)


def test_glmnets_rescaling_and_another_base_of_the_elastic_net():
    def fit(X, Y, lam):
        model = MultiTaskElasticNet(lam, l1_ratio=RATIO, fit_intercept=False, tol=1e-12)
        return model.fit(X, Y).coef_.T

    X, Y = data("squared")
    y = Y[:, :1]
    size = np.sqrt(np.mean(y**2))
    options = {"penalty": bc.ElasticNet(RATIO, bc.L1())}
    rescaled = size * fit(X, y / size, 0.3 / size)
    assert_named("as in glmnet", stated("squared", X, y, **options), rescaled, 0.3)
    assert_named("L2(), on each block", stated("squared", X, Y, **options), fit(X, Y, 0.3), 0.3)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kind", ["norm", "elastic net", "missing"])
def test_no_convention_is_named_for_a_random_answer(loss, kind):
    X, Y = data(loss)
    if kind == "missing":
        Y = with_gaps(loss, Y)
    penalty = bc.ElasticNet(RATIO, bc.L2()) if kind == "elastic net" else bc.L2()
    problem = stated(loss, X, Y, penalty=penalty, missing="skip")
    noise = np.random.default_rng(2).standard_normal((P, 3))
    for theta in (noise, bc.solve(problem, LAM).theta * (1 + 0.2 * noise)):
        report = bc.audit(problem, LAM, theta)
        assert report.optimal is False
        (hint,) = report.hints
        assert "no known convention" in hint.lower()
