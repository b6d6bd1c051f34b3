"""Every penalty with every option, through every interface, against a plain CVXPY model."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import blockcvx as bc
from tests.instances import BASIC_PENALTIES, random_instance, reference_solution

PENALTIES = [
    *BASIC_PENALTIES,
    bc.SparseGroup(0.3),
    bc.SparseGroup(0.6, bc.LInf()),
    bc.Dirty(0.4),
    bc.Nonnegative(bc.LInf()),
    bc.Nonnegative(bc.L2()),
]


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
@settings(max_examples=20)
@given(st.integers(0, 10**6), st.booleans(), st.booleans(), st.sampled_from([0.6, 0.1]))
def test_all_interfaces_find_the_optimum(penalty, seed, is_sparse, is_vector, ratio):
    i = random_instance(seed, penalty, unpenalised=not isinstance(penalty, bc.Nonnegative))
    if is_vector:
        i = replace(i, Y=i.Y[:, :1], col_labels=i.col_labels[:1], weights=i.weights[:, :1])
    X, Y = sparse.csr_array(i.X) if is_sparse else i.X, i.Y[:, 0] if is_vector else i.Y
    problem = i.problem(X=X, Y=Y)
    lam = ratio * (problem.lambda_max or 1)
    optimum, fitted = reference_solution(i, lam)
    counted = slice(None) if i.sample_weight is None else i.sample_weight > 0

    certificate = bc.certify(problem, lam)
    shared = {
        "groups": i.row_labels,
        "task_groups": i.col_labels,
        "penalty": penalty,
        "weights": i.weights,
        "fit_intercept": i.fit_intercept,
        "standardize": i.standardize,
    }
    estimators = bc.BlockLasso(lam, **shared), bc.BlockLassoCV(alphas=[lam], cv=2, **shared)
    answers = [(r.theta, r.intercept) for r in (bc.solve(problem, lam), certificate)]
    answers += [(r.theta, r.intercept) for r in bc.solve_path(problem, [lam, 2 * lam])[:1]]
    answers += [(e.fit(X, Y, i.sample_weight).coef_.T, e.intercept_) for e in estimators]
    for theta, intercept in answers:
        assert theta.shape == (X.shape[1], *Y.shape[1:])
        assert problem.objective(theta, lam) == pytest.approx(optimum, rel=2e-8)
        predicted = (X @ theta + intercept).reshape(fitted.shape)
        np.testing.assert_allclose(predicted[counted], fitted[counted], atol=5e-3)
        assert bc.audit(problem, lam, theta).optimal is True
    assert certificate.verdict is bc.Verdict.SUCCESS
    if problem.objective(0.9 * certificate.theta, lam) > optimum * (1 + 1e-5):
        assert bc.audit(problem, lam, 0.9 * certificate.theta).optimal is False
