"""A sample of the sweep in `tests.oracles.models`."""

import cvxpy as cp
import numpy as np
import pytest

import blockcvx as bc
from tests.oracles.models import instance, outcome_of, problem_near_the_boundary, restated_problem


@pytest.mark.parametrize("seed", range(48))
def test_the_verdict_and_the_margin_are_those_of_the_best_multiplier(seed):
    model, lam, support, score = instance(seed)
    certificate = bc.certify(model, lam, support)
    assert certificate.verdict is (bc.Verdict.SUCCESS if score < 1 else bc.Verdict.FAILURE)
    assert certificate.margin == pytest.approx(1 - score, abs=0.01)


@pytest.mark.parametrize("seed", range(48))
def test_a_model_from_a_problem_gets_the_proved_verdict(seed):
    problem, lam, support = problem_near_the_boundary(seed)
    proved = bc.certify(problem, lam, support)
    found = bc.certify(bc.Model.from_problem(problem), lam, support)
    assert found.verdict is proved.verdict
    np.testing.assert_allclose(found.subgradient, proved.subgradient, atol=1e-5)
    assert (found.lower <= proved.upper + 1e-9).all()
    assert (proved.lower <= found.upper + 1e-9).all()
    assert not (found.nonzero & proved.excluded).any()
    assert not (found.excluded & proved.nonzero).any()


@pytest.mark.parametrize("seed", range(36))
def test_no_form_of_a_problem_gets_a_wrong_verdict_near_a_tie(seed):
    case = restated_problem(seed)
    assert outcome_of(*case) in (
        ("right",) if abs(1 - case.score) > 0.05 else ("right", "undecided")
    )


@pytest.mark.parametrize("excess", [1e-4, 1e-5, 1e-6])
def test_a_loss_that_is_more_curved_than_it_looks_gives_no_false_success(excess):
    """At Θ = 0 the slope of √((θ − a)² + b²) is a/√(a² + b²) = 0.6, however small a and b are."""
    theta = cp.Variable(2)
    residual = cp.hstack([theta[0] - 1, theta[0] + theta[1] - 1 - 3e-5, 4e-5])
    model = bc.Model(theta, cp.norm(residual), weights=[1, 0.6], constraints=[theta[0] == 1])
    assert bc.certify(model, 1 - excess, [True, False]).verdict is not bc.Verdict.SUCCESS
