"""A sample of the sweep in `tests.oracles.models`."""

import numpy as np
import pytest

import blockcvx as bc
from tests.oracles.models import instance, problem_near_the_boundary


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
