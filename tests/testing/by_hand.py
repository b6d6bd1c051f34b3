"""Data and solutions under each loss, in CVXPY and with none of our formulas."""

import cvxpy as cp
import numpy as np
from scipy.special import expit, softmax, xlogy

import blockcvx as bc

D, P = 70, 8
DELTA = 0.7
LOSSES = {
    "squared": bc.Squared(),
    "huber": bc.Huber(DELTA),
    "logistic": bc.Logistic(),
    "multinomial": bc.Multinomial(),
    "poisson": bc.Poisson(),
}


def data(loss, r=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((D, P))
    Z = X[:, :5] @ rng.normal(0, 0.3 if loss == "poisson" else 0.9, (5, r))
    if loss == "logistic":
        return X, 1.0 * rng.binomial(1, expit(Z))
    if loss == "multinomial":
        return X, 1.0 * rng.multinomial(1, softmax(Z, axis=1))
    if loss == "poisson":
        return X, 1.0 * rng.poisson(np.exp(Z))
    return X, Z + rng.standard_t(3, Z.shape)


def terms(loss, Y, Z):
    """The loss of each observation, with an infimum of zero."""
    if loss == "multinomial":
        return cp.log_sum_exp(Z, 1, keepdims=True) - cp.sum(cp.multiply(Y, Z), 1, keepdims=True)
    if loss == "logistic":
        return cp.logistic(Z) - cp.multiply(Y, Z)
    if loss == "poisson":
        return cp.exp(Z) - cp.multiply(Y, Z) + xlogy(Y, Y) - Y
    return cp.huber(Y - Z, DELTA) / 2 if loss == "huber" else cp.square(Y - Z) / 2


def mean_loss(loss, X, Y, theta, shares=None):
    """By default the sum over what is not NaN, divided by the mean number of rows a response."""
    is_observed = ~np.isnan(Y)
    each = terms(loss, np.nan_to_num(Y), X @ theta)
    if shares is None:
        shares = is_observed / is_observed.sum(axis=0).mean()
    return cp.sum(cp.multiply(shares[:, : each.shape[1]], each))


def row_norms(theta):
    return cp.sum(cp.norm(theta, 2, axis=1))


def minimiser(objective, r):
    theta = cp.Variable((P, r))
    cp.Problem(cp.Minimize(objective(theta))).solve(cp.CLARABEL)
    return theta.value


def solution(loss, X, Y, lam, penalty=row_norms, shares=None):
    return minimiser(lambda B: mean_loss(loss, X, Y, B, shares) + lam * penalty(B), Y.shape[1])


def one_response_a_row(Y):
    """Each row's task, and Y with the other responses missing. The tasks differ in size."""
    task = np.repeat(np.arange(3), [35, 14, 21])
    return task, np.where(task[:, None] == np.arange(3), Y, np.nan)


def with_gaps(loss, Y):
    """Y with some responses missing, and more of the first than of the last."""
    width = 1 if loss == "multinomial" else Y.shape[1]
    is_missing = np.random.default_rng(1).random((D, width)) < np.linspace(0.4, 0.05, width)
    return np.where(is_missing, np.nan, Y)
